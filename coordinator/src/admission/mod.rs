//! From a request, or from the store, to a job that the scheduler can run.

mod conformance;
mod history;
mod targets;

use std::collections::BTreeMap;
use std::str::FromStr;

use farm_workload::data::Element;
use farm_workload::model::{
    Bundle, ClassReport, Host, Job, JobDefinition, JobRequest, JobState, Task, TrialResult,
};
use farm_workload::plan::{Plan, TunePlan};
use farm_workload::selector::{Selector, SelectorError};
use farm_workload::spec::{CannotRun, SpecError};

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

impl From<CannotRun> for Refusal {
    fn from(cause: CannotRun) -> Self {
        match cause {
            CannotRun::Spec(error) => Self::Spec(error),
            CannotRun::Device(reason) => Self::NoDevice(reason),
        }
    }
}

/// A new job's part on one class.
struct Planned {
    name: String,
    plan: Box<dyn Plan>,
    bundle: Bundle,
    reused: Vec<TrialResult>,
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
    mut job: Job,
    request: JobRequest,
    retry_of: Option<u64>,
) -> Result<Admitted, Refusal> {
    let selector = Selector::parse(&request.selectors)?;
    job.priority = request.priority;
    let (mut lanes, mut specs, mut reused) = (Vec::new(), BTreeMap::new(), Vec::new());
    for mut report in targets::classes(hosts, &selector, &request)? {
        let planned = match &request.task {
            Task::Conformance(task) => {
                let devices = hosts.iter().flat_map(|host| &host.devices);
                let members = devices.filter(|d| d.class == report.class && selector.matches(d));
                conformance::plan(store, &request, task, &report, members, retry_of)
            }
            Task::Xgemm(_) | Task::Tune(_) => plan_tuning(store, &request, &report, retry_of),
        };
        match planned {
            Ok(planned) => {
                job.name = planned.name;
                store_files(store, &planned.bundle)?;
                reused.extend(planned.reused);
                lanes.push(Lane::new(&report, planned.plan));
                specs.insert(report.class.clone(), planned.bundle);
            }
            Err(Refusal::NoDevice(reason)) => {
                (report.state, report.note) = (JobState::Failed, reason)
            }
            Err(refusal) => return Err(refusal),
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

fn plan_tuning(
    store: &Store,
    request: &JobRequest,
    class: &ClassReport,
    retry_of: Option<u64>,
) -> Result<Planned, Refusal> {
    let bundle = request.task.bundle(&class.info)?;
    let mut plan = TunePlan::new(request, &bundle, &class.info, &class.library)?;
    let reused = history::apply(store, &mut plan, class, request, retry_of)?;
    Ok(Planned { name: plan.spec().name.clone(), plan: Box::new(plan), bundle, reused })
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
        match definition.any_plan(report) {
            Ok(plan) => lanes.push(Lane::new(report, plan)),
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
