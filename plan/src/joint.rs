//! A job of several searches, each with a spec and shapes of its own. They share one budget.

use std::ops::Range;

use farm_expr::Bindings;
use farm_model::{
    ClassDetails, ClassReport, Digest, Evidence, Outcome, Priors, Reason, SearchOptions, Stage,
    Trial, TrialResult, TuningReport, TuningStep,
};
use farm_spec::SpecError;
use farm_spec::work::Work;

use crate::effort::{Effort, next_by_claim};
use crate::needs::DeviceNeeds;
use crate::plan::{Admission, History, Next, Placement, Plan};
use crate::tune::TunePlan;

/// What the searches are for.
pub trait Whole: Send {
    /// What it knows of each part.
    type Subject: Send;

    fn name(&self) -> String;

    fn kernel_hash(&self) -> Digest;

    /// A result, as the search of `parts[index]` has just taken it in.
    fn record(&mut self, parts: &mut [Part<Self::Subject>], index: usize, result: &TrialResult);

    fn outcome_without_running(search: &TunePlan, trial: &Trial) -> Option<Outcome> {
        search.outcome_without_running(trial)
    }

    /// Once all searches have ended.
    fn why_unsuccessful(&self, parts: &[Part<Self::Subject>]) -> Option<Reason>;

    /// `report` has all of the searches' shapes.
    fn describe(&self, parts: &[Part<Self::Subject>], report: &mut TuningReport);
}

pub struct JointPlan<W: Whole> {
    whole: W,
    parts: Vec<Part<W::Subject>>,
    budget_ms: Option<u64>,
    requires_sanitizer: bool,
}

pub struct Part<S> {
    pub subject: S,
    /// Its places among the report's shapes.
    pub shapes: Range<usize>,
    /// `None` if it cannot be tuned.
    pub search: Option<TunePlan>,
    pub effort: Effort,
}

impl<S> Part<S> {
    /// The part that follows `earlier`.
    pub fn after(earlier: &[Self], subject: S, search: Option<TunePlan>) -> Self {
        let first = earlier.last().map_or(0, |part| part.shapes.end);
        let count = search.as_ref().map_or(0, |search| search.fingerprints().len());
        Self { subject, shapes: first..first + count, search, effort: Effort::new(1.0) }
    }

    /// Why its search has failed, once it has.
    pub fn failure(&self) -> Option<Reason> {
        self.search.as_ref()?.ending()?.err()
    }
}

impl<W: Whole> JointPlan<W> {
    pub fn new(whole: W, parts: Vec<Part<W::Subject>>, options: &SearchOptions) -> Self {
        Self { whole, parts, budget_ms: options.budget_ms, requires_sanitizer: options.sanitize }
    }

    fn searches(&self) -> impl Iterator<Item = (&Part<W::Subject>, &TunePlan)> {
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
}

fn outward(first_shape: usize, trial: Trial) -> Trial {
    let shape = trial.tuning().map_or(0, |own| own.shape);
    trial.for_shape(first_shape + shape)
}

impl<W: Whole> Plan for JointPlan<W> {
    fn admit(&self) -> Result<Admission, SpecError> {
        let timeouts = self.searches().map(|(_, search)| search.spec().deadlines.longest_changed());
        Ok(Admission {
            name: self.whole.name(),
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
                let due = |part: &mut Part<W::Subject>| {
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
        self.ask(trial, W::outcome_without_running)?
    }

    fn judge(&self, trial: &mut Trial, outcome: &mut Outcome) {
        self.ask(trial, |search, own| search.judge(&mut own.clone(), outcome));
    }

    fn record(&mut self, result: &TrialResult) {
        let Some((index, trial)) = self.inward(&result.trial) else { return };
        let result = TrialResult { trial, ..result.clone() };
        let Part { search, effort, .. } = &mut self.parts[index];
        search.iter_mut().for_each(|search| search.record(&result));
        if result.trial.tuning().is_some_and(|own| matches!(own.step, TuningStep::Search(_))) {
            effort.record(&result);
        }
        self.whole.record(&mut self.parts, index, &result);
    }

    fn fail_part(&mut self, trial: &Trial, reason: &Reason) -> bool {
        if let Some((part, _)) = self.inward(trial) {
            self.parts[part].search.iter_mut().for_each(|search| search.fail(reason.clone()));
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
        has_ended.then(|| self.whole.why_unsuccessful(&self.parts).map_or(Ok(()), Err))
    }

    fn describe(&self, report: &mut ClassReport) {
        let mut whole = TuningReport { budget_ms: self.budget_ms, ..TuningReport::default() };
        report.total = Some(report.reused);
        for (_, search) in self.searches() {
            let mut own = ClassReport::default();
            search.describe(&mut own);
            let ClassDetails::Tuning(mut found) = own.details else { continue };
            report.total = report.total.zip(own.total).map(|(sum, own)| sum + own);
            whole.cold_caches = found.cold_caches;
            whole.shapes.append(&mut found.shapes);
            whole.failures.append(&mut found.failures);
            whole.evidence.append(&mut found.evidence);
        }
        self.whole.describe(&self.parts, &mut whole);
        report.details = ClassDetails::Tuning(whole);
        report.note = match self.ending() {
            None if self.is_searching() => "searching",
            None => "timing and checking the finalists",
            Some(_) => "",
        }
        .into();
    }

    fn kernel_hash(&self) -> Digest {
        self.whole.kernel_hash()
    }
}
