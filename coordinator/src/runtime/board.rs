//! The latest state of each running job, for whoever watches it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use farm_model::{Job, JobId, JobState};
use tokio::sync::watch;

/// `None` while the job's results are being read back after a pause or a restart.
type Latest = Option<Job>;

/// Only the newest state is kept, so a slow watcher holds up nobody and costs no memory.
#[derive(Default)]
pub struct Board {
    jobs: Mutex<HashMap<JobId, watch::Sender<Latest>>>,
}

impl Board {
    fn jobs(&self) -> MutexGuard<'_, HashMap<JobId, watch::Sender<Latest>>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn mark_resuming(&self, id: &JobId) {
        self.jobs().entry(id.clone()).or_default();
    }

    pub fn publish(&self, job: Job) {
        let mut jobs = self.jobs();
        if job.state == JobState::Running {
            jobs.entry(job.id.clone()).or_default().send_replace(Some(job));
        } else if let Some(watchers) = jobs.remove(&job.id) {
            watchers.send_replace(Some(job));
        }
    }

    pub fn watch(&self, id: &JobId) -> Option<watch::Receiver<Latest>> {
        self.jobs().get(id).map(watch::Sender::subscribe)
    }

    /// A running job's progress. It waits for one that is resuming.
    pub async fn current(&self, id: &JobId) -> Option<Job> {
        self.watch(id)?.wait_for(Option::is_some).await.ok()?.clone()
    }

    /// For a list, which waits for no job, and says which are resuming.
    pub fn current_now(&self, mut stored: Job) -> Job {
        let Some(live) = self.watch(&stored.id) else { return stored };
        let latest = live.borrow().clone();
        latest.unwrap_or_else(|| {
            let running = stored.classes.iter_mut().filter(|class| !class.state.is_finished());
            running.for_each(|class| class.note = "resuming".into());
            stored
        })
    }

    /// What `look` finds in each running job. `None` stands for a job that is resuming.
    pub fn look_at_all<T>(&self, look: impl Fn(&Job) -> T) -> Vec<(JobId, Option<T>)> {
        self.jobs()
            .iter()
            .map(|(id, latest)| (id.clone(), latest.borrow().as_ref().map(&look)))
            .collect()
    }

    pub fn running_jobs(&self) -> usize {
        self.jobs().len()
    }
}
