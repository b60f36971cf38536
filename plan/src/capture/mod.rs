//! A job that tunes a captured program's kernels on one class.
//!
//! Each kernel has a tuning plan of its own, and they share the budget by the time that they take.
//! A kernel's shapes allow fewer and fewer constants, so that launches with other values gain too.

mod report;
mod setup;

use std::ops::Range;

use farm_blas::Workload;
use farm_expr::Bindings;
use farm_model::{
    Bundle, CaptureTuning, ClassReport, DeviceInfo, Digest, Evidence, JobRequest, Outcome, Priors,
    Reason, Stage, Status, Trial, TrialResult, TuningStep,
};
use farm_spec::suite::captured::Kernel;
use farm_spec::work::Work;
use farm_spec::{CannotRun, SpecError};

pub use self::setup::check_capture_job;
use crate::effort::{Effort, next_by_claim};
use crate::needs::DeviceNeeds;
use crate::plan::{Admission, History, Kind, Next, Placement, Plan, Planned};
use crate::tune::TunePlan;

pub struct CapturePlan {
    name: String,
    recorded_ms: f64,
    kernel_hash: Digest,
    budget_ms: Option<u64>,
    /// Nothing is searched, and the configuration that was named replaces the original.
    is_fixed: bool,
    requires_sanitizer: bool,
    parts: Vec<Part>,
}

struct Part {
    kernel: Kernel,
    /// Its places among the report's shapes.
    shapes: Range<usize>,
    /// `None` if the kernel has an obstacle.
    search: Option<TunePlan>,
    effort: Effort,
    /// The time of one launch of the original on this class.
    original_ms: Option<f64>,
}

impl Part {
    /// Ends its search, and leaves the kernel as it is.
    fn give_up(&mut self, why: String) {
        self.search.iter_mut().for_each(|search| search.fail(why.clone().into()));
        self.kernel.obstacle.get_or_insert(why);
    }

