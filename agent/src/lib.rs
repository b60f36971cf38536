//! The agent: finds a host's devices and supervises the workers that use them. Its own process
//! never loads an OpenCL driver.

mod allotment;
mod cache;
mod config;
mod device;
mod drivers;
mod installed;
mod inventory;
mod link;
mod local;
mod machine;
mod process;
mod protocol;
mod remote;
pub mod worker;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use farm_proto::Connection;
use farm_workload::model::HostName;
use tokio_util::sync::CancellationToken;

pub use crate::allotment::Allotment;
use crate::cache::BlobSource;
pub use crate::config::Config;
pub use crate::drivers::vendors_path;
use crate::inventory::Inventory;
use crate::link::Link;
pub use crate::local::{DriverReport, Local};
use crate::machine::Machine;
pub use crate::process::{confinement_gaps, has_landlock};

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("cannot use {path}: {source}")]
    DataDir { path: PathBuf, source: std::io::Error },
    #[error("another agent is using {0}; give this one its own --name and --data-dir")]
    InUse(PathBuf),
    #[error("`{0}` cannot be an agent's name: use letters, digits, `-`, `_` and `.`")]
    Name(String),
    #[error("the coordinator refused this agent: {0}")]
    Refused(String),
}

/// Serves the coordinator behind `channel` with this host's devices. Once `leaving` is set, it
/// finishes the work in hand and returns.
pub async fn run(
    config: Config,
    data_dir: &Path,
    channel: Connection,
    leaving: CancellationToken,
    on_ready: impl FnOnce(),
) -> Result<(), AgentError> {
    if !HostName::from(&config.host_name()).is_well_formed() {
        return Err(AgentError::Name(config.host_name()));
    }
    let machine = Machine::open(config, data_dir, BlobSource::Coordinator(channel.clone()))?;
    let survey = leaving.run_until_cancelled(Inventory::survey(machine.clone()));
    let Some(inventory) = survey.await else { return Ok(()) };
    on_ready();
    let host = inventory.host();
    for device in &host.devices {
        tracing::info!(device = %device.id, name = device.info.name, state = %device.state, "found");
    }
    if !host.advice.is_empty() {
        tracing::warn!("{}", host.advice);
    }
    tokio::select! {
        ended = Link::new(channel, machine, inventory.clone(), leaving).run() => ended,
        () = inventory.clone().maintain() => Ok(()),
    }
}

/// Every critical section here leaves its state whole, so a poisoned lock is still good.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
