//! A plan decides which trials a job runs on one device class, and what their results add up to.
//!
//! A plan's whole state follows from its results, so replaying them resumes it.

mod conformance;
mod finals;
mod shape;
#[cfg(test)]
mod tests;
mod tune;

pub use self::conformance::ConformancePlan;
pub use self::tune::TunePlan;
use crate::model::{
    Bundle, ClassId, ClassReport, Device, DeviceInfo, Digest, JobDefinition, Outcome, Task, Trial,
    TrialResult,
};
use crate::spec::{CannotRun, SpecError};
use crate::work::Work;

pub trait Plan: Send {
    /// The next trial, if one can start now. Each is handed out once.
    fn next(&mut self) -> Option<Trial>;

    /// Takes over a trial that was handed out before a restart. False if it is not needed.
    fn claim(&mut self, trial: &Trial) -> bool;

    /// Whether a trial that was handed out still needs a result.
    fn wants(&self, trial: &Trial) -> bool;

    fn work(&self, trial: &Trial) -> Result<Work, SpecError>;

    fn record(&mut self, result: &TrialResult);

    /// Tells the plan how much of its budget is spent.
    fn advance(&mut self, elapsed_ms: u64);

    /// How the plan ended, once it has: well, or with the reason.
    fn ending(&self) -> Option<Result<(), String>>;

    /// Fills in the parts of the report that the plan knows.
    fn describe(&self, report: &mut ClassReport);

    fn kernel_hash(&self) -> Digest;

    /// Whether a device of the class has what the plan's trials need.
    fn accepts(&self, _device: &Device) -> bool {
        true
    }

    /// The outcome of a trial that needs no device.
    fn foregone(&self, _trial: &Trial) -> Option<Outcome> {
        None
    }

    /// Has the last word on an outcome before it is stored.
    fn conclude(&self, _trial: &mut Trial, _outcome: &mut Outcome) {}

    /// Takes note of a result of one of the job's other classes.
    fn overhear(&mut self, _result: &TrialResult) {}

    /// Tells the plan which of the job's classes may still have results to come.
    fn expect_peers(&mut self, _classes: &[ClassId]) {}
}

impl JobDefinition {
    /// A tuning job's plan for one of its classes, at its beginning.
    pub fn plan(&self, class: &ClassReport) -> Result<TunePlan, CannotRun> {
        TunePlan::new(&self.request, self.spec(class)?, &class.info, &class.library)
    }

    /// The same, for a job of any kind.
    pub fn any_plan(&self, class: &ClassReport) -> Result<Box<dyn Plan>, CannotRun> {
        Ok(match &self.request.task {
            Task::Conformance(task) => {
                Box::new(ConformancePlan::new(&self.request, task, self.spec(class)?, &class.info)?)
            }
            Task::Xgemm(_) | Task::Tune(_) => Box::new(self.plan(class)?),
        })
    }

    fn spec(&self, class: &ClassReport) -> Result<&Bundle, CannotRun> {
        self.specs.get(&class.class).ok_or_else(|| CannotRun::Device(class.note.clone()))
    }
}

impl Task {
    /// The spec that this task means on a device.
    pub fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        match self {
            Self::Xgemm(xgemm) => xgemm.bundle(device),
            Self::Tune(bundle) => Ok(bundle.clone()),
            Self::Conformance(task) => Ok(task.bundle()),
        }
    }
}
