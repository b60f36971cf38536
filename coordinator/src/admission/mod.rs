//! From a request to a job that the scheduler can run.

mod conformance;
mod drivers;
mod history;
mod targets;

use std::collections::BTreeMap;

use farm_blas::library::LibraryTask;
use farm_model::selector::{Selector, SelectorError};
use farm_model::{
    Bundle, ClassReport, Host, Job, JobDefinition, JobPriors, JobRequest, JobState, LibraryTuning,
    Priors, Reason, Task, TrialResult,
};
use farm_plan::{LibraryPlan, Plan, SessionPlan, ShrinkingPlan, TunePlan};
use farm_spec::data::npy::Items;
use farm_spec::{CannotRun, SpecError};

use crate::error::RequestError;
use crate::planner::Planner;
use crate::scheduler::NewJob;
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
    /// One that the job brings.
    #[error("{0}")]
    DriverUnusable(String),
    /// The class lacks something that the job `requires`.
    #[error("{0}")]
    Lacking(Reason),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<CannotRun> for Refusal {
    fn from(cause: CannotRun) -> Self {
        match cause {
            CannotRun::Spec(error) => Self::Spec(error),
            CannotRun::Device(reason) => Self::NoDevice(reason),
            CannotRun::Lacking(reason) => Self::Lacking(reason),
        }
    }
}

impl From<Refusal> for RequestError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Store(error) => error.into(),
            Refusal::DriverUnusable(reason) => Self::DriverUnusable(reason),
            other => Self::Invalid(other.to_string()),
        }
    }
}

/// A new job's part on one class.
struct Planned {
    name: String,
    plan: Box<dyn Plan>,
    bundle: Bundle,
    priors: Priors,
    reused: Vec<TrialResult>,
    /// The longest that its flags or its files ask for.
    timeout_ms: u64,
}

/// Plans a new job on every class that it targets. A retry keeps what job `retry_of` passed.
/// Also gives the longest timeout that the job asks for.
pub fn admit(
    store: &Store,
    hosts: &[Host],
    mut job: Job,
    request: JobRequest,
    retry_of: Option<u64>,
) -> Result<(NewJob, u64), Refusal> {
    let selector = Selector::parse(&request.selectors)?;
    job.priority = request.priority;
    let has_sanitizer = hosts.iter().flat_map(|host| &host.devices).any(|device| device.sanitizer);
    let hosts = &drivers::usable_hosts(hosts, &selector, &request)?;
    if request.search.sanitize && !has_sanitizer {
        let advice =
            "--sanitize needs an agent that has Oclgrind; install the `oclgrind` package on one";
        return Err(Refusal::NoDevice(advice.into()));
    }
    let (mut plans, mut specs, mut reused) = (Vec::new(), BTreeMap::new(), Vec::new());
    let mut priors = JobPriors::default();
    let mut timeout_ms = request.timeout_ms.max(request.compile_timeout_ms).unwrap_or(0);
    let classes = drivers::pair(targets::classes(hosts, &selector, &request)?, hosts, &request)?;
    for mut report in classes {
        if report.state.is_finished() {
            job.classes.push(report);
            continue;
        }
        let devices = hosts.iter().flat_map(|host| &host.devices);
        let (class, only) = (report.class.clone(), report.only_device().cloned());
        let members = devices.filter(|device| {
            *device.class == *class.of_devices()
                && only.iter().all(|only| *only == device.id)
                && selector.matches(device)
        });
        let planned = match &request.task {
            _ if request.search.session.is_some() => plan_session(&request, &report),
            Task::Conformance(task) => {
                conformance::plan(store, &request, task, &report, members, retry_of)
            }
            Task::Library(task) => plan_library(store, &request, task, &report, retry_of),
            Task::Xgemm(_) | Task::Tune(_) => plan_tuning(store, &request, &report, retry_of),
        };
        match planned {
            Ok(mut planned) => {
                job.name = planned.name;
                timeout_ms = timeout_ms.max(planned.timeout_ms);
                if specs.values().all(|other| *other != planned.bundle) {
                    store_files(store, &planned.bundle)?;
                }
                reused.extend(planned.reused);
                planned.plan.use_priors(&planned.priors);
                priors.classes.insert(report.class.clone(), planned.priors);
                plans.push((report.clone(), planned.plan));
                specs.insert(report.class.clone(), planned.bundle);
            }
            Err(Refusal::NoDevice(reason)) if report.against == report.class => {
                return Err(Refusal::NoDevice(format!("{reason} (on {})", report.short_label())));
            }
            Err(Refusal::NoDevice(reason)) => {
                (report.state, report.note) = (JobState::Failed, reason.into())
            }
            Err(Refusal::Lacking(reason)) => report.skip(reason),
            Err(refusal) => return Err(refusal),
        }
        job.classes.push(report);
    }
    if plans.is_empty() {
        let reasons =
            job.classes.iter().map(|class| format!("{} (on {})", class.note, class.short_label()));
        return Err(Refusal::NoDevice(reasons.collect::<Vec<_>>().join("\n")));
    }
    let mut planner = Box::new(Planner::new(plans, reused));
    let first_update = planner.step([], || true).unwrap_or_default();
    let definition = JobDefinition { request, specs };
    Ok((NewJob { job, selector, definition, priors, planner, first_update }, timeout_ms))
}

