//! Whose fault it was: a state machine with no I/O, for tuning trials and tests alike.
//!
//! A fault is the trial's only if it repeats in a fresh worker in which a known-good probe has just
//! passed. If that probe fails, it is the device's. A kill from outside is no evidence.

#[cfg(test)]
mod tests;

use std::time::Duration;

use farm_model::{Attempt, CircumstanceKind, DeviceId, Outcome, Reason, Reply, Status};
use farm_spec::baseline::Expected;

use crate::protocol::{Cause, Failure};

/// After this many kills from outside, the device stops trying. Nothing else can take a trial
/// beyond two attempts here.
const MAX_KILLS: usize = 5;

pub type AttemptEnd = Result<Completed, Interruption>;

/// An attempt that came to an outcome of its own. For a tuning trial that is always a pass.
pub struct Completed {
    pub outcome: Outcome,
    pub log: String,
    /// The outcome was read from a program that was killed from outside.
    pub was_killed: bool,
}

pub enum Interruption {
    /// A failure that may be the trial's fault.
    Fault(Box<Fault>),
    /// The device, or its host, is at fault.
    DeviceFault(Failure),
    /// The lease was released, or another trial has had the device quarantined.
    Withdrawn,
}

pub struct Fault {
    pub failure: Failure,
    /// The launch that it happened in, where a trial has several.
    pub culprit: Option<u32>,
    /// Whether its worker was shown to pass the probe afterwards. For a wrong answer it is enough that
    /// the probe was killed from outside, which excuses nothing.
    pub worker_is_sound: bool,
}

/// Which outcomes need a second attempt, and what two attempts add up to.
#[derive(Clone, Copy)]
pub enum Policy<'a> {
    /// Every fault does, except a refusal in a sound worker.
    Tuning,
    /// None does, since a simulator would end the same way again.
    Simulation,
    /// Whatever the baseline does not expect does, even a pass.
    Test(&'a Expected),
}

/// What follows an attempt. Every outcome here carries all of the trial's attempts.
pub enum Decision<'a> {
    /// Repeat the attempt in a fresh worker that has just passed the probe.
    TryAgain(Blame<'a>),
    Finish(Outcome),
    /// The coordinator is to give the trial to another device.
    HandBack(Outcome),
    /// Quarantine the device for this failure, and hand the trial back.
    Quarantine(Failure, Outcome),
}

/// The attempts at one trial on one device.
pub struct Blame<'a> {
    device: &'a DeviceId,
    policy: Policy<'a>,
    attempts: Vec<Attempt>,
    kills: usize,
    /// What the next attempt is to confirm.
    unconfirmed: Option<Evidence>,
}

/// What one attempt shows about its trial.
struct Evidence {
    outcome: Outcome,
    kind: EvidenceKind,
}

#[derive(Clone, Copy, PartialEq)]
enum EvidenceKind {
    Completed,
    /// Nothing ran that could have harmed the worker, and it is shown to be sound.
    PlainRefusal,
    /// The kernel gave a wrong answer, and no damage to its worker explains that.
    WrongInSoundWorker,
    OtherFault,
    KilledFromOutside,
}

impl<'a> Blame<'a> {
    pub fn new(device: &'a DeviceId, policy: Policy<'a>) -> Self {
        Self { device, policy, attempts: Vec::new(), kills: 0, unconfirmed: None }
    }

    /// Whether the coming attempt is not the first.
    pub fn is_repeat(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub fn decide(mut self, end: AttemptEnd, took: Duration) -> Decision<'a> {
        let (evidence, log) = match end {
            Ok(completed) => completed.into_evidence(),
            Err(Interruption::Fault(fault)) => fault.into_evidence(),
            Err(Interruption::DeviceFault(failure)) => {
                self.record(Status::NotRun, &failure.detail, failure.log.clone(), took);
                return Decision::Quarantine(failure, self.with_attempts(Outcome::default()));
            }
            Err(Interruption::Withdrawn) => {
                return Decision::HandBack(self.with_attempts(Outcome::default()));
            }
        };
        self.record(evidence.outcome.status, &evidence.outcome.detail, log, took);
        if evidence.kind == EvidenceKind::KilledFromOutside {
            return self.after_kill(evidence);
        }
        let outcome = match self.unconfirmed.take() {
            Some(first) => self.policy.combine(first, evidence),
            None if self.policy.needs_confirming(&evidence) => {
                return Decision::TryAgain(Self { unconfirmed: Some(evidence), ..self });
            }
            None => evidence.outcome,
        };
        Decision::Finish(self.with_attempts(outcome))
    }

