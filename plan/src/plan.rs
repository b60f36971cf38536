//! What every kind of job gives to admission and to the planner.

use std::collections::HashSet;

use farm_expr::Bindings;
use farm_model::{
    Bundle, ClassId, ClassReport, DeviceId, DeviceInfo, Digest, Evidence, JobRequest, Outcome,
    Priors, Proposal, Reason, Remark, Stage, Trial, TrialKey, TrialResult,
};
use farm_spec::work::Work;
use farm_spec::{CannotRun, SpecError};

use crate::needs::DeviceNeeds;

/// A kind of job, with what a request says of it.
pub(crate) trait Kind {
    /// The files that the job runs on a device. They are stored with it.
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun>;

    fn plan(&self, request: &JobRequest, bundle: &Bundle, class: &ClassReport) -> Planned;
}

pub(crate) type Planned = Result<Box<dyn Plan>, CannotRun>;

/// What a plan says of a new job.
#[derive(Default)]
pub struct Admission {
    pub name: String,
    /// The longest that its files ask for.
    pub timeout_ms: u64,
    /// From holding its spec against its sources.
    pub remarks: Vec<Remark>,
    pub history: History,
}

/// What a new job wants of earlier ones.
#[derive(Default)]
pub enum History {
    #[default]
    Nothing,
    /// Their times, their evidence, and their winners as hints for each of `kernels`.
    Measurements { kernels: usize },
    /// How long each test took, and where it failed. A retry keeps passes, but not of these tests.
    Tests { never_reused: HashSet<TrialKey> },
    /// The same of the tests that fuzzing has found, and those tests themselves unless the job `is_fresh`.
    Findings { is_fresh: bool },
}

#[derive(Debug, PartialEq)]
pub enum Next<T = Trial> {
    Ready(T),
    /// The search has found nothing yet, in the work that one call may do. Ask again.
    Searching,
    /// There is no more to hand out until a result comes.
    Nothing,
}

impl<T> Next<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Next<U> {
        match self {
            Self::Ready(found) => Next::Ready(change(found)),
            Self::Searching => Next::Searching,
            Self::Nothing => Next::Nothing,
        }
    }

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
    /// Makes the checks that only a new job gets.
    fn admit(&self) -> Result<Admission, SpecError>;

    /// Takes in what was known when the job was submitted.
    fn use_priors(&mut self, _priors: &Priors) {}

    /// Whether another job's evidence can be about any of this plan's configurations.
    fn may_be_subject_to(&self, _evidence: &Evidence) -> bool {
        false
    }

    /// Whether the trial runs a configuration only because the evidence against it is overruled.
    fn overrules_evidence_for(&self, _trial: &Trial) -> bool {
        false
    }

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

    fn placement(&self, _trial: &Trial) -> Placement {
        Placement::Any
    }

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

    /// Tells the plan the time of day, in milliseconds since 1970.
    fn set_time(&mut self, _wall_ms: u64) {}

    /// How the plan ended, once it has: well, or with the reason.
    fn ending(&self) -> Option<Result<(), Reason>>;

    /// Fills in the parts of the report that the plan knows.
    fn describe(&self, report: &mut ClassReport);

    fn kernel_hash(&self) -> Digest;
}
