//! One device: its workers and its health.

mod attempt;
mod blame;
mod materials;
mod perform;
mod pool;
mod program;
mod test;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use farm_workload::launch::Deadlines;
use farm_workload::model::{self, ClassId, DeviceId, DeviceKind, DeviceState};
use tokio::sync::Notify;

pub use self::attempt::Context;
pub use self::pool::Pool;
use crate::drivers::Driver;
use crate::installed::Place;
use crate::machine::Machine;
use crate::mutex::locked;
use crate::process::Process;
use crate::protocol::request::{Open, Probe, ProbeCompiler};
use crate::protocol::{Cause, Failure, Listed};
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle};

const PROBE_RUN_MS: u64 = 5000;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);
/// Leases beyond one for each compiler, so that the device never waits for the network.
const GPU_QUEUE: u32 = 4;

pub struct Device {
    pub id: DeviceId,
    pub class: ClassId,
    pub listed: Listed,
    pub place: Place,
    pub driver: Arc<Driver>,
    machine: Arc<Machine>,
    /// Workers that run kernels. On a CPU they also compile their own; see `attempt`.
    runners: Pool,
    compilers: Arc<Pool>,
    /// Held while a kernel is on the card: alone to time it, shared to test it. A CPU has the machine's gate in its place.
    card: Option<Arc<tokio::sync::RwLock<()>>>,
    health: Mutex<Health>,
    /// Signalled when a worker finds that the driver no longer matches its listing.
    stale: Arc<Notify>,
}

struct Health {
    /// Why it is quarantined.
    trouble: Option<String>,
    next_probe: Instant,
    retry: Duration,
    /// Workers that SIGKILL did not end.
    stuck: Vec<Process>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Runner,
    Compiler,
}

impl Device {
    pub fn new(
        machine: &Arc<Machine>,
        driver: &Arc<Driver>,
        listed: Listed,
        place: Place,
        stale: &Arc<Notify>,
    ) -> Self {
        let id = format!("{}/{}/{}", machine.config.host_name(), driver.name, listed.tag);
        let class = listed.info.class();
        let hardware = listed.hardware.clone().unwrap_or(id.clone());
        let health = Health {
            trouble: None,
            next_probe: Instant::now(),
            retry: FIRST_RETRY,
            stuck: Vec::new(),
        };
        Self {
            id: (&id).into(),
            card: (listed.info.kind != DeviceKind::Cpu).then(|| machine.card(hardware)),
            compilers: machine.compilers(&class),
            runners: Pool::default(),
            driver: driver.clone(),
            machine: machine.clone(),
            health: Mutex::new(health),
            stale: stale.clone(),
            class,
            listed,
            place,
        }
    }

    pub fn describe(&self) -> model::Device {
        let trouble = self.trouble();
        model::Device {
            id: self.id.clone(),
            class: self.class.clone(),
            state: if trouble.is_some() { DeviceState::Quarantined } else { DeviceState::Ready },
            reason: trouble.unwrap_or_default(),
            info: self.listed.info.clone(),
            slots: self.machine.compile_workers + if self.card.is_some() { GPU_QUEUE } else { 1 },
            suites: self.machine.suites.usable_at(&self.place),
            ..model::Device::default()
        }
    }

    fn trouble(&self) -> Option<String> {
        locked(&self.health).trouble.clone()
    }

    fn quarantine(&self, failure: &Failure) {
        if failure.cause == Cause::Changed {
            self.stale.notify_one();
        }
        let reason = explain(failure);
        let mut health = locked(&self.health);
        if health.trouble.as_ref() != Some(&reason) {
            tracing::warn!(device = %self.id, "quarantined: {reason}");
            self.machine.changed.notify_one();
        }
        // The pause grows until a trial succeeds, not just a probe, so that a device that passes
        // its probe and fails all real work does not flap for ever.
        if health.trouble.replace(reason).is_none() || health.next_probe <= Instant::now() {
            health.next_probe = Instant::now() + health.retry;
            health.retry = LONGEST_RETRY.min(health.retry * 2);
        }
        self.runners.clear();
        self.compilers.clear();
    }

