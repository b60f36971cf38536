//! What a new job takes from earlier ones: their measurements, their winners as hints, and their evidence.

use std::collections::HashSet;

use farm_expr::{Bindings, identity};
use farm_model::{
    Bundle, CircumstanceKind, ClassReport, Dropped, Evidence, Job, JobDefinition, JobRequest,
    Priors, ReasonKind, TrialResult, TuningStep, TuningTrial,
};
use farm_plan::Plan;

use crate::store::{Store, StoreError};

const RUNS_CONSIDERED: usize = 200;
/// Comparing a job with this one means compiling its spec, so only the latest are.
const RUNS_COMPARED: usize = 40;
const RUNS_REUSED: usize = 8;
const MAX_HINTS: usize = 8;
const MAX_EARLIER_WINNERS: usize = 4;

/// The plan's hints, and the results that the job starts with.
pub fn read(
    store: &Store,
    plan: &dyn Plan,
    class: &ClassReport,
    request: &JobRequest,
    kernels: usize,
    retry_of: Option<u64>,
) -> Result<(Priors, Vec<TrialResult>), StoreError> {
    let mut runs = Vec::new();
    let mut known = store.runs_of(&plan.kernel_hash(), RUNS_CONSIDERED)?;
    known.splice(0..0, retry_of.map(|job| (job, class.class.clone())));
    for (number, ran_on) in known {
        if !request.search.fresh || retry_of == Some(number) {
            let job = store.job(number)?;
            let report = job.classes.iter().find(|report| report.class == ran_on).cloned();
            runs.extend(report.map(|report| (job, report)));
        }
    }
    let same_class = runs.iter().filter(|(_, report)| report.class == class.class);
    let reused = measurements(store, plan, same_class.take(RUNS_COMPARED))?;

    runs.retain(|(_, report)| report.info.kind == class.info.kind && !report.is_unverified());
    runs.sort_by_key(|(_, report)| {
        (report.info.name != class.info.name, report.info.vendor != class.info.vendor)
    });
    let hints = winners(runs.iter().map(|(_, report)| report)).take(MAX_HINTS * kernels).collect();
    let own = runs.iter().map(|(_, report)| report).filter(|report| report.class == class.class);
    let winners = winners(own).take(MAX_EARLIER_WINNERS).collect();
    Ok((Priors { hints, winners, ..Priors::default() }, reused))
}

/// The latest of each piece of evidence that may count against the plan's configurations.
pub fn evidence(
    store: &Store,
    plan: &dyn Plan,
    class: &ClassReport,
) -> Result<Vec<Evidence>, StoreError> {
    let mut evidence = store.evidence()?;
    let mut seen = HashSet::new();
    evidence.retain(|own| {
        class.is_subject_to(own)
            && plan.may_be_subject_to(own)
            && seen.insert((own.code.clone(), identity(&own.parameters)))
    });
    Ok(evidence)
}

/// What Oclgrind dropped in jobs that left no evidence, as those of releases before 0.3.0 did not.
pub fn unconfirmed_alarms(
    store: &Store,
    plan: &dyn Plan,
    bundle: &Bundle,
) -> Result<Vec<Dropped>, StoreError> {
    let mut found = Vec::<Dropped>::new();
    for (number, class) in store.runs_of(&plan.kernel_hash(), RUNS_CONSIDERED)? {
        let job = store.job(number)?;
        let own = job.classes.iter().filter(|report| report.class == class);
        let shapes =
            own.filter(|report| report.evidence().is_empty()).flat_map(ClassReport::shapes);
        for dropped in shapes.flat_map(|shape| &shape.dropped) {
            if dropped.detail.kind == ReasonKind::Sanitizer
                && !dropped.detail.has(CircumstanceKind::InEarlierJob)
                && found.iter().all(|known| known.parameters != dropped.parameters)
                && store.definition_if_whole(number)?.is_some_and(|old| {
                    old.specs.get(&class).map(Bundle::digest) == Some(bundle.digest())
                })
            {
                let detail =
                    dropped.detail.clone().with(CircumstanceKind::InEarlierJob, job.id.short());
                found.push(Dropped { detail, ..dropped.clone() });
            }
        }
    }
    Ok(found)
}

/// Each once.
fn winners<'a>(reports: impl Iterator<Item = &'a ClassReport>) -> impl Iterator<Item = Bindings> {
    let winners = reports.flat_map(ClassReport::shapes).filter_map(|shape| shape.winner.as_ref());
    let mut seen = HashSet::new();
    winners
        .map(|winner| winner.parameters.clone())
        .filter(move |winner| seen.insert(identity(winner)))
}

/// Passes from earlier runs of the very same problem, newest first. Failures are run again, since
/// their cause may have been the machine, and so are disturbed times, and passes of fewer checks.
fn measurements<'a>(
    store: &Store,
    new: &dyn Plan,
    runs: impl Iterator<Item = &'a (Job, ClassReport)>,
) -> Result<Vec<TrialResult>, StoreError> {
    let wanted = new.fingerprints();
    let mut reused = Vec::<TrialResult>::new();
    let mut seen = HashSet::new();
    let mut rejected = Vec::new();
    let mut jobs_read = 0;
    for (job, report) in runs.filter(|_| !wanted.is_empty()) {
        let old = store
            .definition_if_whole(job.number)?
            .filter(|definition| definition.checks_version == JobDefinition::CHECKS_VERSION)
            .map(|definition| farm_plan::plan_of(&definition, report));
        let Some(Ok(old)) = old else { continue };
        let position = |fingerprint| wanted.iter().position(|wanted| *wanted == fingerprint);
        let shapes: Vec<_> = old.fingerprints().into_iter().map(position).collect();
        if shapes.iter().all(Option::is_none) {
            continue;
        }
        jobs_read += 1;
        if jobs_read > RUNS_REUSED {
            break;
        }
        for result in store.results(job.number, 0) {
            let result = result?;
            rejected.extend(result.rejects().filter(|_| result.class == report.class).cloned());
            if let Some(TuningTrial { shape, step: TuningStep::Search(parameters), .. }) =
                result.trial.tuning()
                && let Some(&Some(shape)) = shapes.get(*shape)
                && result.class == report.class
                && let Some(trial) = new.equivalent(shape, parameters)
                && seen.insert(trial.key.clone())
                && result.outcome.timing().is_some_and(|timing| !timing.is_disturbed())
            {
                let reused_from = result.reused_from.clone().or(Some(job.id.clone()));
                reused.push(TrialResult { trial, reused_from, ..result });
            }
        }
    }
    reused.retain(|result| {
        result.trial.parameters().is_some_and(|parameters| !rejected.contains(parameters))
    });
    Ok(reused)
}
