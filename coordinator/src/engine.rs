//! Runs the scheduler on its own thread, with a real clock, and carries out its actions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant, SystemTime};

use farm_proto::v1::coordinator_message::Kind;
use farm_proto::v1::{self as api, CoordinatorMessage};
use farm_workload::model::{DeviceId, JobState};
use farm_workload::wire::Wire;
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

use crate::board::Board;
use crate::committer::{self, Batch};
use crate::metrics::Metrics;
use crate::scheduler::{Action, Clock, Scheduler, SessionId};
use crate::store::Store;

const TICK: Duration = Duration::from_millis(25);
const EVENTS_PER_BATCH: usize = 16;

pub type Outbox = mpsc::Sender<Result<CoordinatorMessage, Status>>;
pub type Event = Box<dyn FnOnce(&mut Core) + Send>;

/// What events act on.
pub struct Core {
    pub scheduler: Scheduler,
    pub agents: HashMap<SessionId, Outbox>,
    /// Callers waiting for a device's probe to end.
    pub probes: HashMap<DeviceId, Vec<oneshot::Sender<()>>>,
    batch: Batch,
    disk_is_full: bool,
    store: Arc<Store>,
    board: Arc<Board>,
    started: Instant,
}

#[derive(Clone)]
pub struct Engine {
    events: mpsc::Sender<Event>,
    halt: watch::Receiver<Option<String>>,
}

impl Engine {
    pub fn start(
        scheduler: Scheduler,
        store: Arc<Store>,
        board: Arc<Board>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (events, inbox) = mpsc::channel::<Event>(4096);
        let (halted, halt) = watch::channel(None);
        let commits = committer::start(store.clone(), metrics, halted);
        let core = Core {
            scheduler,
            agents: HashMap::new(),
            probes: HashMap::new(),
            batch: Batch::default(),
            disk_is_full: false,
            started: Instant::now(),
            store,
            board,
        };
        std::thread::spawn(move || core.run(inbox, &commits));
        let ticks = events.downgrade();
        std::thread::spawn(move || {
            while ticks
                .upgrade()
                .is_some_and(|events| events.blocking_send(Box::new(Core::tick)).is_ok())
            {
                std::thread::sleep(TICK);
            }
        });
        Self { events, halt }
    }

    /// Queues an event, waiting only for room in the queue.
    pub async fn tell(&self, event: impl FnOnce(&mut Core) + Send + 'static) -> Result<(), Status> {
        self.events.send(Box::new(event)).await.map_err(|_| stopped())
    }

    /// Runs an event and returns its answer at once.
    pub async fn ask<T: Send + 'static>(
        &self,
        event: impl FnOnce(&mut Core) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        self.tell(move |core| drop(reply.send(event(core)))).await?;
        answer.await.map_err(|_| stopped())
    }

    /// Runs an event and returns once what it changed is on disk and published.
    pub async fn commit(
        &self,
        event: impl FnOnce(&mut Scheduler) + Send + 'static,
    ) -> Result<(), Status> {
        let (reply, done) = oneshot::channel();
        let queued = self.tell(move |core| {
            event(&mut core.scheduler);
            core.carry_out();
            core.batch.effects.push(Box::new(move || reply.send(()).unwrap_or_default()));
        });
        queued.await?;
        done.await.map_err(|_| stopped())
    }

    /// Resolves with the reason if the engine can no longer run.
    pub async fn halted(&self) -> String {
        let mut halt = self.halt.clone();
        let reason = halt.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| "the scheduler failed".into())
    }
}

/// Milliseconds since 1970.
pub fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn stopped() -> Status {
    Status::unavailable("the coordinator is stopping")
}

fn message(kind: Kind) -> Result<CoordinatorMessage, Status> {
    Ok(CoordinatorMessage { kind: Some(kind) })
}

impl Core {
    fn run(mut self, mut inbox: mpsc::Receiver<Event>, commits: &SyncSender<Batch>) {
        self.tick();
        let mut events = Vec::new();
        while inbox.blocking_recv_many(&mut events, EVENTS_PER_BATCH) > 0 {
            events.drain(..).for_each(|event| event(&mut self));
            // Only now, so that an agent's leases share a write to its socket.
            self.carry_out();
            let batch = std::mem::take(&mut self.batch);
            let is_empty = batch.changes.is_empty() && batch.effects.is_empty();
            if !is_empty && commits.send(batch).is_err() {
                return;
            }
        }
    }

    fn tick(&mut self) {
        let full = self.store.is_full();
        if full != std::mem::replace(&mut self.disk_is_full, full) {
            tracing::warn!(
                "the store's disk is {}",
                if full { "full; jobs wait" } else { "usable again" }
            );
        }
        self.scheduler.set_disk_full(full);
        self.scheduler.tick(Clock {
            steady_ms: self.started.elapsed().as_millis() as u64,
            wall_ms: wall_clock(),
        });
    }

    fn carry_out(&mut self) {
        let mut stuck = Vec::new();
        for action in self.scheduler.take_actions() {
            let (session, kind) = match action {
                Action::Lease(session, lease) => {
                    let work = serde_json::to_vec(&lease.1).expect("work has string keys");
                    (session, Kind::Lease(api::Lease { ticket: lease.0.to_wire(), work }))
                }
                Action::Probe(session, device) => (session, Kind::Probe(device.to_wire())),
                other => {
                    self.carry_out_locally(other);
                    continue;
                }
            };
            if self
                .agents
                .get(&session)
                .is_none_or(|outbox| outbox.try_send(message(kind)).is_err())
            {
                stuck.push(session);
            }
        }
        if !stuck.is_empty() {
            stuck.into_iter().for_each(|session| self.scheduler.agent_left(session));
            self.carry_out();
        }
    }

    fn carry_out_locally(&mut self, action: Action) {
        match action {
            Action::Store(change) => self.batch.changes.push(change),
            Action::Release(session, lease) => {
                if let Some(outbox) = self.agents.get(&session).cloned() {
                    // If it is lost, the agent offers the lease again on its next stream.
                    let release =
                        move || drop(outbox.try_send(message(Kind::Release(lease.to_wire()))));
                    self.batch.effects.push(Box::new(release));
                }
            }
            // Nothing commits on a full disk, and that is exactly what watchers need to be told.
            Action::Publish(job) if self.disk_is_full && job.state == JobState::Running => {
                self.board.publish(job);
            }
            Action::Publish(job) => {
                let board = self.board.clone();
                self.batch.effects.push(Box::new(move || board.publish(job)));
            }
            Action::Disconnect(session) => {
                if let Some(outbox) = self.agents.remove(&session) {
                    drop(outbox.try_send(Err(Status::unavailable(
                        "the coordinator took this agent for lost",
                    ))));
                }
            }
            Action::Lease(..) | Action::Probe(..) => {}
        }
    }
}
