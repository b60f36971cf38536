//! What running jobs change in the store.

use farm_model::{DeviceId, Host, HostName, Job, JobDefinition, JobPriors, TrialResult};

/// The changes from one event are committed together or not at all.
#[derive(Clone, Debug)]
pub enum Change {
    Job(Job),
    Definition {
        job: u64,
        definition: Box<JobDefinition>,
        priors: JobPriors,
    },
    Result {
        job: u64,
        result: Box<TrialResult>,
    },
    /// The attempts so far of a trial that has no result yet.
    Attempts {
        job: u64,
        unfinished: Box<TrialResult>,
    },
    Host(Host),
    /// Its agent was last heard `silent_ms` ago.
    HostLeft {
        name: HostName,
        reason: &'static str,
        silent_ms: u64,
    },
    HostForgotten(HostName),
    Drained(DeviceId, bool),
}

impl Change {
    pub fn is_about_hosts(&self) -> bool {
        matches!(
            self,
            Self::Host(_) | Self::HostLeft { .. } | Self::HostForgotten(_) | Self::Drained(..)
        )
    }
}
