//! A job that tunes a captured program's kernels on one class.
//!
//! Each kernel has a tuning plan of its own, and they share the budget by the time that they take.
//! A kernel's shapes allow fewer and fewer constants, so that launches with other values gain too.

mod report;
mod setup;

use farm_blas::Workload;
use farm_model::{
    Bundle, CaptureTuning, ClassReport, DeviceInfo, Digest, JobRequest, Outcome, Reason, Status,
    Trial, TrialResult, TuningReport, TuningStep,
};
use farm_spec::CannotRun;
use farm_spec::suite::captured::Kernel;

pub use self::setup::check_capture_job;
use crate::joint::{self, Whole};
use crate::plan::{Kind, Plan, Planned};
use crate::tune::TunePlan;

struct Program {
    name: String,
    recorded_ms: f64,
    kernel_hash: Digest,
    /// Nothing is searched, and the configuration that was named replaces the original.
    is_fixed: bool,
}

type Part = joint::Part<Original>;

struct Original {
    kernel: Kernel,
    /// The time of one launch on this class.
    time_ms: Option<f64>,
}

impl Part {
    /// Ends its search, and leaves the kernel as it is.
    fn give_up(&mut self, why: String) {
        self.search.iter_mut().for_each(|search| search.fail(why.clone().into()));
        self.subject.kernel.obstacle.get_or_insert(why);
    }

    /// Gives up where a result shows that no rewrite can be trusted.
    fn record(&mut self, result: &TrialResult) {
        let (Some(search), Some(trial)) = (&self.search, result.trial.tuning()) else { return };
        let Outcome { status, detail, .. } = &result.outcome;
        let is_original = |parameters| search.spec().start() == parameters;
        if let TuningStep::Search(parameters) = &trial.step {
            if is_original(parameters) {
                match result.outcome.timing() {
                    Some(timing) => self.subject.time_ms = Some(timing.median_ms),
                    None if *status == Status::BuildError => {
                        self.give_up(format!("farm's copy of it does not build here: {detail}"));
                    }
                    None => self.give_up(format!(
                        "the original does not give one answer here ({status}): {detail}"
                    )),
                }
            }
        } else if result.trial.is_for_sanitizer()
            && status.shows_wrong_code()
            && search.is_dropped(trial)
        {
            self.give_up(format!(
                "its answer may depend on the order of its work-items: {}",
                detail.abridged()
            ));
        } else if result.rejects().is_some_and(is_original) {
            self.give_up(format!("the original fails a check here: {}", detail.abridged()));
        }
    }
}

impl Program {
    /// Each part's share of the program's device time on this class. What has not been timed here is
    /// taken to be as much slower than it was recorded as the rest.
    fn shares(&self, parts: &[Part]) -> Vec<f64> {
        let here = |part: &Part| Some(part.subject.time_ms? * part.subject.kernel.launches as f64);
        let timed =
            parts.iter().filter_map(|part| Some((here(part)?, part.subject.kernel.recorded_ms)));
        let (timed_here, timed_there) =
            timed.fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
        let slowness = if timed_there > 0.0 { timed_here / timed_there } else { 1.0 };
        let whole =
            (timed_here + (self.recorded_ms - timed_there) * slowness).max(f64::MIN_POSITIVE);
        parts
            .iter()
            .map(|part| here(part).unwrap_or(part.subject.kernel.recorded_ms * slowness) / whole)
            .collect()
    }

    fn share_the_budget(&self, parts: &mut [Part]) {
        let shares = self.shares(parts);
        parts.iter_mut().zip(shares).for_each(|(part, share)| part.effort.weight = share);
    }
}

impl Kind for &CaptureTuning {
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        Workload::bundle(*self, device)
    }

    fn plan(&self, request: &JobRequest, bundle: &Bundle, class: &ClassReport) -> Planned {
        Ok(Box::new(setup::plan(request, self, bundle, &class.info)?))
    }
}

impl Whole for Program {
    type Subject = Original;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn kernel_hash(&self) -> Digest {
        self.kernel_hash.clone()
    }

    fn record(&mut self, parts: &mut [Part], index: usize, result: &TrialResult) {
        parts[index].record(result);
        self.share_the_budget(parts);
    }

    fn outcome_without_running(search: &TunePlan, trial: &Trial) -> Option<Outcome> {
        match trial.is_for_sanitizer() && trial.parameters() == Some(search.spec().start()) {
            true => Some(Outcome::new(Status::Skip, "the original replaces nothing")),
            false => search.outcome_without_running(trial),
        }
    }

    /// A kernel that keeps its source is no failure, as long as any has come to a verdict.
    fn why_unsuccessful(&self, parts: &[Part]) -> Option<Reason> {
        let cause =
            |part: &Part| Some(format!("{}: {}", part.subject.kernel.test, part.obstacle()?));
        let causes = parts.iter().map(cause).collect::<Option<Vec<_>>>()?;
        let first = causes.first().map_or("--shape names none", |cause| cause);
        Some(format!("no kernel could be tuned. {first}").into())
    }

    fn describe(&self, parts: &[Part], report: &mut TuningReport) {
        self.fill_in(parts, report);
    }
}
