//! The long-running commands: coordinator, agent and worker.

pub mod agent;
pub mod coordinator;
pub mod logging;
pub mod package;
mod systemd;

use std::path::Path;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Error, Exit};

/// SIGTERM and Ctrl-C, from the moment that this is made.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn new() -> Result<Self, Error> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

pub async fn stop_signal() -> Result<(), Error> {
    StopSignals::new()?.next().await;
    Ok(())
}

pub fn worker(replay: Option<&Path>) -> Result<Exit, Error> {
    match replay {
        None => farm_agent::worker::serve()?,
        Some(script) => farm_agent::worker::replay(script)?.map_err(Error::Lacking)?,
    }
    Ok(Exit::Done)
}