fn plan_tuning(
    store: &Store,
    request: &JobRequest,
    class: &ClassReport,
    retry_of: Option<u64>,
) -> Result<Planned, Refusal> {
    let bundle = farm_plan::bundle_of(&request.task, &class.info)?;
    let plan = TunePlan::new(request, &bundle, &class.info, &class.library)?;
    let (mut priors, reused) = history::read(store, &plan, class, request, retry_of)?;
    priors.remarks = plan.inspect()?;
    if !request.search.sanitize {
        priors.dropped = history::dropped_by_sanitizer(store, &plan, &bundle)?;
    }
    if request.search.sanitize {
        plan.check_sanitizing()?;
    }
    let (name, timeout_ms) = (plan.spec().name.clone(), plan.spec().deadlines.longest_changed());
    Ok(Planned { name, plan: Box::new(plan), bundle, priors, reused, timeout_ms })
}

fn plan_session(request: &JobRequest, class: &ClassReport) -> Result<Planned, Refusal> {
    let bundle = farm_plan::bundle_of(&request.task, &class.info)?;
    if let Some(trial) = request.search.session.as_ref().and_then(|it| it.shrinks.as_ref()) {
        let plan = ShrinkingPlan::new(request, trial, &bundle, class)?;
        let (timeout_ms, priors) = (plan.deadlines().longest_changed(), Priors::default());
        return Ok(Planned {
            name: "reduce".into(),
            plan: Box::new(plan),
            bundle,
            priors,
            reused: Vec::new(),
            timeout_ms,
        });
    }
    let plan = SessionPlan::new(request, &bundle, class)?;
    let priors = Priors { remarks: plan.inspect()?, ..Priors::default() };
    let (name, timeout_ms) = (plan.spec().name.clone(), plan.spec().deadlines.longest_changed());
    Ok(Planned { name, plan: Box::new(plan), bundle, priors, reused: Vec::new(), timeout_ms })
}

fn plan_library(
    store: &Store,
    request: &JobRequest,
    task: &LibraryTuning,
    class: &ClassReport,
    retry_of: Option<u64>,
) -> Result<Planned, Refusal> {
    let bundle = farm_plan::bundle_of(&request.task, &class.info)?;
    let plan = LibraryPlan::new(request, task, &bundle, class)?;
    let (priors, reused) = history::read(store, &plan, class, request, retry_of)?;
    Ok(Planned {
        name: task.library().id.into(),
        plan: Box::new(plan),
        bundle,
        priors,
        reused,
        timeout_ms: 0,
    })
}

/// Puts the sources where agents can fetch them, and makes sure that the arrays are there.
fn store_files(store: &Store, bundle: &Bundle) -> Result<(), Refusal> {
    for (name, array) in &bundle.arrays {
        let stored = store.blobs.file(&array.digest).map(|(_, bytes)| bytes).ok();
        let size = Items::from_text(&array.element).map(|items| items.packed_bytes() as u64);
        if stored.is_none() || stored != size.and_then(|n| n.checked_mul(array.length)) {
            let cause = format!(
                "`{name}` was not uploaded whole, or the farm's copy is damaged, or retention has removed it; \
                 submit it again from its files"
            );
            return Err(SpecError::new(&bundle.name, cause).into());
        }
    }
    for source in bundle.sources.values() {
        store.blobs.put(source.as_bytes())?;
    }
    Ok(())
}

/// The selector of a job that was admitted before. If its definition is damaged, its planner says so.
pub fn selector_of(store: &Store, job: u64) -> Result<Selector, StoreError> {
    let selectors = store.definition_if_whole(job)?.map(|it| it.request.selectors);
    Selector::parse(&selectors.unwrap_or_default())
        .map_err(|error| StoreError::Damaged(error.to_string()))
}
