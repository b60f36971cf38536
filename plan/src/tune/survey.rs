//! Times the winners of all shapes together on further problems, to show which suits which.
//! A winner that is wrong there is out, and whichever takes its place is surveyed with the rest.

use farm_expr::Bindings;
use farm_model::{Status, Trial, TrialKind, TrialResult, TuningStep};

use super::TunePlan;
use crate::shape::{ConfigKey, key_in_trial};

/// The most trials that are due at once. It bounds the work of listing them.
const AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Survey {
    problems: Vec<Bindings>,
    /// For each problem, who ran in its latest trial, and their times if it passed.
    results: Vec<(Vec<ConfigKey>, Vec<f64>)>,
}

impl Survey {
    pub fn record(&mut self, result: &TrialResult) {
        let Some(trial) = result.trial.tuning().filter(|_| result.rejects().is_none()) else {
            return;
        };
        let timings =
            result.outcome.timings().iter().filter(|_| result.outcome.status == Status::Pass);
        let times = Vec::from_iter(timings.map(|timing| timing.median_ms));
        let entrants = Vec::from_iter(trial.step.finalists().iter().map(ConfigKey::of));
        for (problem, own) in self.problems.iter().zip(&mut self.results) {
            if *problem == trial.problem {
                *own = (entrants.clone(), times.clone());
            }
        }
    }

    pub fn is_wanted(&self) -> bool {
        !self.problems.is_empty()
    }
}

impl TunePlan {
    pub(crate) fn with_survey(self, problems: Vec<Bindings>) -> Self {
        let survey = Survey { results: vec![Default::default(); problems.len()], problems };
        Self { survey, ..self }
    }

    pub(super) fn due_in_survey(&self, winners: &[(usize, Bindings)]) -> Vec<Trial> {
        let entrants = Vec::from_iter(distinct(winners).map(|(_, own)| own.clone()));
        let keys = Vec::from_iter(entrants.iter().map(ConfigKey::of));
        let all = self.survey.problems.iter().zip(&self.survey.results).enumerate();
        let open = all.filter(|(_, (_, (ran, _)))| keys.iter().any(|key| !ran.contains(key)));
        let who: String = entrants.iter().map(key_in_trial).collect();
        let trial = |(index, (problem, _)): (usize, (&Bindings, _))| {
            let key = format!("survey/{index}/{:.16}", farm_model::Digest::of(&who));
            let mut trial = self.trial(key, 0, TuningStep::Survey(entrants.clone()));
            if let TrialKind::Tuning(own) = &mut trial.kind {
                own.problem = problem.clone();
            }
            trial
        };
        open.take(AT_ONCE).map(trial).collect()
    }

    /// Each winner once, with the first shape that it has won.
    pub(crate) fn surveyed_winners(&self) -> Vec<(usize, Bindings)> {
        distinct(&self.finals_and_winners().1).cloned().collect()
    }

    /// Each problem, with the times of `winners` unless it could not be run.
    pub(crate) fn surveyed(
        &self,
        winners: &[(usize, Bindings)],
    ) -> Vec<Option<(Bindings, Vec<f64>)>> {
        let keys = Vec::from_iter(winners.iter().map(|(_, own)| ConfigKey::of(own)));
        let with_times = |(problem, (ran, times)): (&Bindings, &(Vec<ConfigKey>, Vec<f64>))| {
            let time = |key| times.get(ran.iter().position(|own| own == key)?).copied();
            Some((problem.clone(), keys.iter().map(time).collect::<Option<_>>()?))
        };
        self.survey.problems.iter().zip(&self.survey.results).map(with_times).collect()
    }
}

fn distinct(winners: &[(usize, Bindings)]) -> impl Iterator<Item = &(usize, Bindings)> {
    let is_first = |at: &usize| winners[..*at].iter().all(|(_, own)| *own != winners[*at].1);
    (0..winners.len()).filter(is_first).map(|at| &winners[at])
}
