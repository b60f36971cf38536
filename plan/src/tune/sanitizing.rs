//! When Oclgrind checks a configuration, and for how long. It starts on likely winners before they
//! have won, so that a job seldom has to wait for it.

use farm_model::{Stage, Trial};

use super::{Phase, TunePlan};

const REQUIRED_DEADLINE_MS: u64 = 300_000;
/// Unless the check is required, a run gets this share of the search's budget, or of a minute.
/// A right kernel's check uses it up twice at most, and is to add less than a tenth to the job.
const SHARE_OF_BUDGET: u64 = 30;
const SHORTEST_BUDGET_MS: u64 = 60_000;
/// For each shape. More would take too much from the search.
const RUNS_BESIDE_SEARCH: usize = 2;
const LEADERS_BESIDE_FINALS: usize = 3;

impl TunePlan {
    pub(super) fn sanitizer_deadline_ms(&self) -> u64 {
        match self.requires_sanitizer {
            true => self.spec.deadlines.run_ms.max(REQUIRED_DEADLINE_MS),
            false => self.budget_ms.unwrap_or(0).max(SHORTEST_BUDGET_MS) / SHARE_OF_BUDGET,
        }
    }

    /// A check that no winner needs yet. One runs at a time, and the job does not wait for it.
    pub(super) fn early_sanitizer_trial(&self) -> Option<Trial> {
        let may_run_more = self.verdicts.sanitizer_runs() < RUNS_BESIDE_SEARCH * self.shapes.len();
        let has_final = self.running.values().any(|trial| trial.stage() == Stage::Final);
        let leaders = match self.phase {
            _ if self.failure.is_some() => return None,
            _ if self.running.values().any(Trial::is_for_sanitizer) => return None,
            Phase::Search if self.time_is_nearly_up && may_run_more => 1,
            Phase::Finals if has_final => LEADERS_BESIDE_FINALS,
            _ => return None,
        };
        let of_shape = |index: usize| {
            let all = self.shapes[index].leaders.iter().map(|(parameters, _)| parameters);
            let is_rejected = self.rejected_for(index);
            let mut likely = all.filter(|parameters| !is_rejected(parameters)).take(leaders);
            let unchecked = likely.find(|parameters| self.verdicts.sanitized(parameters).is_none());
            self.open_checks(index, unchecked?).into_iter().find(Trial::is_for_sanitizer)
        };
        (0..self.shapes.len()).find_map(of_shape)
    }
}
