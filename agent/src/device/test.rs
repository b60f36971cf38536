//! A conformance test: run once, and again if that did not end as its baseline says.
//!
//! The second run is in a fresh worker that has just passed the probe, and has a card to itself.

use std::time::Instant;

use farm_workload::baseline::Expected;
use farm_workload::launch::Deadlines;
use farm_workload::model::{Attempt, Disposition, Outcome, Status};
use farm_workload::suite::TestCase;
use farm_workload::work::Subject;

use super::attempt::{Context, after_the_kernel};
use super::blame::{MAX_ATTEMPTS, Stop, Verdict};
use super::{Device, Role};
use crate::process::printable;
use crate::protocol::request::{Probe, RunTest};
use crate::protocol::{Cause, Failure};
use crate::worker_handle::{CpuUse, Supervision};

/// How one run of a test ended.
pub(super) struct Run {
    pub outcome: Outcome,
    pub log: String,
    /// It was killed from outside, so it says nothing about the test.
    pub was_killed: bool,
}

impl From<Failure> for Run {
    fn from(Failure { status, cause, detail, log }: Failure) -> Self {
        Self { outcome: Outcome::new(status, detail), log, was_killed: cause == Cause::Killed }
    }
}

impl Device {
    pub(super) async fn run_test(
        &self,
        subject: &Subject,
        expected: &Expected,
        deadlines: Deadlines,
        context: &Context,
    ) -> Verdict {
        let mut blobs = Vec::new();
        if let Subject::Case(case) = subject {
            for digest in case.blobs() {
                match self.blob(digest).await {
                    Ok(blob) => blobs.push(blob),
                    Err(verdict) => return verdict,
                }
            }
        }
        let (mut attempts, mut first) = (Vec::new(), None);
        let (disposition, outcome) = loop {
            let is_repeat = !attempts.is_empty();
            let Some(_turn) = context.released.run_until_cancelled(self.turn(is_repeat)).await
            else {
                break (Disposition::Returned, Outcome::default());
            };
            let began = Instant::now();
            (context.on_start)();
            let ended = match subject {
                Subject::Case(case) => self.run_case(case, deadlines, is_repeat).await,
                Subject::Installed { suite, test } => {
                    self.run_installed(suite, test, deadlines, is_repeat).await
                }
            };
            let mut keep = |Run { outcome, log, .. }: Run| {
                let (device, detail) = (self.id.clone(), outcome.detail.clone());
                let duration_ms = began.elapsed().as_millis() as u64;
                attempts.push(Attempt { device, status: outcome.status, detail, log, duration_ms });
                outcome
            };
            let run = match ended {
                Ok(run) => run,
                Err(Stop::Fault(fault)) => fault.failure.into(),
                Err(Stop::Sick(failure)) => {
                    self.quarantine(&failure);
                    keep(Failure { status: Status::NotRun, ..failure }.into());
                    break (Disposition::Returned, Outcome::default());
                }
                Err(Stop::Withdrawn) => break (Disposition::Returned, Outcome::default()),
            };
            let (was_killed, outcome) = (run.was_killed, keep(run));
            let may_repeat = attempts.len() < MAX_ATTEMPTS;
            if was_killed && may_repeat {
                continue;
            }
            match first.take() {
                _ if outcome.status == Status::NotRun => break (Disposition::Done, outcome),
                Some(first) => break (Disposition::Done, expected.reconcile(first, outcome)),
                None if may_repeat && !expected.is_met_by(&outcome) => first = Some(outcome),
                None => break (Disposition::Done, outcome),
            }
        };
        (disposition, Outcome { attempts, ..outcome })
    }

    /// Tests share a card with each other, but never with a measurement. They compile as they go,
    /// so each also takes one of the host's compile slots.
    async fn turn(&self, alone: bool) -> impl Sized {
        let card = match &self.card {
            Some(card) if !alone => (Some(card.read().await), None),
            _ => (None, self.lock_card().await),
        };
        (card, self.machine.compile_slots.acquire().await)
    }

    async fn run_case(
        &self,
        case: &TestCase,
        deadlines: Deadlines,
        fresh: bool,
    ) -> Result<Run, Stop> {
        if let Some(reason) = case.unmet(&self.listed.info) {
            return Ok(Failure::new(Status::Skip, Cause::Refused, reason).into());
        }
        let data_bytes = case.launch().map_or(0, |launch| launch.data.bytes() as u64);
        let supervision = Supervision { deadlines, data_bytes, cpu: CpuUse::Pausable };
        let mut worker = self.worker(Role::Runner, fresh).await?;
        drop(worker.process.take_log());
        let blobs = self.machine.cache.blobs.clone();
        let sample = match worker.call(RunTest { case: case.clone(), blobs }, supervision).await {
            Err(failure) if failure.status == Status::Skip => {
                self.runners.put(worker);
                return Ok(failure.into());
            }
            Err(failure) => {
                return Err(self.examine(worker, Role::Runner, failure, None, supervision).await);
            }
            Ok(sample) => sample,
        };
        let stdout = worker.process.stdout.take();
        let log = printable(&stdout) + &worker.process.take_log();
        // A test that wrecks its process must not leave the blame to the next one.
        let probe = Supervision { data_bytes, ..self.probe_supervision(Role::Runner) };
        if let Err(failure) = worker.call(Probe, probe).await {
            self.dispose(worker).await;
            return Ok(after_the_kernel(Failure { log: log + &failure.log, ..failure }).into());
        }
        self.runners.put(worker);
        self.note_success();
        let mut outcome = match case.check_stdout(&stdout) {
            Ok(()) => Outcome::new(Status::Pass, ""),
            Err(difference) => Outcome::new(Status::Fail, printable(difference.as_bytes())),
        };
        outcome.test_mut().sample = sample;
        Ok(Run { outcome, log, was_killed: false })
    }
}
