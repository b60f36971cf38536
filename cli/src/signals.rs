//! The signals that ask a long-running command to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::Error;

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
