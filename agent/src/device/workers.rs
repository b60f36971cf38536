//! A device's workers: starting them, keeping them warm, and getting rid of them.

use std::sync::{Arc, Mutex};

use farm_model::{CircumstanceKind, DeviceKind, Reason, ReasonKind, Status};
use farm_spec::launch::Deadlines;

use super::health::Health;
use super::pool::{Pool, Pools};
use crate::blame::{Fault, Interruption};
use crate::drivers::Driver;
use crate::machine::Machine;
use crate::mutex::locked;
use crate::process::Process;
use crate::protocol::request::{Open, Probe, ProbeCompiler, Unload};
use crate::protocol::{Cause, Failure, Listed};
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle, again_if_killed};

const PROBE_RUN_MS: u64 = 5000;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Runs kernels. On a CPU it also compiles its own.
    Runner,
    Compiler,
}

pub struct Workers {
    machine: Arc<Machine>,
    driver: Arc<Driver>,
    listed: Listed,
    health: Arc<Health>,
    pools: Pools,
    /// Processes that could not be killed. While there is one, no worker is started.
    stuck: Mutex<Vec<Process>>,
}

impl Workers {
    pub fn new(
        machine: Arc<Machine>,
        driver: Arc<Driver>,
        listed: Listed,
        health: Arc<Health>,
        pools: Pools,
    ) -> Self {
        Self { machine, driver, listed, health, pools, stuck: Mutex::default() }
    }

    /// A worker with the device open. With `fresh` it is new, and has just passed the probe.
    pub async fn take(&self, role: Role, fresh: bool) -> Result<WorkerHandle, Interruption> {
        if self.health.is_quarantined() {
            return Err(Interruption::Withdrawn);
        }
        // Taken even when a fresh one is wanted, which replaces it: the pool must not grow.
        match self.pool(role).take().filter(|_| !fresh) {
            Some(mut worker) => {
                worker.candidate = None;
                Ok(worker)
            }
            None => {
                let probed = fresh || role == Role::Runner;
                self.start(role, probed).await.map_err(Interruption::DeviceFault)
            }
        }
    }

    /// Keeps the worker warm for the next trial.
    pub fn put_back(&self, worker: WorkerHandle, role: Role) {
        self.pool(role).put(worker);
    }

    /// Has the worker release what it loaded, keeps it warm, and returns what it printed. A crash
    /// in that teardown costs the worker, not the result.
    pub async fn unload_and_put_back(
        &self,
        mut worker: WorkerHandle,
        role: Role,
        supervision: Supervision,
    ) -> String {
        match worker.call(Unload, supervision).await {
            Ok(()) => {
                let log = worker.process.take_log();
                self.put_back(worker, role);
                log
            }
            Err(failure) => {
                self.kill(worker.process).await;
                format!("{}\n{}\n", failure.log, failure.detail)
            }
        }
    }

    /// A kernel can give the right answer and still wreck its process. Finding that out at once
    /// puts the suspicion on it, and not on whichever trial comes next.
    pub async fn probe_after_kernel(
        &self,
        runner: &mut WorkerHandle,
        data_bytes: u64,
    ) -> Result<(), Failure> {
        let probed = runner.call(Probe, self.probe_supervision(Role::Runner, data_bytes)).await;
        probed.map_err(|failure| match failure.cause {
            Cause::Killed => failure,
            _ => Failure {
                status: Status::Crash,
                cause: Cause::Fatal,
                detail: Reason::new(ReasonKind::Corrupted, failure.detail.to_string()),
                ..failure
            },
        })
    }

