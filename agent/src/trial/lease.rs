//! What a trial is told by whoever started it, and what it tells them in the end.

use farm_model::{Disposition, JobId, Libraries, Outcome, Reason, Status};
use tokio_util::sync::CancellationToken;

use crate::blame::Interruption;

pub struct LeaseContext {
    pub job: JobId,
    pub released: CancellationToken,
    /// Called when the trial gets its turn on the device.
    pub on_start: Box<dyn Fn() + Send + Sync>,
    /// The host's libraries when the lease arrived.
    pub libraries: Libraries,
}

/// What the coordinator should do with the trial, and what happened.
pub struct Completion {
    pub disposition: Disposition,
    pub outcome: Outcome,
}

impl LeaseContext {
    pub async fn unless_released<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        self.released.run_until_cancelled(wait).await.ok_or(Interruption::Withdrawn)
    }
}

impl Completion {
    pub fn done(outcome: Outcome) -> Self {
        Self { disposition: Disposition::Done, outcome }
    }

    pub fn not_run(cause: impl Into<Reason>) -> Self {
        Self::done(Outcome::new(Status::NotRun, cause))
    }

    /// Another device is to run the trial.
    pub fn handed_back(outcome: Outcome) -> Self {
        Self { disposition: Disposition::Returned, outcome }
    }

    /// Every trial of the job would fail alike, so it is reported once.
    pub fn aborted(outcome: Outcome) -> Self {
        Self { disposition: Disposition::Aborted, outcome }
    }
}
