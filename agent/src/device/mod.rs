//! One device, as trials use it: its identity, its health, its workers, and turns on it.

mod access;
mod health;
mod measured;
mod pool;
mod workers;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use farm_model::{ClassId, DeviceId, DeviceKind, DeviceState, Digest};
use tokio::sync::Notify;

use self::access::Access;
use self::health::Health;
use self::measured::Measured;
pub use self::pool::CompilerPools;
use self::pool::Pools;
pub use self::workers::Role;
use self::workers::Workers;
use crate::drivers::Driver;
use crate::installed::Place;
use crate::linux;
use crate::machine::Machine;
use crate::protocol::Listed;

/// Leases beyond one for each compiler, so that the device never waits for the network.
const GPU_QUEUE: u32 = 4;

pub struct Device {
    pub id: DeviceId,
    pub class: ClassId,
    pub listed: Listed,
    pub place: Place,
    pub driver: Arc<Driver>,
    pub machine: Arc<Machine>,
    pub health: Arc<Health>,
    pub workers: Workers,
    pub access: Access,
    pub measured: Measured,
}

impl Device {
    /// `stale` is signalled when a worker finds that the driver no longer matches its listing.
    pub fn new(
        machine: &Arc<Machine>,
        compilers: &CompilerPools,
        driver: &Arc<Driver>,
        listed: Listed,
        place: Place,
        stale: &Arc<Notify>,
    ) -> Self {
        let name = format!("{}/{}/{}", machine.config.host_name(), driver.name, listed.tag);
        let id = DeviceId::from(&name);
        let class = listed.info.class();
        let hardware = listed.hardware.clone().unwrap_or(name);
        let card = (listed.info.kind != DeviceKind::Cpu).then(|| machine.card(hardware));
        let pools = Pools { runners: Arc::default(), compilers: compilers.of_class(&class) };
        let health = Health::new(id.clone(), machine.clone(), pools.clone(), stale.clone());
        let health = Arc::new(health);
        let workers =
            Workers::new(machine.clone(), driver.clone(), listed.clone(), health.clone(), pools);
        Self {
            workers,
            access: Access::new(machine, card),
            driver: driver.clone(),
            machine: machine.clone(),
            health,
            measured: Measured::default(),
            id,
            class,
            listed,
            place,
        }
    }

    pub fn is_cpu(&self) -> bool {
        self.listed.info.kind == DeviceKind::Cpu
    }

    pub fn describe(&self) -> farm_model::Device {
        let reason = self.health.quarantine_reason();
        farm_model::Device {
            id: self.id.clone(),
            class: self.class.clone(),
            state: if reason.is_some() { DeviceState::Quarantined } else { DeviceState::Ready },
            reason: reason.unwrap_or_default(),
            info: self.listed.info.clone(),
            slots: self.machine.compile_workers
                + if self.is_cpu() { 1 } else { GPU_QUEUE }
                + self.machine.lease_prefetch.load(Ordering::Relaxed),
            suites: self.machine.suites.usable_at(&self.place),
            sanitizer: self.machine.config.oclgrind.is_file(),
            hardware: self.hardware(),
            upload: self.driver.upload.clone(),
            ..farm_model::Device::default()
        }
    }

    /// A digest that is the same for all agents that share this device. Agents on one machine that
    /// are bound to other cores, or shown other cards, share nothing.
    fn hardware(&self) -> Digest {
        let part = match self.is_cpu() {
            true => linux::host::allowed_cores().map(|cores| format!("{cores:?}")),
            false => self.listed.hardware.clone(),
        };
        let is_in_slurm_job = self.is_cpu() && self.machine.config.allocation.is_some();
        linux::host::boot_id()
            .zip(part)
            .filter(|_| !is_in_slurm_job)
            .map(|both| Digest::of_json(&both)[..16].into())
            .unwrap_or_default()
    }

    /// Retires idle workers, and probes if that is due.
    pub async fn maintain(&self) {
        self.workers.retire_idle();
        if self.health.is_probe_due() {
            self.probe().await;
        }
    }

    /// Probes in a fresh worker, and quarantines or returns the device by the result.
    pub async fn probe(&self) {
        let _turn = self.access.to_probe().await;
        match self.workers.replace_runners().await {
            Ok(()) => self.health.record_passed_probe(),
            Err(failure) => self.health.quarantine(&failure),
        }
    }
}