    /// Probes a worker after a failure, keeps or kills it, and says what that shows.
    pub async fn examine(
        &self,
        mut worker: WorkerHandle,
        role: Role,
        failure: Failure,
        culprit: Option<u32>,
        data_bytes: u64,
    ) -> Interruption {
        let supervision = self.probe_supervision(role, data_bytes);
        // A runner's own probe is already built, so it says nothing about the compiler.
        let doubts_compiler = role == Role::Runner && failure.status == Status::BuildError;
        let excuses_nothing =
            |probed: Failure| failure.cause == Cause::Ran && probed.cause == Cause::Killed;
        let worker_is_sound = matches!(failure.cause, Cause::Refused | Cause::Ran)
            && probe(&mut worker, role, supervision).await.err().is_none_or(excuses_nothing)
            && (!doubts_compiler || worker.call(ProbeCompiler, supervision).await.is_ok());
        if worker_is_sound && failure.cause == Cause::Refused {
            self.unload_and_put_back(worker, role, supervision).await;
        } else {
            self.kill(worker.process).await;
        }
        match failure.cause {
            Cause::Host | Cause::Changed => Interruption::DeviceFault(failure),
            _ => Interruption::Fault(Fault { failure, culprit, worker_is_sound }.into()),
        }
    }

    /// Starts and probes a runner, even in a quarantine. If it passes, it replaces the idle ones.
    pub async fn replace_runners(&self) -> Result<(), Failure> {
        let runner = self.start(Role::Runner, true).await?;
        self.pools.runners.clear();
        self.pools.runners.put(runner);
        Ok(())
    }

    pub fn retire_idle(&self) {
        self.pools.runners.retire_idle();
        self.pools.compilers.retire_idle();
    }

    /// Quarantines the device if the process outlives that.
    pub async fn kill(&self, mut process: Process) {
        if process.kill().await.is_none() {
            locked(&self.stuck).push(process);
            self.check_none_is_stuck().unwrap_or_else(|failure| self.health.quarantine(&failure));
        }
    }

    fn pool(&self, role: Role) -> &Pool {
        match role {
            Role::Runner => &self.pools.runners,
            Role::Compiler => &self.pools.compilers,
        }
    }

    /// The memory cap must still allow for the data that the worker holds from its trial.
    fn probe_supervision(&self, role: Role, data_bytes: u64) -> Supervision {
        let compile_ms = self.machine.config.driver_timeout.as_millis() as u64;
        let drives_card = role == Role::Runner && self.listed.info.kind != DeviceKind::Cpu;
        let cpu = if drives_card { CpuUse::NeverPaused } else { CpuUse::Pausable };
        Supervision { deadlines: Deadlines { compile_ms, run_ms: PROBE_RUN_MS }, data_bytes, cpu }
    }

    async fn start(&self, role: Role, probed: bool) -> Result<WorkerHandle, Failure> {
        let _turn = match role {
            Role::Compiler => self.machine.opening_compilers.acquire().await.ok(),
            Role::Runner => None,
        };
        again_if_killed(|| self.start_once(role, probed)).await
    }

    async fn start_once(&self, role: Role, probed: bool) -> Result<WorkerHandle, Failure> {
        self.check_none_is_stuck()?;
        let supervision = self.probe_supervision(role, 0);
        let mut worker = WorkerHandle::spawn(&self.machine, Some(&self.driver))?;
        let mut ready = worker.call(Open(self.listed.clone()), supervision).await;
        if ready.is_ok() && probed {
            ready = probe(&mut worker, role, supervision).await;
        }
        if let Err(failure) = ready {
            self.kill(worker.process).await;
            return Err(failure.with(CircumstanceKind::ProbeFailed, ""));
        }
        drop(worker.process.take_log());
        Ok(worker)
    }

    fn check_none_is_stuck(&self) -> Result<(), Failure> {
        let mut stuck = locked(&self.stuck);
        stuck.retain_mut(|process| !process.has_ended());
        let Some(process) = stuck.first() else { return Ok(()) };
        let worker = format!("worker {} cannot be killed", process.group);
        Err(Failure::of_host(&worker, "it is stuck in the driver, and the host may need a reboot"))
    }
}

async fn probe(
    worker: &mut WorkerHandle,
    role: Role,
    supervision: Supervision,
) -> Result<(), Failure> {
    match role {
        Role::Runner => worker.call(Probe, supervision).await,
        Role::Compiler => worker.call(ProbeCompiler, supervision).await,
    }
}
