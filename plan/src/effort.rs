//! Which of a job's searches gets the next trial.

use farm_model::{Trial, TrialResult};

use crate::plan::Next;
use crate::tune::TunePlan;

/// What a search that has stopped improving is still thought to gain, as a logarithm.
const LEAST_PROMISE: f64 = 0.1;
const MOST_PROMISE: f64 = 0.7;
/// A trial's duration leaves out its compile on a GPU.
const COMPILE_MS: f64 = 300.0;

#[derive(Default)]
pub struct Effort {
    pub weight: f64,
    handed_out: usize,
    spent_ms: u64,
    measured: usize,
    /// The best time after each result, from the first pass on.
    bests: Vec<f64>,
}

impl Effort {
    pub fn new(weight: f64) -> Self {
        Self { weight, ..Self::default() }
    }

    pub fn hand_out(&mut self) {
        self.handed_out += 1;
    }

    pub fn record(&mut self, result: &TrialResult) {
        if result.reused_from.is_none() {
            self.measured += 1;
            self.spent_ms += result.outcome.duration_ms();
            self.handed_out = self.handed_out.max(self.measured);
        }
        let time = result.outcome.timing().map(|timing| timing.median_ms);
        self.bests.extend(time.into_iter().chain(self.bests.last().copied()).reduce(f64::min));
    }

    /// Its weight times what the later half of its trials gained, over the time that it has had.
    pub fn claim(&self) -> f64 {
        let lately = self.bests.get(self.bests.len().saturating_sub(1) / 2).zip(self.bests.last());
        let promise = LEAST_PROMISE + lately.map_or(0.0, |(then, now)| (then / now).ln());
        let each_ms = COMPILE_MS + self.spent_ms as f64 / self.measured.max(1) as f64;
        self.weight * promise.min(MOST_PROMISE) / (self.handed_out as f64 * each_ms).max(1.0)
    }
}

/// A trial from the search with the best claim that has one, with that search's key.
pub fn next_by_claim<'a, K>(
    searches: impl Iterator<Item = (K, &'a mut Effort, &'a mut TunePlan)>,
) -> Next<(K, Trial)> {
    let mut searches = Vec::from_iter(searches);
    searches.sort_by(|(_, one, _), (_, other, _)| other.claim().total_cmp(&one.claim()));
    for (key, effort, search) in searches {
        match search.next_in_search() {
            Next::Ready(trial) => {
                effort.hand_out();
                return Next::Ready((key, trial));
            }
            Next::Searching => return Next::Searching,
            Next::Nothing => {}
        }
    }
    Next::Nothing
}
