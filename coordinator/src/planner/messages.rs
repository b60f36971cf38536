//! What the scheduler and a job's planner tell each other. Both directions keep their order.

use std::sync::Arc;

use farm_model::{
    Attempt, ClassId, ClassReport, DeviceId, LeaseId, Proposal, Report, Stage, Trial, TrialResult,
};
use farm_plan::{DeviceNeeds, Placement};

/// From the scheduler, about one of the job's classes.
#[derive(Debug)]
pub struct Request {
    pub class: ClassId,
    /// How much of the class's budget is spent.
    pub elapsed_ms: u64,
    /// Milliseconds since 1970.
    pub wall_ms: u64,
    pub kind: RequestKind,
}

#[derive(Debug)]
pub enum RequestKind {
    /// Devices have room for this many more trials.
    Trials(usize),
    /// An agent holds this trial from before a restart or a broken stream. May it keep it?
    Claim {
        lease: LeaseId,
        device: DeviceId,
        trial: Trial,
    },
    Report {
        device: DeviceId,
        trial: Trial,
        report: Box<Report>,
    },
    /// The trial has no lease any more. It comes with an attempt if its kernel had started.
    TakeBack(Trial, Option<Attempt>),
    /// The trial was for a twin or for Oclgrind, and none is ready. The reason may be empty.
    NoDevice(Trial, String),
    /// From a session's caller.
    Propose(Arc<[Proposal]>),
    BudgetIsSpent,
    /// No device will take the class's trials, for this reason.
    GiveUp(String),
}

/// From a planner: what came of one step.
#[derive(Debug, Default)]
pub struct Update {
    pub results: Vec<TrialResult>,
    /// The attempts so far of trials that have no result yet.
    pub unfinished: Vec<TrialResult>,
    /// Leases whose reports it has taken in.
    pub reported: Vec<LeaseId>,
    /// The classes that have changed. The first update has all that were running.
    pub classes: Vec<ClassUpdate>,
}

#[derive(Debug, Default)]
pub struct ClassUpdate {
    /// It counts exactly the results sent so far. A state other than running ends the class.
    pub report: ClassReport,
    pub needs: DeviceNeeds,
    pub answers: Answers,
    /// Asking for trials is useless until another update says otherwise.
    pub is_out_of_trials: bool,
    pub abandoned_stage: Option<Stage>,
}

#[derive(Debug, Default)]
pub struct Answers {
    pub trials: Vec<Prepared>,
    /// How many of the trials that were asked for will not come.
    pub declined: usize,
    /// For each claim, whether it is granted.
    pub claims: Vec<(LeaseId, bool)>,
}

/// A trial that is ready to be leased.
#[derive(Debug)]
pub struct Prepared {
    pub trial: Trial,
    /// Its [`farm_spec::work::Work`], as JSON.
    pub work: Vec<u8>,
    pub placement: Placement,
}