    /// The trial that just ended shows that the device works, as well as a probe would.
    fn note_success(&self) {
        let mut health = locked(&self.health);
        if health.trouble.is_none() {
            health.retry = FIRST_RETRY;
            health.next_probe = Instant::now() + self.machine.config.probe_interval;
        }
    }

    /// Regular upkeep: retires idle workers, and probes if that is due.
    pub async fn tend(&self) {
        self.runners.retire_idle();
        self.compilers.retire_idle();
        if locked(&self.health).next_probe <= Instant::now() {
            self.probe().await;
        }
    }

    /// Probes in a fresh worker, and quarantines or returns the device by the result.
    pub async fn probe(&self) {
        let _card = self.lock_card().await;
        match self.start_worker(Role::Runner, true).await {
            Ok(worker) => {
                self.runners.clear();
                self.runners.put(worker);
                let mut health = locked(&self.health);
                health.next_probe = Instant::now() + self.machine.config.probe_interval;
                if health.trouble.take().is_some() {
                    tracing::info!(device = %self.id, "passed its probe, and is back in service");
                    self.machine.changed.notify_one();
                }
            }
            Err(failure) => self.quarantine(&failure),
        }
    }

    async fn lock_card(&self) -> Option<tokio::sync::RwLockWriteGuard<'_, ()>> {
        Some(self.card.as_ref()?.write().await)
    }

    fn probe_supervision(&self, role: Role) -> Supervision {
        let compile_ms = self.machine.config.driver_timeout.as_millis() as u64;
        let cpu = if role == Role::Runner && self.card.is_some() {
            CpuUse::NeverPaused
        } else {
            CpuUse::Pausable
        };
        Supervision {
            deadlines: Deadlines { compile_ms, run_ms: PROBE_RUN_MS },
            data_bytes: 0,
            cpu,
        }
    }

    /// A new worker with the device open. Its failure is the device's, so one that was merely
    /// killed from outside gets more tries.
    async fn start_worker(&self, role: Role, probed: bool) -> Result<WorkerHandle, Failure> {
        let _turn = match role {
            Role::Compiler => self.machine.opening_compilers.acquire().await.ok(),
            Role::Runner => None,
        };
        let mut tries = 0;
        loop {
            self.check_for_stuck_workers()?;
            let mut worker = WorkerHandle::spawn(&self.machine, Some(&self.driver))?;
            let mut ready =
                worker.call(Open(self.listed.clone()), self.probe_supervision(role)).await;
            if ready.is_ok() && probed {
                ready = role.probe(&mut worker, self.probe_supervision(role)).await;
            }
            let Err(failure) = ready else {
                drop(worker.process.take_log());
                return Ok(worker);
            };
            self.dispose(worker).await;
            tries += 1;
            if failure.cause != Cause::Killed || tries == 4 {
                return Err(Failure {
                    detail: format!("the probe failed: {}", failure.detail),
                    ..failure
                });
            }
        }
    }

    async fn dispose(&self, worker: WorkerHandle) {
        self.dispose_process(worker.process).await;
    }

    async fn dispose_process(&self, mut process: Process) {
        if process.kill().await.is_none() {
            locked(&self.health).stuck.push(process);
            self.check_for_stuck_workers().unwrap_or_else(|failure| self.quarantine(&failure));
        }
    }

    fn check_for_stuck_workers(&self) -> Result<(), Failure> {
        let mut health = locked(&self.health);
        health.stuck.retain_mut(|process| !process.has_ended());
        health.stuck.first().map_or(Ok(()), |process| {
            let worker = format!("worker {} cannot be killed", process.pid.as_raw_nonzero());
            Err(Failure::of_host(
                &worker,
                "it is stuck in the driver, and the host may need a reboot",
            ))
        })
    }
}

impl Role {
    async fn probe(
        self,
        worker: &mut WorkerHandle,
        supervision: Supervision,
    ) -> Result<(), Failure> {
        match self {
            Self::Runner => worker.call(Probe, supervision).await,
            Self::Compiler => worker.call(ProbeCompiler, supervision).await,
        }
    }
}

/// A failure's detail, followed by the end of what the driver printed.
pub fn explain(failure: &Failure) -> String {
    let lines: Vec<_> = failure.log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(6)..].iter().map(|line| format!("\n{line:.200}"));
    failure.detail.clone() + &last.collect::<String>()
}
