//! From a request to a job that the scheduler can run.

mod drivers;
mod findings;
mod history;
mod targets;
mod test_history;

use std::collections::{BTreeMap, BTreeSet};

use farm_data::npy::Items;
use farm_model::selector::{Selector, SelectorError};
use farm_model::{
    Bundle, ClassReport, Device, Host, Job, JobDefinition, JobPriors, JobRequest, JobState, Priors,
    Reason, TrialResult,
};
use farm_plan::{Admission, History, Plan};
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
    let mut plans = Vec::new();
    let mut specs = BTreeMap::new();
    let mut reused = Vec::new();
    let mut priors = JobPriors::default();
    let mut timeout_ms = request.timeout_ms.max(request.compile_timeout_ms).unwrap_or(0);
    let classes = drivers::pair(targets::classes(hosts, &selector, &request)?, hosts, &request)?;
    for mut report in classes {
        if report.state.is_finished() {
            job.classes.push(report);
            continue;
        }
        let devices = hosts.iter().flat_map(|host| &host.devices);
        let class = report.class.clone();
        let only = report.only_device().cloned();
        let members = devices
            .filter(|device| *device.class == *class.of_devices() && selector.matches(device))
            .filter(|device| only.iter().all(|only| *only == device.id));
        match plan(store, &request, &report, members.collect(), retry_of) {
            Ok(mut planned) => {
                job.name = planned.name;
                timeout_ms = timeout_ms.max(planned.timeout_ms);
                if specs.values().all(|other| *other != planned.bundle) {
                    store_files(store, &planned.bundle)?;
                }
                reused.extend(planned.reused);
                planned.priors.seed = findings::seed_of(&job.id);
                planned.priors.has_sanitizer = Some(has_sanitizer);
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
    let definition = JobDefinition::new(request, specs);
    Ok((NewJob { job, selector, definition, priors, planner, first_update }, timeout_ms))
}

/// `members` are the class's devices that the job may use.
fn plan(
    store: &Store,
    request: &JobRequest,
    class: &ClassReport,
    members: Vec<&Device>,
    retry_of: Option<u64>,
) -> Result<Planned, Refusal> {
    let bundle = farm_plan::bundle_of(request, &class.info)?;
    let plan = farm_plan::new_plan(request, &bundle, class)?;
    let Admission { name, timeout_ms, remarks, history } = plan.admit()?;
    let needs = plan.needs();
    let usable = members.iter().filter(|device| needs.are_met_by(device));
    let usable: BTreeSet<_> = usable.map(|device| &device.id).collect();
    if let Some(suite) = needs.suite.as_ref().filter(|_| usable.is_empty()) {
        return Err(Refusal::NoDevice(not_installed(suite, &members)));
    }
    let (priors, reused) = match history {
        History::Nothing => Default::default(),
        History::Measurements { kernels } => {
            let (mut priors, reused) =
                history::read(store, &*plan, class, request, kernels, retry_of)?;
            priors.evidence = history::evidence(store, &*plan, class)?;
            priors.dropped = history::unconfirmed_alarms(store, &*plan, &bundle)?;
            (priors, reused)
        }
        History::Tests { never_reused } => {
            let passes = retry_of.map(|job| test_history::passes(store, &never_reused, class, job));
            let priors = test_history::priors(store, &*plan, class, &usable)?;
            (priors, passes.transpose()?.unwrap_or_default())
        }
        History::Findings { is_fresh } => {
            let mut priors = test_history::priors(store, &*plan, class, &usable)?;
            priors.bugs = findings::known(store, &*plan, is_fresh, retry_of)?;
            (priors, Vec::new())
        }
    };
    Ok(Planned { name, plan, bundle, priors: Priors { remarks, ..priors }, reused, timeout_ms })
}

fn not_installed(suite: &str, members: &[&Device]) -> String {
    let others: BTreeSet<_> = members.iter().flat_map(|device| &device.suites).cloned().collect();
    let others = ["builtin".to_owned()].into_iter().chain(others).collect::<Vec<_>>().join(", ");
    format!(
        "there is no suite file `{suite}`, and no agent offers a suite of that name for this \
         device; install it and give its folder under [agent.suites.{suite}], or choose from: {others}"
    )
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
    let selectors = store.definition_if_whole(job)?.map(|definition| definition.request.selectors);
    Selector::parse(&selectors.unwrap_or_default())
        .map_err(|error| StoreError::Damaged(error.to_string()))
}
