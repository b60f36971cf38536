//! Gives the engine a thread and a clock, and carries out its effects.

mod board;
mod committer;
mod planners;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot, watch};

pub use self::board::Board;
use self::planners::Planners;
pub use self::planners::spawn_planning_thread;
use crate::change::Change;
use crate::clock::wall_clock;
use crate::engine::{Command, Effect, Engine, Event, Hello, ToAgent};
use crate::error::RequestError;
use crate::metrics::Metrics;
use crate::scheduler::{Clock, NameTaken, SessionId};
use crate::store::Store;

const QUEUED_EVENTS: usize = 4096;
/// Events that are handled together share their answers' writes to agents' sockets.
const EVENTS_PER_RUN: usize = 64;
const CHECK_DISK_EVERY: Duration = Duration::from_millis(25);

enum Input {
    Event(Event),
    /// Where a session's messages go.
    Connect(SessionId, mpsc::Sender<ToAgent>),
}

/// The way to the engine's thread, which ends with the last of these.
#[derive(Clone)]
pub struct EngineHandle {
    inputs: mpsc::Sender<Input>,
    halt: watch::Receiver<Option<String>>,
    host_changes: watch::Sender<()>,
}

/// For the engine's helper threads, which must not keep it alive.
#[derive(Clone)]
struct Feedback(mpsc::WeakSender<Input>);

impl Feedback {
    /// False once the engine has stopped.
    fn send(&self, event: Event) -> bool {
        self.0.upgrade().is_some_and(|inputs| inputs.blocking_send(Input::Event(event)).is_ok())
    }
}

impl EngineHandle {
    pub fn start(
        engine: Engine,
        store: Arc<Store>,
        board: Arc<Board>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (inputs, inbox) = mpsc::channel(QUEUED_EVENTS);
        let feedback = Feedback(inputs.downgrade());
        let (halted, halt) = watch::channel(None);
        let host_changes = watch::Sender::new(());
        let runner = Runner {
            commits: committer::start(store.clone(), metrics, feedback.clone(), halted),
            planners: Planners::new(store.clone(), feedback),
            agents: HashMap::new(),
            disk_is_full: false,
            disk_checked: None,
            host_changes: host_changes.clone(),
            engine,
            store,
            board,
        };
        let timers = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let timers = timers.expect("a runtime without I/O needs no resources");
        std::thread::spawn(move || timers.block_on(runner.run(inbox)));
        Self { inputs, halt, host_changes }
    }

    /// Changes when an agent comes or goes, or a device changes its health or is drained.
    pub fn host_changes(&self) -> watch::Receiver<()> {
        self.host_changes.subscribe()
    }

    /// Queues an event, waiting only for room in the queue.
    pub async fn tell(&self, event: Event) -> Result<(), RequestError> {
        self.inputs.send(Input::Event(event)).await.or(Err(RequestError::Stopping))
    }

    /// Queues the event that `with_reply` makes, and waits for its answer.
    pub async fn ask<T>(
        &self,
        with_reply: impl FnOnce(oneshot::Sender<T>) -> Event,
    ) -> Result<T, RequestError> {
        let (reply, answer) = oneshot::channel();
        self.tell(with_reply(reply)).await?;
        answer.await.or(Err(RequestError::Stopping))
    }

    /// Returns once what the commands changed, and all before them, is on disk and published.
    pub async fn commit(&self, commands: Vec<Command>) -> Result<(), RequestError> {
        self.ask(|reply| Event::Commands(commands, reply)).await
    }

    /// Starts an agent's session. One that lets `outbox` fill up is dropped.
    pub async fn greet(
        &self,
        session: SessionId,
        hello: Box<Hello>,
        outbox: mpsc::Sender<ToAgent>,
    ) -> Result<Result<(), NameTaken>, RequestError> {
        self.inputs.send(Input::Connect(session, outbox)).await.or(Err(RequestError::Stopping))?;
        self.ask(|reply| Event::AgentArrived(session, hello, reply)).await
    }

    /// Resolves with the reason if the engine can no longer run.
    pub async fn halted(&self) -> String {
        let mut halt = self.halt.clone();
        let reason = halt.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| "the scheduler failed".into())
    }
}

struct Runner {
    engine: Engine,
    agents: HashMap<SessionId, mpsc::Sender<ToAgent>>,
    commits: std::sync::mpsc::Sender<Vec<Change>>,
    planners: Planners,
    store: Arc<Store>,
    board: Arc<Board>,
    host_changes: watch::Sender<()>,
    disk_is_full: bool,
    disk_checked: Option<Instant>,
}

impl Runner {
    async fn run(mut self, mut inbox: mpsc::Receiver<Input>) {
        let started = Instant::now();
        let mut inputs = Vec::new();
        let mut events = Vec::new();
        loop {
            events.extend(self.check_disk());
            let steady_ms = started.elapsed().as_millis() as u64;
            let clock = Clock { steady_ms, wall_ms: wall_clock() };
            let effects = self.engine.run(clock, events.drain(..));
            events.extend(effects.into_iter().filter_map(|effect| self.carry_out(effect)));
            let wake_ms = self.engine.scheduler().next_wake_ms();
            let wake_ms = if events.is_empty() { wake_ms } else { Some(0) };
            let sleep = wake_ms.map_or(Duration::MAX, Duration::from_millis);
            let received = inbox.recv_many(&mut inputs, EVENTS_PER_RUN);
            if tokio::time::timeout(sleep.saturating_sub(started.elapsed()), received).await
                == Ok(0)
            {
                return;
            }
            for input in inputs.drain(..) {
                match input {
                    Input::Event(event) => events.push(event),
                    Input::Connect(session, outbox) => drop(self.agents.insert(session, outbox)),
                }
            }
        }
    }

    fn check_disk(&mut self) -> Option<Event> {
        if self.disk_checked.is_some_and(|time| time.elapsed() < CHECK_DISK_EVERY) {
            return None;
        }
        self.disk_checked = Some(Instant::now());
        let is_full = self.store.is_full();
        (is_full != std::mem::replace(&mut self.disk_is_full, is_full)).then(|| {
            let state = if is_full { "full; jobs wait" } else { "usable again" };
            tracing::warn!("the store's disk is {state}");
            Event::DiskIsFull(is_full)
        })
    }

    /// Returns the event that tells the engine, if the effect could not be had.
    fn carry_out(&mut self, effect: Effect) -> Option<Event> {
        match effect {
            Effect::Send(session, message) => {
                // If a release is lost, the agent offers the lease again on its next stream.
                let sent = self.agents.get(&session)?.try_send(message);
                return sent.is_err().then_some(Event::AgentLeft(session));
            }
            Effect::Disconnect(session) => drop(self.agents.remove(&session)),
            // A committer that has ended has said why, and the coordinator is stopping.
            Effect::Commit(changes) => drop(self.commits.send(changes)),
            Effect::Publish(job) => self.board.publish(*job),
            Effect::PublishWaitForDisk(job) => {
                self.board.publish_wait_for_disk(self.store.job(job).ok()?)
            }
            Effect::HostsChanged => self.host_changes.send_replace(()),
            Effect::Answer(reply) => reply.send(()).unwrap_or_default(),
            Effect::StartPlanner(id, source) => return self.planners.start(id, source),
            Effect::AskPlanner(id, requests) => self.planners.ask(id, requests),
            Effect::StopPlanner(id) => self.planners.stop(id),
        }
        None
    }
}