    /// Gives up where a result shows that no rewrite can be trusted.
    fn record(&mut self, result: &TrialResult) {
        let (Some(search), Some(trial)) = (&mut self.search, result.trial.tuning()) else { return };
        search.record(result);
        let Outcome { status, detail, .. } = &result.outcome;
        let is_original = |parameters| search.spec().start() == parameters;
        if let TuningStep::Search(parameters) = &trial.step {
            self.effort.record(result);
            if is_original(parameters) {
                match result.outcome.timing() {
                    Some(timing) => self.original_ms = Some(timing.median_ms),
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

impl CapturePlan {
    fn searches(&self) -> impl Iterator<Item = (&Part, &TunePlan)> {
        self.parts.iter().filter_map(|part| Some((part, part.search.as_ref()?)))
    }

    /// The part that a trial is of, and the trial as that part's search knows it.
    fn inward(&self, trial: &Trial) -> Option<(usize, Trial)> {
        let shape = trial.tuning()?.shape;
        let part = self.parts.iter().position(|part| part.shapes.contains(&shape))?;
        Some((part, trial.clone().for_shape(shape - self.parts[part].shapes.start)))
    }

    fn ask<T>(&self, trial: &Trial, question: impl FnOnce(&TunePlan, &Trial) -> T) -> Option<T> {
        let (part, own) = self.inward(trial)?;
        Some(question(self.parts[part].search.as_ref()?, &own))
    }

    /// Finals wait for all searches, since they would spend the others' budget.
    fn is_searching(&self) -> bool {
        self.searches().any(|(_, search)| search.is_searching())
    }

    /// Each part's share of the program's device time on this class. What has not been timed here is
    /// taken to be as much slower than it was recorded as the rest.
    fn shares(&self) -> Vec<f64> {
        let here = |part: &Part| Some(part.original_ms? * part.kernel.launches as f64);
        let timed =
            self.parts.iter().filter_map(|part| Some((here(part)?, part.kernel.recorded_ms)));
        let (timed_here, timed_there) =
            timed.fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
        let slowness = if timed_there > 0.0 { timed_here / timed_there } else { 1.0 };
        let whole =
            (timed_here + (self.recorded_ms - timed_there) * slowness).max(f64::MIN_POSITIVE);
        self.parts
            .iter()
            .map(|part| here(part).unwrap_or(part.kernel.recorded_ms * slowness) / whole)
            .collect()
    }

    fn share_the_budget(&mut self) {
        let shares = self.shares();
        self.parts.iter_mut().zip(shares).for_each(|(part, share)| part.effort.weight = share);
    }
}

fn outward(first_shape: usize, trial: Trial) -> Trial {
    let shape = trial.tuning().map_or(0, |own| own.shape);
    trial.for_shape(first_shape + shape)
}

impl Kind for &CaptureTuning {
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        Workload::bundle(*self, device)
    }

    fn plan(&self, request: &JobRequest, bundle: &Bundle, class: &ClassReport) -> Planned {
        Ok(Box::new(CapturePlan::new(request, self, bundle, &class.info)?))
    }
}

impl Plan for CapturePlan {
    fn admit(&self) -> Result<Admission, SpecError> {
        let timeouts = self.searches().map(|(_, search)| search.spec().deadlines.longest_changed());
        Ok(Admission {
            name: self.name.clone(),
            timeout_ms: timeouts.max().unwrap_or(0),
            history: History::Measurements { kernels: 1 },
            remarks: Vec::new(),
        })
    }

    /// Earlier winners are those of other kernels too, so only the measurements are taken over.
    fn use_priors(&mut self, priors: &Priors) {
        let own = Priors {
            evidence: priors.evidence.clone(),
            has_sanitizer: priors.has_sanitizer,
            ..Priors::default()
        };
        self.parts
            .iter_mut()
            .filter_map(|part| part.search.as_mut())
            .for_each(|search| search.use_priors(&own));
    }

    fn may_be_subject_to(&self, evidence: &Evidence) -> bool {
        self.searches().any(|(_, search)| search.may_be_subject_to(evidence))
    }

    fn fingerprints(&self) -> Vec<Digest> {
        self.searches().flat_map(|(_, search)| search.fingerprints()).collect()
    }

    fn equivalent(&self, shape: usize, parameters: &Bindings) -> Option<Trial> {
        let (part, search) = self.searches().find(|(part, _)| part.shapes.contains(&shape))?;
        Some(search.equivalent(shape - part.shapes.start, parameters)?.for_shape(shape))
    }

    fn next(&mut self) -> Next {
        let parts = self.parts.iter_mut();
        let searches = parts
            .filter_map(|part| Some((part.shapes.start, &mut part.effort, part.search.as_mut()?)));
        match next_by_claim(searches).map(|(first, trial)| outward(first, trial)) {
            Next::Nothing if !self.is_searching() => {
                let due = |part: &mut Part| {
                    Some(outward(part.shapes.start, part.search.as_mut()?.next_due()?))
                };
                self.parts.iter_mut().find_map(due).into()
            }
            found => found,
        }
    }

    fn claim(&mut self, trial: &Trial) -> bool {
        let Some((part, own)) = self.inward(trial) else { return false };
        self.parts[part].search.as_mut().is_some_and(|search| search.claim(&own))
    }

    fn wants(&self, trial: &Trial) -> bool {
        self.ask(trial, TunePlan::wants).unwrap_or(false)
    }

    fn abandoned_stage(&self) -> Option<Stage> {
        (!self.is_searching()).then_some(Stage::Search)
    }

    fn needs(&self) -> DeviceNeeds {
        DeviceNeeds { sanitizer: self.requires_sanitizer, ..DeviceNeeds::default() }
    }

    fn work(&self, trial: &Trial) -> Result<Work, SpecError> {
        self.ask(trial, TunePlan::work)
            .unwrap_or_else(|| Err(SpecError::new(&trial.key, "the job has no such trial")))
    }

    fn placement(&self, trial: &Trial) -> Placement {
        self.ask(trial, TunePlan::placement).unwrap_or_default()
    }

    fn outcome_without_running(&self, trial: &Trial) -> Option<Outcome> {
        self.ask(trial, |search, own| {
            match own.is_for_sanitizer() && own.parameters() == Some(search.spec().start()) {
                true => Some(Outcome::new(Status::Skip, "the original replaces nothing")),
                false => search.outcome_without_running(own),
            }
        })?
    }

    fn judge(&self, trial: &mut Trial, outcome: &mut Outcome) {
        self.ask(trial, |search, own| search.judge(&mut own.clone(), outcome));
    }

    fn record(&mut self, result: &TrialResult) {
        let Some((index, trial)) = self.inward(&result.trial) else { return };
        self.parts[index].record(&TrialResult { trial, ..result.clone() });
        self.share_the_budget();
    }

    fn fail_part(&mut self, trial: &Trial, reason: &Reason) -> bool {
        if let Some((part, _)) = self.inward(trial) {
            self.parts[part].give_up(reason.to_string());
        }
        true
    }

    fn set_elapsed(&mut self, elapsed_ms: u64) {
        self.parts
            .iter_mut()
            .filter_map(|part| part.search.as_mut())
            .for_each(|search| search.set_elapsed(elapsed_ms));
    }

    fn ending(&self) -> Option<Result<(), Reason>> {
        let has_ended = self.searches().all(|(_, search)| search.ending().is_some());
        has_ended.then(|| self.why_unsuccessful().map_or(Ok(()), |why| Err(why.into())))
    }

    fn describe(&self, report: &mut ClassReport) {
        self.fill_in(report);
    }

    fn kernel_hash(&self) -> Digest {
        self.kernel_hash.clone()
    }
}
