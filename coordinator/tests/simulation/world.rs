//! One schedule: the engine, with planners, a disk and agents that each move when they like.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use farm_coordinator::change::Change;
use farm_coordinator::engine::{Command, Effect, Engine, Event, FromAgent, Hello, ToAgent};
use farm_coordinator::planner::{Planner, Request, Update};
use farm_coordinator::scheduler::{
    Clock, PlannerId, PlannerSource, Scheduler, SessionId, Settings,
};
use farm_model::selector::Selector;
use farm_model::*;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::sync::oneshot;

use crate::agent::{Agent, MODELS, lease_of};
use crate::disk::Disk;
use crate::jobs;

pub const SETTINGS: Settings = Settings { agent_timeout_ms: 3000, device_wait_ms: 3_600_000 };

pub type Tally = BTreeMap<&'static str, u64>;

/// A planner's thread.
pub struct Thread {
    planner: Planner,
    inbox: Vec<Request>,
    pub is_stuck: bool,
}

pub struct World {
    seed: u64,
    pub rng: ChaCha8Rng,
    pub tally: Tally,
    engine: Engine,
    pub clock: Clock,
    /// What waits for the engine's thread.
    pub events: VecDeque<Event>,
    pub planners: BTreeMap<PlannerId, Thread>,
    pub agents: Vec<Agent>,
    sessions: u64,
    pub submitted: u32,
    pub disk: Disk,
    pub disk_is_full: bool,
    committing: Option<Vec<Change>>,
    /// The reports that were made results of, by lease, until a crash takes them back.
    accepted: BTreeMap<LeaseId, (u64, u64)>,
    /// Jobs that have not been shown since they were resumed.
    pub resuming: BTreeSet<u64>,
    /// The last state that users were shown.
    pub shown: BTreeMap<u64, Job>,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("repeat this with SEED={}", self.seed);
        }
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let agent =
            |(name, model): (_, usize)| Agent { name, model: MODELS[model], ..Agent::default() };
        let mut world = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            tally: Tally::new(),
            engine: Engine::new(Scheduler::new(SETTINGS, [7; 32], 0, 0)),
            clock: Clock::default(),
            events: VecDeque::new(),
            planners: BTreeMap::new(),
            agents: [("a", 0), ("b", 0), ("c", 1)].map(agent).into(),
            sessions: 0,
            submitted: 0,
            disk: Disk::default(),
            disk_is_full: false,
            committing: None,
            accepted: BTreeMap::new(),
            resuming: BTreeSet::new(),
            shown: BTreeMap::new(),
            seed,
        };
        world.restart_coordinator();
        world
    }

    pub fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    pub fn command(&mut self, command: Command) {
        self.events.push_back(Event::Commands(vec![command], oneshot::channel().0));
    }

    pub fn submit(&mut self, request: JobRequest, priors: &Priors) {
        self.submitted += 1;
        let new = jobs::admit((&self.submitted.to_string()).into(), request, priors);
        self.command(Command::Submit(new.into()));
    }

    /// Nothing is left of the old one but the disk.
    pub fn restart_coordinator(&mut self) {
        let mut lost = self.committing.take().into_iter().flatten();
        if lost.any(|change| matches!(change, Change::Result { .. })) {
            self.count("result lost before its commit");
        }
        (self.events, self.planners, self.accepted) = Default::default();
        self.agents.iter_mut().for_each(|agent| _ = agent.hang_up());
        let last_job = self.disk.jobs.keys().last().copied().unwrap_or(0);
        let mut scheduler =
            Scheduler::new(SETTINGS, [7; 32], last_job, self.rng.random::<u64>() >> 1);
        self.agents.iter().for_each(|agent| scheduler.remember_host(agent.host()));
        let running = self.disk.jobs.values().filter(|job| job.state == JobState::Running);
        self.resuming = running.clone().map(|job| job.number).collect();
        running.for_each(|job| scheduler.resume(job.clone(), Selector::default()));
        (self.engine, self.clock.steady_ms) = (Engine::new(scheduler), 0);
        self.events.push_back(Event::DiskIsFull(self.disk_is_full));
    }

    /// Has the engine take this many events, checks its invariants, and routes what they caused.
    pub fn run_engine(&mut self, count: usize) {
        let (events, mut results): (Vec<_>, _) = (self.events.drain(..count).collect(), Vec::new());
        for event in &events {
            let is_doubled = |message: &_| matches!(message, FromAgent::Report(r) if self.accepted.contains_key(&r.lease));
            if matches!(event, Event::AgentSpoke(_, said) if said.iter().any(is_doubled)) {
                self.count("report doubled");
            }
            if let Event::PlannerUpdated(id, update) = event {
                // A later result may carry on the attempts of a lease that was released before.
                let own = |result| lease_of(result).filter(|lease| update.reported.contains(lease));
                results
                    .extend(update.results.iter().map(|result| (*id, own(result), result.number)));
                self.count_answers(*id, update);
            }
        }
        let effects = self.engine.run(self.clock, events);
        self.engine.scheduler().check_invariants();
        let is_stopped = |id| {
            effects.iter().any(|effect| matches!(effect, Effect::StopPlanner(own) if *own == id))
        };
        results.retain(|(id, ..)| self.planners.contains_key(id) && !is_stopped(*id));
        self.accepted
            .extend(results.iter().filter_map(|(id, lease, n)| Some(((*lease)?, (id.job, *n)))));
        effects.into_iter().for_each(|effect| self.carry_out(effect));
    }

    fn count_answers(&mut self, id: PlannerId, update: &Update) {
        if !self.planners.contains_key(&id) {
            self.count("update of a stopped planner");
        }
        for (_, is_granted) in update.classes.iter().flat_map(|class| &class.answers.claims) {
            self.count(if *is_granted {
                "ticket honoured after a break"
            } else {
                "ticket refused"
            });
        }
    }

    fn agent_of(&mut self, session: SessionId) -> Option<&mut Agent> {
        self.agents.iter_mut().find(|agent| agent.session == Some(session))
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Send(session, message) => {
                let result =
                    if let ToAgent::Release(id) = &message { self.accepted.get(id) } else { None };
                let is_early =
                    result.is_some_and(|(job, n)| *n > self.disk.results(*job).len() as u64);
                if let Some(agent) = self.agent_of(session) {
                    assert!(!is_early, "a report was acknowledged before it was on disk");
                    agent.down.push_back(message);
                }
            }
            Effect::Disconnect(session) => drop(self.agent_of(session).map(Agent::hang_up)),
            Effect::Commit(changes) => assert!(self.committing.replace(changes).is_none()),
            Effect::Publish(job) => {
                let counted: u64 = job.classes.iter().map(ClassReport::trials).sum();
                let is_durable = counted <= self.disk.counted_results(job.number);
                assert!(is_durable, "users saw what is not on disk");
                self.resuming.remove(&job.number);
                let before = self.shown.insert(job.number, *job);
                assert!(before.is_none_or(|job| !job.state.is_finished()), "a job came back");
            }
            Effect::Answer(_) | Effect::HostsChanged | Effect::PublishWaitForDisk(_) => {}
            Effect::StartPlanner(id, source) => {
                let planner = match source {
                    PlannerSource::Given(planner) => *planner,
                    PlannerSource::Stored(job) => self.disk.restore(&job),
                };
                self.planners.insert(id, Thread { planner, inbox: Vec::new(), is_stuck: false });
            }
            Effect::AskPlanner(id, requests) => {
                self.planners.entry(id).and_modify(|thread| thread.inbox.extend(requests));
            }
            Effect::StopPlanner(id) => drop(self.planners.remove(&id)),
        }
    }

    fn commit(&mut self) {
        if let Some(changes) = self.committing.take_if(|_| !self.disk_is_full) {
            changes.into_iter().for_each(|change| self.disk.apply(change));
            self.events.push_back(Event::Committed);
        }
    }

    fn step_planner(&mut self, id: PlannerId) {
        let Some(thread) = self.planners.get_mut(&id).filter(|thread| !thread.is_stuck) else {
            return;
        };
        if thread.planner.has_work() || !thread.inbox.is_empty() {
            let update = thread.planner.step(thread.inbox.drain(..), || self.rng.random_bool(0.3));
            self.events.extend(update.map(|update| Event::PlannerUpdated(id, update)));
        }
    }

    pub fn connect(&mut self, index: usize) {
        self.sessions += 1;
        let (session, agent) = (SessionId(self.sessions), &mut self.agents[index]);
        let held = agent.held.values().map(|(ticket, _)| ticket.clone()).collect();
        let hello = Hello { instance: agent.instance.to_string(), host: agent.host(), held };
        agent.hang_up();
        agent.session = Some(session);
        agent.send_reports_again();
        self.events.push_back(Event::AgentArrived(session, hello.into(), oneshot::channel().0));
    }

    /// The engine runs only if it has asked to be woken, or an agent's heartbeat comes.
    pub fn pass_time(&mut self, ms: u64) {
        self.clock = Clock { steady_ms: self.clock.steady_ms + ms, wall_ms: self.rng.random() };
        let heard =
            self.agents.iter().filter(|agent| !agent.is_cut_off).filter_map(|agent| agent.session);
        self.events.extend(heard.map(|session| Event::AgentSpoke(session, Vec::new())));
        if self.engine.scheduler().next_wake_ms().is_some_and(|time| time <= self.clock.steady_ms) {
            self.run_engine(0);
        }
    }

    /// Moves one part, chosen at random.
    pub fn step(&mut self) {
        let (index, choice) =
            (self.rng.random_range(0..self.agents.len()), self.rng.random_range(0..100));
        let agent = &mut self.agents[index];
        match (choice, agent.session.filter(|_| !agent.is_cut_off)) {
            (..4, _) => self.pass_time(500),
            (..28, _) => {
                let count = self.rng.random_range(0..=2 * self.events.len()).min(self.events.len());
                if count > 0 {
                    self.run_engine(count);
                }
            }
            (..35, _) => self.commit(),
            (..50, _) => {
                let id = self.planners.keys().copied().choose(&mut self.rng);
                id.into_iter().for_each(|id| self.step_planner(id));
            }
            (..65, _) => agent.work(choice),
            (_, None) if !agent.is_cut_off => self.connect(index),
            (_, None) => {}
            (..83, _) => agent.receive(),
            (_, Some(session)) => {
                let count = self.rng.random_range(0..=2 * agent.up.len()).min(agent.up.len());
                self.events
                    .push_back(Event::AgentSpoke(session, agent.up.drain(..count).collect()));
            }
        }
    }

    /// Runs the coordinator until it has nothing left to do, and has agents take in what it sent.
    pub fn settle(&mut self) {
        loop {
            self.commit();
            for id in self.planners.keys().copied().collect::<Vec<_>>() {
                self.step_planner(id);
            }
            let is_planning =
                self.planners.values().any(|thread| !thread.is_stuck && thread.planner.has_work());
            match self.events.len() {
                0 if is_planning => {}
                0 => break,
                count => self.run_engine(count),
            }
        }
        for agent in &mut self.agents {
            (0..agent.down.len()).for_each(|_| agent.receive());
        }
    }
}
