//! A plan decides which trials a job runs on one device class, and what their results add up to.
//!
//! A plan is made from a job's stored definition and priors, and then changes only with its
//! results. So replaying them resumes it.

mod conformance;
mod failures;
mod finals;
mod library;
mod needs;
mod proposals;
mod rating;
mod remarks;
pub mod search;
mod session;
mod shape;
pub mod shrink;
mod shrinking;
#[cfg(test)]
mod tests;
mod trade_off;
mod tune;

use farm_blas::gemm::GemmTask;
use farm_blas::library::{LibraryKernel, TunesLibrary};
use farm_expr::Bindings;
use farm_model::{
    Bundle, ClassId, ClassReport, DeviceId, DeviceInfo, Digest, JobDefinition, JobRequest, Outcome,
    Priors, Proposal, Reason, SessionOptions, Stage, Task, Trial, TrialResult,
};
use farm_spec::launch::Source;
use farm_spec::work::Work;
use farm_spec::{CannotRun, Spec, SpecError};

pub use self::conformance::{ConformancePlan, suite_of};
pub use self::library::{LibraryPlan, check_library_job};
pub use self::needs::DeviceNeeds;
pub use self::session::SessionPlan;
pub use self::shrinking::ShrinkingPlan;
pub use self::tune::TunePlan;

#[derive(Debug, PartialEq)]
pub enum Next<T = Trial> {
    Ready(T),
    /// The search has found nothing yet, in the work that one call may do. Ask again.
    Searching,
    /// There is no more to hand out until a result comes.
    Nothing,
}

impl<T> Next<T> {
    pub fn ready(self) -> Option<T> {
        if let Self::Ready(found) = self { Some(found) } else { None }
    }
}

impl<T> From<Option<T>> for Next<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Nothing, Self::Ready)
    }
}

/// Which of its class's devices a trial is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Placement {
    #[default]
    Any,
    /// This one if it is ready, and otherwise any.
    Preferably(DeviceId),
    /// Trials with the same digest go to the same device for as long as that is ready, so that
    /// their times compare from job to job.
    Steady(Digest),
    /// Any other. With none ready the trial is not run.
    TwinOf(DeviceId),
}

/// Any of these may take as long as a user's input makes it, so the scheduler calls none.
pub trait Plan: Send {
    /// Takes in what was known when the job was submitted.
    fn use_priors(&mut self, priors: &Priors);

    /// For each shape, what its measurements are valid for on this class.
    fn fingerprints(&self) -> Vec<Digest> {
        Vec::new()
    }

    /// This plan's trial for a configuration that an earlier job measured, if it would run it.
    fn equivalent(&self, _shape: usize, _parameters: &Bindings) -> Option<Trial> {
        None
    }

    /// Takes in what a session's caller asks for. That is not stored: after a restart it asks again.
    fn propose(&mut self, _proposals: &[Proposal]) {}

    /// Each trial is handed out once.
    fn next(&mut self) -> Next;

    /// Takes over a trial that was handed out before a restart. False if it is not needed.
    fn claim(&mut self, trial: &Trial) -> bool;

    /// Whether the trial is handed out, and still needs a result.
    fn wants(&self, trial: &Trial) -> bool;

    /// A stage whose running trials are not worth finishing any more.
    fn abandoned_stage(&self) -> Option<Stage> {
        None
    }

    /// What a device of the class must have to take the plan's trials.
    fn needs(&self) -> DeviceNeeds;

    fn work(&self, trial: &Trial) -> Result<Work, SpecError>;

    fn placement(&self, trial: &Trial) -> Placement;

    /// A second device on which the trial has failed before. A pass counts once it has run there too.
    fn also_failed_on(&self, _trial: &Trial) -> Option<&DeviceId> {
        None
    }

    /// Whether a twin should run the trial too, to tell a fault of the driver from one of the device.
    fn wants_twin_for(&self, _trial: &Trial, _outcome: &Outcome) -> bool {
        false
    }

    /// The outcome of a trial that needs no device.
    fn outcome_without_running(&self, _trial: &Trial) -> Option<Outcome> {
        None
    }

    /// Adds the plan's verdict to an outcome before it is stored.
    fn judge(&self, _trial: &mut Trial, _outcome: &mut Outcome) {}

    fn record(&mut self, result: &TrialResult);

    /// A trial could not get its materials. True if only a part of the plan ends with that.
    fn fail_part(&mut self, _trial: &Trial, _reason: &Reason) -> bool {
        false
    }

    /// Takes note of a result of one of the job's other classes.
    fn record_from_other_class(&mut self, _result: &TrialResult) {}

    /// Tells the plan which of the job's classes may still have results to come.
    fn set_running_classes(&mut self, _classes: &[ClassId]) {}

    /// Tells the plan how much of its budget is spent.
    fn set_elapsed(&mut self, _elapsed_ms: u64) {}

    /// How the plan ended, once it has: well, or with the reason.
    fn ending(&self) -> Option<Result<(), Reason>>;

    /// Fills in the parts of the report that the plan knows.
    fn describe(&self, report: &mut ClassReport);

    fn kernel_hash(&self) -> Digest;
}

/// The spec that one of a tuning job's shapes has on a class.
pub fn tuning_spec(
    job: &JobDefinition,
    class: &ClassReport,
    problem: &Bindings,
) -> Result<Spec, CannotRun> {
    let task = &job.request.task;
    let whole = stored_bundle(job, class)?;
    let part = task.library().and_then(|library| LibraryKernel::of_problem(library, problem));
    let bundle = part.map_or(whole.clone(), |kernel| library::spec_of(whole, kernel));
    let kernel = part.or(task.library_kernel());
    let source = kernel.map(|kernel| (Source::Library(kernel.id()), &class.library));
    Ok(Spec::compile(&bundle, &class.info, &[], source)?)
}

/// The job's plan for one of its classes, at its beginning.
pub fn plan_of(job: &JobDefinition, class: &ClassReport) -> Result<Box<dyn Plan>, CannotRun> {
    new_plan(&job.request, stored_bundle(job, class)?, class)
}

fn stored_bundle<'a>(job: &'a JobDefinition, class: &ClassReport) -> Result<&'a Bundle, CannotRun> {
    job.specs.get(&class.class).ok_or_else(|| CannotRun::Device(class.note.to_string()))
}

fn new_plan(
    request: &JobRequest,
    spec: &Bundle,
    class: &ClassReport,
) -> Result<Box<dyn Plan>, CannotRun> {
    Ok(match (&request.search.session, &request.task) {
        (Some(SessionOptions { shrinks: Some(trial) }), _) => {
            Box::new(ShrinkingPlan::new(request, trial, spec, class)?)
        }
        (Some(_), _) => Box::new(SessionPlan::new(request, spec, class)?),
        (None, Task::Conformance(task)) => {
            Box::new(ConformancePlan::new(request, task, spec, class)?)
        }
        (None, Task::Library(task)) => Box::new(LibraryPlan::new(request, task, spec, class)?),
        (None, Task::Xgemm(_) | Task::Tune(_)) => {
            Box::new(TunePlan::new(request, spec, &class.info, &class.library)?)
        }
    })
}

/// The spec that a task means on a device.
pub fn bundle_of(task: &Task, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
    match task {
        Task::Xgemm(xgemm) => xgemm.bundle(device),
        Task::Library(task) => library::bundle(task, device),
        Task::Tune(bundle) => Ok(bundle.clone()),
        Task::Conformance(task) => Ok(suite_of(task)),
    }
}
