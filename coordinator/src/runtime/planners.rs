//! A thread for each running job's planner. The operating system shares the processors among them,
//! so a job that plans slowly holds up only itself.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};
use std::{io, thread};

use farm_model::Job;

use super::Feedback;
use crate::engine::Event;
use crate::planner::{Planner, Request};
use crate::scheduler::{PlannerId, PlannerSource};
use crate::store::{Store, StoreError};

/// A trial that is ready waits at most this long, and one more search, for others to go with it.
const STEP: Duration = Duration::from_millis(2);
/// Enough for requests to get ahead of many busy planners, and little enough for a planner to keep
/// up with the compilers on its host.
const NICENESS: i32 = 5;

/// For work whose cost a user's input decides. It yields to the threads that serve requests.
pub fn spawn_planning_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name("farm-planner".into()).spawn(|| {
        // On Linux this is the thread's own. Where it is refused, the work is only less polite.
        rustix::process::nice(NICENESS).ok();
        work();
    });
    thread.map(drop)
}

pub(super) struct Planners {
    running: HashMap<PlannerId, Sender<Vec<Request>>>,
    store: Arc<Store>,
    feedback: Feedback,
}

impl Planners {
    pub fn new(store: Arc<Store>, feedback: Feedback) -> Self {
        Self { running: HashMap::new(), store, feedback }
    }

    /// Returns the event that says so, if it cannot.
    pub fn start(&mut self, id: PlannerId, source: PlannerSource) -> Option<Event> {
        let (sender, requests) = mpsc::channel();
        self.running.insert(id, sender);
        let store = self.store.clone();
        let feedback = self.feedback.clone();
        let spawned = spawn_planning_thread(move || {
            let ended = catch_unwind(AssertUnwindSafe(|| {
                let planner = match source {
                    PlannerSource::Given(planner) => *planner,
                    PlannerSource::Stored(job) => restore(&store, &job)?,
                };
                serve(id, planner, &requests, &feedback);
                Ok::<_, StoreError>(())
            }));
            let reason = match ended {
                Ok(Ok(())) => return,
                Ok(Err(error)) => format!("it cannot be resumed: {error}"),
                Err(_) => "its planner failed, which is a bug; see the coordinator's log".into(),
            };
            feedback.send(Event::PlannerFailed(id, reason));
        });
        let error = spawned.err()?;
        Some(Event::PlannerFailed(id, format!("the coordinator cannot start a thread: {error}")))
    }

    pub fn ask(&self, id: PlannerId, requests: Vec<Request>) {
        self.running.get(&id).inspect(|planner| drop(planner.send(requests)));
    }

    /// Its thread ends after the step that it is in.
    pub fn stop(&mut self, id: PlannerId) {
        self.running.remove(&id);
    }
}

fn restore(store: &Store, job: &Job) -> Result<Planner, StoreError> {
    let definition = store.definition(job.number)?;
    let priors = store.priors(job.number)?;
    let results = store.results(job.number, 0);
    let unfinished = store.unfinished(job.number)?;
    Planner::restore(job, &definition, &priors, results, unfinished)
}

fn serve(id: PlannerId, mut planner: Planner, inbox: &Receiver<Vec<Request>>, engine: &Feedback) {
    loop {
        let first =
            if planner.has_work() { inbox.try_recv() } else { inbox.recv().map_err(Into::into) };
        if matches!(first, Err(TryRecvError::Disconnected)) {
            return;
        }
        let requests: Vec<_> = first.into_iter().chain(inbox.try_iter()).flatten().collect();
        let mut drawing_since = None;
        let should_pause = || drawing_since.get_or_insert_with(Instant::now).elapsed() >= STEP;
        if let Some(update) = planner.step(requests, should_pause)
            && !engine.send(Event::PlannerUpdated(id, update))
        {
            return;
        }
    }
}
