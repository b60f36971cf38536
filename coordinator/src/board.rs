//! The latest state of each running job, for whoever watches it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use farm_workload::model::{Job, JobId, JobState};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// Only the newest state is kept, so a slow watcher holds up nobody and costs no memory.
#[derive(Default)]
pub struct Board {
    jobs: Mutex<HashMap<JobId, watch::Sender<Job>>>,
    /// Set once anything needs devices.
    pub demand: CancellationToken,
}

impl Board {
    fn jobs(&self) -> MutexGuard<'_, HashMap<JobId, watch::Sender<Job>>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn publish(&self, job: Job) {
        let mut jobs = self.jobs();
        if job.state == JobState::Running {
            self.demand.cancel();
            jobs.entry(job.id.clone())
                .or_insert_with(|| watch::channel(job.clone()).0)
                .send_replace(job);
        } else if let Some(watchers) = jobs.remove(&job.id) {
            watchers.send_replace(job);
        }
    }

    pub fn watch(&self, id: &JobId) -> Option<watch::Receiver<Job>> {
        self.jobs().get(id).map(watch::Sender::subscribe)
    }

    /// The job's current progress if it is running, else the stored record.
    pub fn freshen(&self, stored: Job) -> Job {
        self.watch(&stored.id).map_or(stored, |live| live.borrow().clone())
    }

    pub fn len(&self) -> usize {
        self.jobs().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
