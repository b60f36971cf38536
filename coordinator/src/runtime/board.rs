//! The latest state of each running job, for whoever watches it.

use std::collections::HashMap;

use farm_model::{Job, JobId, JobState, Reason, ReasonKind};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::scheduler::DISK_IS_FULL;

/// `None` while the job's results are being read back after a pause or a restart.
type Latest = Option<Job>;

/// Only the newest state is kept, so a slow watcher holds up nobody and costs no memory.
#[derive(Default)]
pub struct Board {
    jobs: Mutex<HashMap<JobId, watch::Sender<Latest>>>,
    state_changes: watch::Sender<()>,
}

fn class_states(job: &Job) -> Vec<JobState> {
    job.classes.iter().map(|class| class.state).collect()
}

impl Board {
    pub fn mark_resuming(&self, id: &JobId) {
        self.jobs.lock().entry(id.clone()).or_default();
    }

    pub fn publish(&self, job: Job) {
        let mut jobs = self.jobs.lock();
        if job.state == JobState::Running {
            let states = class_states(&job);
            let before = jobs.entry(job.id.clone()).or_default().send_replace(Some(job));
            if before.is_some_and(|before| class_states(&before) == states) {
                return;
            }
        } else if let Some(watchers) = jobs.remove(&job.id) {
            watchers.send_replace(Some(job));
        }
        self.state_changes.send_replace(());
    }

    /// Shows the job as it last was, and what it waits for. `stored` stands in for one that is resuming.
    pub fn publish_wait_for_disk(&self, stored: Job) {
        let Some(live) = self.watch(&stored.id) else { return };
        let mut job = live.borrow().clone().unwrap_or(stored);
        for class in job.classes.iter_mut().filter(|class| !class.state.is_finished()) {
            class.note = Reason::new(ReasonKind::Waiting, DISK_IS_FULL);
        }
        self.publish(job);
    }

    /// Changes when any job starts or stops running, or one of its classes ends.
    pub fn state_changes(&self) -> watch::Receiver<()> {
        self.state_changes.subscribe()
    }

    pub fn watch(&self, id: &JobId) -> Option<watch::Receiver<Latest>> {
        self.jobs.lock().get(id).map(watch::Sender::subscribe)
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

    /// What `look` finds in the running jobs, apart from those that are resuming.
    pub fn find_all<T>(&self, look: impl Fn(&Job) -> Option<T>) -> Vec<T> {
        self.jobs.lock().values().filter_map(|latest| look(latest.borrow().as_ref()?)).collect()
    }

    pub fn running_jobs(&self) -> usize {
        self.jobs.lock().len()
    }
}
