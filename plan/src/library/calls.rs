//! Trials that time real calls of the library, and how two columns of such times compare.

use std::collections::HashMap;

use farm_blas::library::{Call, LibraryKernel, Method};
use farm_data::blas::{BlasCall, Routine};
use farm_expr::{Bindings, Value};
use farm_model::{Status, Timing, TrialKey, TrialResult};

use super::LibraryPlan;

/// New parameters must be this much faster, since the shipped ones have been tried by more people.
pub const LEAST_GAIN: f64 = 1.03;
/// A call is slower if it takes this much longer, by share and by time, and is no tie.
const SLOWER: (f64, f64) = (1.05, 0.003);
/// A call is shown not to be slower only if the noise cannot hide a loss of this much.
const HIDDEN_LOSS: f64 = 1.15;

/// Which calls a trial makes. It is kept in the trial's problem.
#[derive(Clone, Copy)]
pub enum Subject {
    /// Those that judge the trial's family.
    Family,
    /// Square problems for a crossover, at one group of sizes.
    Squares(usize),
    /// All of a routine's, or one of them.
    Routine(Routine, Option<usize>),
}

/// The sizes at which a crossover is looked for. Each group is tried only if the last has not shown it.
pub const SQUARES: [&[usize]; 3] =
    [&[64, 128, 192, 256, 384, 512], &[640, 768, 1024], &[1280, 1536, 1792, 2048]];

impl Subject {
    pub fn problem(self, kernel: LibraryKernel) -> Bindings {
        let mut problem = kernel.label();
        match self {
            Self::Family => {}
            Self::Squares(group) => problem.extend([("GROUP".into(), (group as i64).into())]),
            Self::Routine(routine, only) => {
                problem.shift_remove("FAMILY");
                problem.shift_insert(0, "ROUTINE".into(), Value::Text(routine.to_string().into()));
                problem.extend(only.map(|call| ("CALL".into(), (call as i64).into())));
            }
        }
        problem
    }
}

impl LibraryPlan {
    /// Those of all of the routine's families, whichever of them the job tunes, and small ones.
    pub(super) fn calls_of_routine(&self, routine: Routine) -> Vec<Call> {
        let all = self.library.families.iter().flat_map(|family| family.calls_to_time(&self.shape));
        let mut calls = Vec::new();
        for call in
            all.filter(|call| call.0 == routine).chain((self.library.further_calls)(routine))
        {
            calls.extend((!calls.contains(&call)).then_some(call));
        }
        calls.sort_by_key(|Call(_, sizes, _)| sizes.iter().copied().fold(1, usize::saturating_mul));
        calls
    }

    pub(super) fn squares(&self, kernel: LibraryKernel, group: usize) -> Vec<Call> {
        let largest = kernel.family.sizes_with(&self.shape)[0].as_i64().unwrap_or(0) as usize;
        let Call(routine, sizes, storage) = kernel.family.calls_to_time(&self.shape).remove(0);
        let sides = SQUARES.get(group).copied().unwrap_or_default();
        let sides = sides.iter().filter(|side| **side <= largest);
        sides.map(|side| Call(routine, vec![*side; sizes.len()], storage)).collect()
    }

    pub(super) fn calls_of(
        &self,
        kernel: LibraryKernel,
        problem: &Bindings,
    ) -> Option<Vec<BlasCall>> {
        let number = |name: &str| Some(problem.get(name)?.as_i64()? as usize);
        let calls = match (problem.get("ROUTINE"), number("CALL"), number("GROUP")) {
            (Some(routine), only, _) => {
                let all = self.calls_of_routine(routine.to_string().parse().ok()?);
                only.map_or(Some(all.clone()), |call| Some(vec![all.get(call)?.clone()]))?
            }
            (None, _, Some(group)) => self.squares(kernel, group),
            // It has no search whose winner would be checked.
            _ if matches!(kernel.family.method, Method::Choice(_)) => {
                return Some(kernel.calls_to_check(&self.shape));
            }
            _ => kernel.family.calls_to_time(&self.shape),
        };
        Some(calls.iter().map(|call| call.in_precision(kernel.precision)).collect())
    }
}

/// Each variant's time for each call.
pub type Columns = Vec<Vec<Timing>>;

#[derive(Clone)]
pub struct Failed {
    /// The variant that was running. `None` if the trial could not be run at all.
    pub variant: Option<usize>,
    pub detail: String,
}

#[derive(Default)]
pub struct Measurements(HashMap<TrialKey, Result<Columns, Failed>>);

impl Measurements {
    pub fn record(&mut self, TrialResult { trial, outcome, .. }: &TrialResult) {
        let variants = trial.tuning().map_or(0, |tuning| tuning.step.finalists().len());
        let column =
            |variant| outcome.timings().iter().skip(variant).step_by(variants).cloned().collect();
        let measured = match outcome.timing() {
            Some(_) if outcome.timings().len().is_multiple_of(variants) => {
                Ok((0..variants).map(column).collect())
            }
            _ => Err(Failed {
                variant: (outcome.status != Status::NotRun)
                    .then(|| (outcome.culprit().unwrap_or(0) as usize).min(variants - 1)),
                detail: format!("{}: {:.400}", outcome.status, outcome.detail),
            }),
        };
        self.0.insert(trial.key.clone(), measured);
    }

    pub fn get(&self, key: &TrialKey) -> Option<&Result<Columns, Failed>> {
        self.0.get(key)
    }
}

pub fn mean_ms<'a>(times: impl IntoIterator<Item = &'a Timing>) -> f64 {
    let logs: Vec<_> = times.into_iter().map(|timing| timing.median_ms.ln()).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

/// What one measurement shows of a call's new time.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    NotSlower,
    Slower,
    Doubtful,
    Disturbed,
}

fn exceeds(time_ms: f64, old: &Timing, share: f64) -> bool {
    time_ms > (share * old.median_ms).max(old.median_ms + SLOWER.1)
}

fn is_slower(old: &Timing, new: &Timing) -> bool {
    exceeds(new.median_ms, old, SLOWER.0) && !new.ties_with(old)
}

pub fn shown(old: &Timing, new: &Timing) -> Shown {
    let at_worst_ms = new.median_ms + new.uncertainty_ms().hypot(old.uncertainty_ms());
    if old.is_disturbed() || new.is_disturbed() {
        Shown::Disturbed
    } else if is_slower(old, new) {
        Shown::Slower
    } else if exceeds(new.median_ms, old, SLOWER.0) || exceeds(at_worst_ms, old, HIDDEN_LOSS) {
        Shown::Doubtful
    } else {
        Shown::NotSlower
    }
}

pub fn percent_longer(old: &Timing, new: &Timing) -> f64 {
    100.0 * (new.median_ms / old.median_ms - 1.0)
}

/// The call that has lost most, if one is clearly slower, with how much longer it takes in percent.
pub fn slowest(before: &[Timing], after: &[Timing]) -> Option<(usize, f64)> {
    let slower = before.iter().zip(after).enumerate().filter(|(_, (old, new))| is_slower(old, new));
    slower
        .map(|(call, (old, new))| (call, percent_longer(old, new)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

/// How many times as fast `after` is, if that is more than noise.
pub fn clear_gain(before: &[Timing], after: &[Timing]) -> Option<f64> {
    let is_faster =
        |(old, new): (&Timing, &Timing)| new.median_ms < old.median_ms && !new.ties_with(old);
    Some(mean_ms(before) / mean_ms(after))
        .filter(|gain| *gain >= LEAST_GAIN && before.iter().zip(after).any(is_faster))
}
