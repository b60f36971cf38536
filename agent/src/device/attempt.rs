//! One attempt at a trial: compile wide, measure alone.
//!
//! For a GPU, compile workers hand binaries to the one runner. On a CPU each runner compiles its
//! own kernel, because PoCL does half of that work at the first launch, and so would do it again
//! for a binary; there the machine's gate keeps the measuring alone.

use std::path::Path;

use farm_workload::launch::{Data, Deadlines, Launch};
use farm_workload::model::{Libraries, Outcome, Status};
use farm_workload::work::Order;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::blame::{Fault, Stop};
use super::materials::Materials;
use super::{Device, Role};
use crate::protocol::request::{Compile, Probe, Unload};
use crate::protocol::{Cause, Code, Failure};
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle};

/// What a trial knows of its lease.
pub struct Context {
    pub released: CancellationToken,
    /// Called when the trial gets its turn on the device.
    pub on_start: Box<dyn Fn() + Send + Sync>,
    pub libraries: Libraries,
}

pub(super) enum Step<'a> {
    Order(&'a Order, &'a Materials),
    Fixture(&'a Data, &'a Path),
}

impl Step<'_> {
    fn data_bytes(&self) -> u64 {
        let bytes = match self {
            Self::Fixture(data, _) => Some(data.bytes()),
            Self::Order(Order::CheckInLibrary { problems, .. }, _) => {
                problems.iter().map(Data::bytes).max()
            }
            Self::Order(order, _) => {
                order.launches().iter().map(|launch| launch.data.bytes()).max()
            }
        };
        bytes.unwrap_or(0) as u64
    }
}

impl Device {
    /// With `fresh`, every worker involved is new and has just passed the probe.
    pub(super) async fn attempt(
        &self,
        step: &Step<'_>,
        deadlines: Deadlines,
        context: &Context,
        fresh: bool,
        log: &mut String,
    ) -> Result<Outcome, Stop> {
        let cpu = if self.card.is_some() { CpuUse::NeverPaused } else { CpuUse::Pausable };
        let supervision = Supervision { deadlines, data_bytes: step.data_bytes(), cpu };
        let mut codes = Vec::new();
        if let Step::Order(order, materials) = step {
            let code = |(launch, source): (&Launch, &std::sync::Arc<crate::cache::Entry>)| {
                Code::Source { file: source.path.clone(), program: launch.call.program.clone() }
            };
            codes.extend(order.launches().iter().zip(&materials.sources).map(code));
        }
        if self.card.is_some() {
            let compile = |(index, code)| self.compile(index, code, supervision, context, fresh);
            codes = join_all((0..).zip(codes).map(compile))
                .await
                .into_iter()
                .collect::<Result<_, _>>()?;
        }

        let turn = async { (self.lock_card().await, self.cpu_slots(supervision).await) };
        let _turn = context.released.run_until_cancelled(turn).await.ok_or(Stop::Withdrawn)?;
        let mut worker = self.worker(Role::Runner, fresh).await?;
        (context.on_start)();
        let mut done = self.perform(&mut worker, step, codes, supervision).await;
        if done.is_ok() {
            // A kernel can give the right answer and still wreck its process. Finding that out
            // now puts the suspicion on it, and not on whichever trial comes next.
            let probed = worker
                .call(Probe, self.probe_supervision(Role::Runner).with_data(supervision))
                .await;
            done = done.and_then(|outcome| probed.map(|_| outcome).map_err(after_the_kernel));
        }
        match done {
            // A library keeps overrides and programs for as long as its process lives.
            Ok(outcome) if matches!(step, Step::Order(Order::CheckInLibrary { .. }, _)) => {
                self.dispose(worker).await;
                Ok(outcome)
            }
            Ok(outcome) => {
                *log = self.put_away(worker, Role::Runner, supervision).await;
                if matches!(step, Step::Order(Order::ReadLibrary(_), _)) {
                    // It is the library's complaint about the build that the capture refused.
                    log.clear();
                }
                Ok(outcome)
            }
            Err(failure) => {
                let culprit = worker.candidate;
                Err(self.examine(worker, Role::Runner, failure, culprit, supervision).await)
            }
        }
    }