    fn after_kill(mut self, kill: Evidence) -> Decision<'a> {
        self.kills += 1;
        if self.kills < MAX_KILLS {
            return Decision::TryAgain(self);
        }
        let outcome = match (self.policy, self.unconfirmed.take()) {
            // A test that exhausts its host's memory ends so every time, and baselines list it as a crash.
            (Policy::Test(_), None) => kill.outcome,
            // Another lease would not know of the wrong answer, and might let it win.
            (Policy::Tuning, Some(first)) if first.kind == EvidenceKind::WrongInSoundWorker => {
                first.outcome
            }
            _ => return Decision::HandBack(self.with_attempts(Outcome::default())),
        };
        Decision::Finish(self.with_attempts(outcome))
    }

    fn record(&mut self, status: Status, detail: &Reason, log: String, took: Duration) {
        let device = self.device.clone();
        let duration_ms = took.as_millis() as u64;
        self.attempts.push(Attempt { device, status, detail: detail.clone(), log, duration_ms });
    }

    fn with_attempts(self, outcome: Outcome) -> Outcome {
        Outcome { attempts: self.attempts, ..outcome }
    }
}

impl Policy<'_> {
    fn needs_confirming(self, Evidence { outcome, kind }: &Evidence) -> bool {
        match self {
            Self::Tuning => !matches!(kind, EvidenceKind::Completed | EvidenceKind::PlainRefusal),
            Self::Simulation => false,
            Self::Test(expected) => {
                outcome.status != Status::NotRun && !expected.is_met_by(outcome)
            }
        }
    }

    fn combine(self, first: Evidence, second: Evidence) -> Outcome {
        match self {
            // That is what a data race looks like, and such a configuration must never win.
            Self::Tuning
                if first.kind == EvidenceKind::WrongInSoundWorker
                    && second.kind == EvidenceKind::Completed =>
            {
                let detail = first.outcome.detail.with(CircumstanceKind::WrongOnce, "");
                Outcome { status: Status::Flake, detail, ..first.outcome }
            }
            Self::Tuning | Self::Simulation => second.outcome,
            Self::Test(_) if second.outcome.status == Status::NotRun => second.outcome,
            Self::Test(expected) => expected.reconcile(first.outcome, second.outcome),
        }
    }
}

impl Completed {
    pub fn new(outcome: Outcome, log: String) -> Self {
        Self { outcome, log, was_killed: false }
    }

    /// The completion of a test that was not started.
    pub fn without_running(status: Status, reason: impl Into<Reason>) -> Self {
        Self::new(Outcome::new(status, reason), String::new())
    }

    fn into_evidence(self) -> (Evidence, String) {
        let kind =
            if self.was_killed { EvidenceKind::KilledFromOutside } else { EvidenceKind::Completed };
        (Evidence { outcome: self.outcome, kind }, self.log)
    }
}

impl Fault {
    fn into_evidence(self) -> (Evidence, String) {
        let Failure { status, cause, detail, log } = self.failure;
        let kind = match (cause, status, self.worker_is_sound) {
            (Cause::Killed, ..) => EvidenceKind::KilledFromOutside,
            (Cause::Refused, _, true) => EvidenceKind::PlainRefusal,
            (Cause::Ran, Status::Fail, true) => EvidenceKind::WrongInSoundWorker,
            _ => EvidenceKind::OtherFault,
        };
        let reply = self.culprit.map_or(Reply::Nothing, Reply::Culprit);
        (Evidence { outcome: Outcome::new(status, detail).with(reply), kind }, log)
    }
}

impl Interruption {
    /// A fault after which there was no process left to probe.
    pub fn fatal(failure: Failure) -> Self {
        Self::Fault(Fault { failure, culprit: None, worker_is_sound: false }.into())
    }
}
