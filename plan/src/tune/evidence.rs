//! How evidence bears on a tuning plan's verdicts, and which of its results are evidence.

use farm_expr::Bindings;
use farm_model::{
    CheckKind, Dropped, Evidence, Outcome, Priors, Status, TrialResult, TuningStep, TuningTrial,
};

use super::TunePlan;
use super::orders::other_problems;
use crate::evidence::{as_bar, shown_by};

impl TunePlan {
    pub(super) fn take_evidence(&mut self, priors: &Priors) {
        self.evidence.earlier.clone_from(&priors.evidence);
        self.unconfirmed_alarms.clone_from(&priors.dropped);
        // These reach the finals without a search.
        let entrants =
            self.shapes.iter().flat_map(|shape| shape.earlier_winners.iter().chain([&shape.start]));
        for parameters in Vec::from_iter(entrants.cloned()) {
            self.apply_earlier_evidence(&parameters);
        }
    }

    /// Gives a result to the verdicts, and keeps what it shows against a configuration.
    pub(super) fn weigh(&mut self, result: &TrialResult) {
        let has_other_shapes = self.shapes.len() > 1;
        let found = self.evidence_in(result);
        if let Some(alarm) = found.as_ref().filter(|found| found.is_from_sanitizer())
            && self.evidence.is_overruled_for(&alarm.parameters)
        {
            self.overruled.push(alarm.clone());
            let outcome = Outcome::new(Status::Pass, "");
            self.verdicts.record(&TrialResult { outcome, ..result.clone() }, has_other_shapes);
        } else {
            self.verdicts.record(result, has_other_shapes);
        }
        if let Some(found) = found {
            self.evidence.add(&self.spec, found);
        }
        if let Some(TuningTrial { step: TuningStep::Search(parameters), .. }) =
            result.trial.tuning()
        {
            self.apply_earlier_evidence(parameters);
        }
    }

    pub(super) fn apply_earlier_evidence(&mut self, parameters: &Bindings) {
        for evidence in self.evidence.against(&self.spec, parameters) {
            let parameters = parameters.clone();
            if self.evidence.is_overruled_for(&parameters) {
                self.overruled.push(Evidence { parameters, ..evidence });
            } else {
                let detail = as_bar(&evidence);
                let status = evidence.status;
                self.verdicts.inherit(&Dropped {
                    parameters,
                    status,
                    detail,
                    on_other_shape: false,
                });
            }
        }
    }

    /// The evidence, still without its `code`, if the result shows wrong what had passed before.
    fn evidence_in(&self, result: &TrialResult) -> Option<Evidence> {
        let TuningTrial { shape, step, .. } = result.trial.tuning()?;
        let parameters = match step {
            TuningStep::Search(parameters) if self.has_passed_before(parameters) => parameters,
            _ => result.rejects()?,
        };
        let mut evidence = shown_by(result, &self.spec, parameters)?;
        if matches!(step, TuningStep::Check(CheckKind::OtherProblems, _))
            && self.library.is_none()
            && let Some(culprit) = result.outcome.culprit()
        {
            let problems = other_problems(&self.spec, &self.shapes[*shape], parameters);
            evidence.problem = problems.into_iter().nth(culprit as usize)?;
        }
        Some(evidence)
    }

    /// Whether it has won an earlier job, or leads on one of this job's shapes.
    fn has_passed_before(&self, parameters: &Bindings) -> bool {
        self.shapes.iter().any(|shape| {
            shape.earlier_winners.contains(parameters)
                || shape.leaders.iter().any(|(leader, _)| leader == parameters)
        })
    }
}