    /// A CPU runner takes a compile slot, or several if its data is so large that as many copies
    /// as there are slots would not fit in memory.
    async fn cpu_slots(
        &self,
        supervision: Supervision,
    ) -> Option<tokio::sync::SemaphorePermit<'_>> {
        let machine = self.card.is_none().then_some(&self.machine)?;
        let slots = u64::from(machine.compile_workers);
        let needed =
            (8 * supervision.data_bytes * slots).div_ceil(machine.memory_bytes).clamp(1, slots);
        machine.compile_slots.acquire_many(needed as u32).await.ok()
    }

    pub(super) async fn worker(&self, role: Role, fresh: bool) -> Result<WorkerHandle, Stop> {
        if self.trouble().is_some() {
            return Err(Stop::Withdrawn);
        }
        // Taken even when a fresh one is wanted, which replaces it: the pool must not grow.
        match self.pool(role).take().filter(|_| !fresh) {
            Some(mut worker) => {
                worker.candidate = None;
                Ok(worker)
            }
            None => {
                self.start_worker(role, fresh || role == Role::Runner).await.map_err(Stop::Sick)
            }
        }
    }

    fn pool(&self, role: Role) -> &super::Pool {
        if role == Role::Runner { &self.runners } else { &self.compilers }
    }

    /// Has the worker release what it loaded, keeps it warm, and returns what it printed. A crash
    /// in that teardown costs the worker, not the result.
    async fn put_away(
        &self,
        mut worker: WorkerHandle,
        role: Role,
        supervision: Supervision,
    ) -> String {
        match worker.call(Unload, supervision).await {
            Ok(_) => {
                let log = worker.process.take_log();
                self.pool(role).put(worker);
                log
            }
            Err(failure) => {
                self.dispose(worker).await;
                format!("{}\n{}\n", failure.log, failure.detail)
            }
        }
    }

    /// Decides what becomes of a worker after a failure, and what that says about the failure.
    pub(super) async fn examine(
        &self,
        mut worker: WorkerHandle,
        role: Role,
        failure: Failure,
        culprit: Option<u32>,
        supervision: Supervision,
    ) -> Stop {
        let supervision = self.probe_supervision(role).with_data(supervision);
        let mut checks = vec![role];
        if role == Role::Runner && failure.status == Status::BuildError {
            checks.push(Role::Compiler);
        }
        let mut worker_is_sound = matches!(failure.cause, Cause::Refused | Cause::Ran);
        for check in checks {
            worker_is_sound =
                worker_is_sound && check.probe(&mut worker, supervision).await.is_ok();
        }
        if worker_is_sound && failure.cause == Cause::Refused {
            self.put_away(worker, role, supervision).await;
        } else {
            self.dispose(worker).await;
        }
        match failure.cause {
            Cause::Host | Cause::Changed => Stop::Sick(failure),
            _ => Stop::Fault(Fault { failure, culprit, worker_is_sound }),
        }
    }

    async fn compile(
        &self,
        index: u32,
        code: Code,
        supervision: Supervision,
        context: &Context,
        fresh: bool,
    ) -> Result<Code, Stop> {
        let slot = context.released.run_until_cancelled(self.machine.compile_slots.acquire());
        let _slot = slot.await.ok_or(Stop::Withdrawn)?;
        let mut worker = self.worker(Role::Compiler, fresh).await?;
        let Code::Source { file, program } = &code else { return Ok(code) };
        let request = Compile(Code::Source { file: file.clone(), program: program.clone() });
        match worker.call(request, Supervision { cpu: CpuUse::Pausable, ..supervision }).await {
            Ok(binary) => {
                self.put_away(worker, Role::Compiler, supervision).await;
                // A driver need not give binaries. Then the runner builds from source.
                Ok(if binary.is_empty() { code } else { Code::Binary(binary) })
            }
            Err(failure) => {
                Err(self.examine(worker, Role::Compiler, failure, Some(index), supervision).await)
            }
        }
    }
}

impl Supervision {
    /// The worker still holds the trial's data, so its memory cap must still allow for that.
    fn with_data(self, trial: Self) -> Self {
        Self { data_bytes: trial.data_bytes, ..self }
    }
}

pub(super) fn after_the_kernel(failure: Failure) -> Failure {
    Failure {
        status: Status::Crash,
        cause: if failure.cause == Cause::Killed { Cause::Killed } else { Cause::Fatal },
        detail: format!(
            "the kernel corrupted its worker, where the probe then failed: {}",
            failure.detail
        ),
        log: failure.log,
    }
}
