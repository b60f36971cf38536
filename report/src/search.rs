//! How a search went for one problem on one class: its best so far, and each parameter's effect.

use farm_expr::{Bindings, Value};
use farm_model::{ShapeReport, TrialResult};

use crate::result::search_timing;

const TRIALS_SAMPLED: usize = 500;
const VALUES_SHOWN: usize = 12;
/// Keeps the work small for a parameter with very many values.
const VALUES_COMPARED: usize = 4 * VALUES_SHOWN;

pub struct Search<'a> {
    /// In the order in which they were recorded.
    trials: Vec<Timed<'a>>,
    /// What `Timed::speed` counts.
    pub unit: &'static str,
}

/// A configuration that passed, and was not dropped later.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub parameters: &'a Bindings,
    /// The budget spent by then.
    pub elapsed_ms: u64,
    pub time_ms: f64,
    /// Charts show this and not the time, so that a few very slow trials do not flatten the rest.
    pub speed: f64,
    /// It was faster than all before it.
    pub is_record: bool,
}

pub struct Effect<'a> {
    pub parameter: &'a str,
    /// At least two, the fastest ones, in order of value.
    pub values: Vec<BestWithValue<'a>>,
}

/// The best time with a value. A mean would mostly show where the search chose to look.
pub struct BestWithValue<'a> {
    pub value: &'a Value,
    pub time_ms: f64,
    /// Of the search's best speed.
    pub percent: f64,
}

impl<'a> Search<'a> {
    /// `results` are one class's, and `index` is the shape's. `None` until two have been timed.
    pub fn of(index: usize, shape: &ShapeReport, results: &[&'a TrialResult]) -> Option<Self> {
        let work =
            shape.leader.as_ref().and_then(|leader| Some(leader.gflops? * leader.timing.median_ms));
        let (scale, unit) = work.map_or((1000.0, "runs a second"), |scale| (scale, "GFLOPS"));
        let mut best = 0.0;
        let timed = |result: &&'a TrialResult| {
            let trial = result.trial.tuning().filter(|trial| trial.shape == index)?;
            let parameters = trial.step.parameters()?;
            let time_ms = search_timing(result)?.median_ms;
            shape.dropped.iter().all(|dropped| dropped.parameters != *parameters).then_some(())?;
            let speed = scale / time_ms;
            let is_record = speed > best;
            best = speed.max(best);
            Some(Timed { parameters, elapsed_ms: result.elapsed_ms, time_ms, speed, is_record })
        };
        let trials: Vec<_> = results.iter().filter_map(timed).collect();
        (trials.len() > 1).then_some(Self { trials, unit })
    }

    /// Every record, the last trial, and an even sample of the others.
    pub fn sample(&self) -> impl Iterator<Item = Timed<'a>> {
        let last = self.trials.len() - 1;
        let step = self.trials.len().div_ceil(TRIALS_SAMPLED);
        let is_kept = move |(index, timed): &(usize, Timed)| {
            timed.is_record || *index == last || index.is_multiple_of(step)
        };
        self.trials.iter().copied().enumerate().filter(is_kept).map(|(_, timed)| timed)
    }

    /// Of each parameter that took more than one value.
    pub fn effects(&self) -> Vec<Effect<'a>> {
        let names = self.trials[0].parameters.keys().enumerate();
        let effects =
            names.map(|(index, parameter)| Effect { parameter, values: self.best_values(index) });
        effects.filter(|effect| effect.values.len() > 1).collect()
    }

    fn best_values(&self, parameter: usize) -> Vec<BestWithValue<'a>> {
        let mut bests: Vec<(&Value, f64)> = Vec::new();
        for trial in &self.trials {
            let Some((_, value)) = trial.parameters.get_index(parameter) else { continue };
            match bests.iter().position(|(known, _)| *known == value) {
                Some(known) => bests[known].1 = bests[known].1.min(trial.time_ms),
                None if bests.len() < VALUES_COMPARED => bests.push((value, trial.time_ms)),
                None => {}
            }
        }
        bests.sort_by(|a, b| a.1.total_cmp(&b.1));
        bests.truncate(VALUES_SHOWN);
        bests.sort_by(|a, b| a.0.as_f64().unwrap_or(0.0).total_cmp(&b.0.as_f64().unwrap_or(0.0)));
        let fastest = self.trials.iter().map(|trial| trial.time_ms).fold(f64::MAX, f64::min);
        let percent = |time_ms: f64| (100.0 * fastest / time_ms).round();
        let best = |(value, time_ms)| BestWithValue { value, time_ms, percent: percent(time_ms) };
        bests.into_iter().map(best).collect()
    }
}
