//! A plan decides which trials a job runs on one device class, and what their results add up to.
//!
//! A plan's whole state follows from its results, so replaying them resumes it.

mod finals;
mod shape;
#[cfg(test)]
mod tests;
mod tune;

pub use self::tune::TunePlan;
use crate::model::{
    Bundle, ClassReport, DeviceInfo, Digest, GemmKernel, JobDefinition, Task, Trial, TrialResult,
};
use crate::spec::{SpecError, Unfit};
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
}

impl JobDefinition {
    /// The job's plan for one of its classes, at its beginning.
    pub fn plan(&self, class: &ClassReport) -> Result<TunePlan, Unfit> {
        let bundle =
            self.specs.get(&class.class).ok_or_else(|| Unfit::Device(class.note.clone()))?;
        TunePlan::new(&self.request, bundle, &class.info, &class.clblast)
    }
}

impl Task {
    /// Whether the kernel is taken from each host's CLBlast.
    pub fn uses_clblast(&self) -> bool {
        matches!(self, Self::Xgemm(xgemm) if xgemm.kernel == GemmKernel::Clblast)
    }

    /// The spec that this task means on a device.
    pub fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, Unfit> {
        match self {
            Self::Xgemm(xgemm) => xgemm.bundle(device),
            Self::Tune(bundle) => Ok(bundle.clone()),
        }
    }
}
