//! Whose fault it was. A fault is the trial's only if it repeats in a fresh worker in which a
//! known-good probe has just passed. If that probe fails, it is the device's.

use std::time::Instant;

use farm_workload::model::{Attempt, Disposition, Outcome, Reply, Status};
use farm_workload::work::{Order, Work};

use super::Device;
use super::attempt::{Context, Step};
use crate::protocol::{Cause, Failure};

/// Only kills from outside can take a trial beyond two attempts on one device.
pub(super) const MAX_ATTEMPTS: usize = 5;

/// Why an attempt did not pass.
pub(super) enum Stop {
    Fault(Fault),
    /// The device, or its host, is at fault.
    Sick(Failure),
    /// The lease was released, or another trial has found the device sick.
    Withdrawn,
}

pub(super) struct Fault {
    pub failure: Failure,
    /// The launch that it happened in, where a trial has several.
    pub culprit: Option<u32>,
    /// Whether its worker still passed the probe afterwards.
    pub worker_is_sound: bool,
}

/// A step's end: what the coordinator should do with the trial, and what happened.
pub type Verdict = (Disposition, Outcome);

impl Device {
    pub async fn run(&self, work: &Work, context: &Context) -> Verdict {
        match &work.order {
            Order::ListTests(suite) => return self.list_tests(suite).await,
            Order::Test { subject, expected } => {
                return self.run_test(subject, expected, work.deadlines, context).await;
            }
            _ => {}
        }
        match self.gather_materials(work, context).await {
            Ok(materials) => self.judge(&Step::Order(&work.order, &materials), work, context).await,
            Err(verdict) => verdict,
        }
    }

    pub(super) async fn judge(&self, step: &Step<'_>, work: &Work, context: &Context) -> Verdict {
        let mut attempts: Vec<Attempt> = Vec::new();
        let mut unexplained: Option<Fault> = None;
        let mut suspicions = 0;
        let (disposition, outcome) = loop {
            let (began, mut log) = (Instant::now(), String::new());
            let ended =
                self.attempt(step, work.deadlines, context, !attempts.is_empty(), &mut log).await;
            let mut keep = |status, detail: &str, more: &str| {
                let duration_ms = began.elapsed().as_millis() as u64;
                let (device, detail, log) =
                    (self.id.clone(), detail.to_owned(), log.clone() + more);
                attempts.push(Attempt { device, status, detail, log, duration_ms });
            };
            match ended {
                Ok(outcome) => {
                    keep(outcome.status, &outcome.detail, "");
                    self.note_success();
                    break (Disposition::Done, unexplained.map_or(outcome, flake));
                }
                Err(Stop::Fault(fault)) => {
                    let Failure { status, cause, ref detail, ref log } = fault.failure;
                    keep(status, detail, log);
                    suspicions += u32::from(cause != Cause::Killed);
                    // Nothing ran that could have harmed the worker, and it is shown to be sound.
                    let is_plain_refusal = cause == Cause::Refused && fault.worker_is_sound;
                    if is_plain_refusal || suspicions == 2 || attempts.len() == MAX_ATTEMPTS {
                        break (
                            Disposition::Done,
                            Outcome::new(status, detail)
                                .with(fault.culprit.map_or(Reply::Nothing, Reply::Culprit)),
                        );
                    }
                    if (status, cause) == (Status::Fail, Cause::Ran) && fault.worker_is_sound {
                        unexplained = Some(fault);
                    }
                }
                Err(Stop::Sick(failure)) => {
                    keep(Status::NotRun, &failure.detail, &failure.log);
                    self.quarantine(&failure);
                    break (Disposition::Returned, Outcome::default());
                }
                Err(Stop::Withdrawn) => break (Disposition::Returned, Outcome::default()),
            }
        };
        (disposition, Outcome { attempts, ..outcome })
    }
}

/// A wrong answer in a sound worker and then a right one is what a data race looks like. Such a
/// configuration must never win.
fn flake(first: Fault) -> Outcome {
    let detail = format!("wrong once and right once: {}", first.failure.detail);
    Outcome::new(Status::Flake, detail).with(first.culprit.map_or(Reply::Nothing, Reply::Culprit))
}
