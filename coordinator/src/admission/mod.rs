//! From a request, or from the store, to a job that the scheduler can run.

mod history;
mod targets;

use std::collections::BTreeMap;
use std::str::FromStr;

use farm_workload::data::Element;
use farm_workload::model::{
    Bundle, Host, Job, JobDefinition, JobId, JobRequest, JobState, TrialResult,
};
use farm_workload::plan::TunePlan;
use farm_workload::selector::{Selector, SelectorError};
use farm_workload::spec::{SpecError, Unfit};

use crate::scheduler::{ActiveJob, Lane, Scheduler, Settings};
use crate::store::{Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Selector(#[from] SelectorError),
    #[error(transparent)]
    Spec(#[from] SpecError),
    /// No device matches, or none that matches can run the job.
    #[error("{0}")]
    NoDevice(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Admitted {
    pub job: ActiveJob,
    pub definition: JobDefinition,
    pub reused: Vec<TrialResult>,
}

/// Plans a new job on every class that it targets. A retry keeps what job `retry_of` passed.
pub fn admit(
    store: &Store,
    hosts: &[Host],
    id: JobId,
    request: JobRequest,
    retry_of: Option<u64>,
) -> Result<Admitted, Refusal> {
    let selector = Selector::parse(&request.selectors)?;
    let mut job = Job { id, priority: request.priority, ..Job::default() };
    let (mut lanes, mut specs, mut reused) = (Vec::new(), BTreeMap::new(), Vec::new());
    for mut report in targets::classes(hosts, &selector, &request)? {
        let planned = request.task.bundle(&report.info).and_then(|bundle| {
            TunePlan::new(&request, &bundle, &report.info, &report.clblast)
                .map(|plan| (plan, bundle))
        });
        match planned {
            Ok((mut plan, bundle)) => {
                job.name = plan.spec().name.clone();
                store_files(store, &bundle)?;
                reused.extend(history::apply(store, &mut plan, &report, &request, retry_of)?);
                lanes.push(Lane::new(&report, Box::new(plan)));
                specs.insert(report.class.clone(), bundle);
            }
            Err(Unfit::Spec(error)) => return Err(error.into()),
            Err(Unfit::Device(reason)) => (report.state, report.note) = (JobState::Failed, reason),
        }
        job.classes.push(report);
    }
    if lanes.is_empty() {
        let reasons =
            job.classes.iter().map(|class| format!("{} (on {})", class.note, class.info.name));
        return Err(Refusal::NoDevice(reasons.collect::<Vec<_>>().join("\n")));
    }
    Ok(Admitted {
        job: ActiveJob::new(job, selector, lanes),
        definition: JobDefinition { request, specs },
        reused,
    })
}

/// Puts the sources where agents can fetch them, and makes sure that the arrays are there.
fn store_files(store: &Store, bundle: &Bundle) -> Result<(), Refusal> {
    for (name, array) in &bundle.arrays {
        let stored = store.blobs.file(&array.digest).and_then(|file| file.metadata()).ok();
        let size = Element::from_str(&array.element).map(|element| element.size() as u64);
        if stored.is_none_or(|file| {
            Some(file.len()) != size.ok().and_then(|n| n.checked_mul(array.length))
        }) {
            return Err(
                SpecError::new(&bundle.name, format!("`{name}` was not uploaded whole")).into()
            );
        }
    }
    for source in bundle.sources.values() {
        store.blobs.put(source.as_bytes())?;
    }
    Ok(())
}

/// Rebuilds a stored job by replaying its results.
pub fn restore(store: &Store, mut job: Job) -> Result<ActiveJob, StoreError> {
    let (number, definition) = (job.number, store.definition(job.number)?);
    let selector = Selector::parse(&definition.request.selectors);
    let selector = selector.map_err(|error| StoreError::Damaged(error.to_string()))?;
    let mut lanes = Vec::new();
    for report in job.classes.iter_mut().filter(|report| report.state == JobState::Running) {
        match definition.plan(report) {
            Ok(plan) => lanes.push(Lane::new(report, Box::new(plan))),
            Err(error) => (report.state, report.note) = (JobState::Failed, error.to_string()),
        }
    }
    let mut active = ActiveJob::new(job, selector, lanes);
    for result in store.results(number, 0) {
        active.replay(&result?);
    }
    store.unfinished(number)?.into_iter().for_each(|trial| active.restore_unfinished(trial));
    Ok(active)
}

/// The scheduler as it was when the coordinator stopped, with every agent offline.
pub fn recover(store: &Store, settings: Settings) -> Result<Scheduler, StoreError> {
    let last_job = store.jobs_before(u64::MAX, 1)?.first().map_or(0, |job| job.number);
    let mut scheduler =
        Scheduler::new(settings, store.secret()?, last_job, rand::random::<u64>() >> 1);
    store.hosts()?.into_iter().for_each(|host| scheduler.remember_host(host));
    store.drained()?.into_iter().for_each(|device| scheduler.remember_drained(device));
    for job in store.running_jobs()? {
        scheduler.resume(restore(store, job)?);
    }
    Ok(scheduler)
}
