//! One schedule: the scheduler, a disk that commits when it likes, and agents that come and go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use farm_coordinator::scheduler::{
    Action, ActiveJob, Change, Clock, Lane, Scheduler, SessionId, Settings,
};
use farm_workload::model::*;
use farm_workload::selector::Selector;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::agent::{Agent, CRASHES, Down, Up, number};

const CONFIGURATIONS: i64 = 6;
const SPEC: &str =
    "source = 'k.cl'\nkernel = 'k'\nglobal = [1]\nproblem.N = 1\nchecks = [{ N = 2 }]
    parameters.P = [1, 2, 3, 4, 5, 6]\nreference = { kernel = 'k', global = [1] }
    args = [{ name = 'y', type = 'int', size = 'N', output = true }]";
const MODELS: [&str; 2] = ["twin", "single"];
const SETTINGS: Settings = Settings { agent_timeout_ms: 300, device_wait_ms: 1 << 40 };

pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Default)]
struct Disk {
    jobs: BTreeMap<u64, Job>,
    results: BTreeMap<u64, Vec<TrialResult>>,
    unfinished: BTreeMap<(u64, ClassId, TrialKey), TrialResult>,
}

pub struct World<'a> {
    seed: u64,
    rng: ChaCha8Rng,
    tally: &'a mut Tally,
    definition: JobDefinition,
    scheduler: Scheduler,
    clock: Clock,
    agents: Vec<Agent>,
    sessions: u64,
    submitted: u32,
    disk: Disk,
    /// Each event's changes, and the actions that wait for them.
    uncommitted: VecDeque<Vec<Action>>,
    /// The reports that the scheduler made results of, by lease, until a crash takes them back.
    accepted: BTreeMap<LeaseId, (u64, u64)>,
    /// The last state that users were shown.
    shown: BTreeMap<u64, Job>,
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("repeat this with SEED={}", self.seed);
        }
    }
}

impl<'a> World<'a> {
    pub fn new(seed: u64, tally: &'a mut Tally) -> Self {
        let sources = [("k.cl".into(), "#define NAME k".into())].into();
        let bundle = Bundle { text: SPEC.into(), sources, ..Bundle::default() };
        let specs = MODELS.map(|model| (Agent::info(model).class(), bundle.clone())).into();
        let agent = |(name, model): (&str, usize)| Agent {
            name: name.into(),
            model: MODELS[model].into(),
            ..Agent::default()
        };
        let mut world = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            definition: JobDefinition { request: JobRequest::new(Task::Tune(bundle)), specs },
            scheduler: Scheduler::new(SETTINGS, [7; 32], 0, 0),
            clock: Clock::default(),
            agents: [("a", 0), ("b", 0), ("c", 1)].map(agent).into(),
            sessions: 0,
            submitted: 0,
            disk: Disk::default(),
            uncommitted: VecDeque::new(),
            accepted: BTreeMap::new(),
            shown: BTreeMap::new(),
            seed,
            tally,
        };
        world.submit();
        world
    }

    fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    /// Runs one event, checks the invariants, and routes what it caused.
    fn event(&mut self, event: impl FnOnce(&mut Scheduler)) {
        event(&mut self.scheduler);
        self.scheduler.check_invariants();
        let mut waiting = Vec::new();
        for action in self.scheduler.take_actions() {
            match action {
                Action::Lease(session, lease) => self.send(session, Down::Lease(lease.0.into())),
                Action::Disconnect(session) => {
                    let agents =
                        self.agents.iter_mut().filter(|agent| agent.session == Some(session));
                    agents.for_each(|agent| _ = agent.hang_up());
                }
                other => waiting.push(other),
            }
        }
        self.uncommitted.push_back(waiting);
    }

    fn send(&mut self, session: SessionId, message: Down) {
        if let Some(agent) = self.agents.iter_mut().find(|agent| agent.session == Some(session)) {
            agent.down.push_back(message);
        }
    }

    fn commit(&mut self, events: usize) {
        let actions: Vec<_> = self.uncommitted.drain(..events).flatten().collect();
        for action in actions {
            match action {
                Action::Store(Change::Job(job)) => drop(self.disk.jobs.insert(job.number, job)),
                Action::Store(Change::Result { job, result }) => {
                    let results = self.disk.results.entry(job).or_default();
                    assert_eq!(
                        result.number,
                        results.len() as u64 + 1,
                        "results are numbered without gaps"
                    );
                    let is_same = |old: &TrialResult| {
                        (&old.class, &old.trial.key) == (&result.class, &result.trial.key)
                    };
                    assert!(!results.iter().any(is_same), "a trial was recorded twice");
                    results.push(*result);
                }
                Action::Store(Change::Attempts { job, unfinished }) => {
                    self.disk.unfinished.insert(
                        (job, unfinished.class.clone(), unfinished.trial.key.clone()),
                        *unfinished,
                    );
                }
                Action::Release(session, lease) => {
                    let is_heard = self.agents.iter().any(|agent| agent.session == Some(session));
                    if let Some((job, number)) = self.accepted.get(&lease).filter(|_| is_heard) {
                        assert!(
                            self.stored(*job).len() as u64 >= *number,
                            "acknowledged before it was on disk"
                        );
                    }
                    self.send(session, Down::Release(lease));
                }
                Action::Publish(job) => {
                    let counted =
                        self.stored(job.number).iter().filter(|result| result.trial.is_counted());
                    assert_eq!(
                        job.classes.iter().map(ClassReport::trials).sum::<u64>(),
                        counted.count() as u64
                    );
                    let before = self.shown.insert(job.number, job);
                    assert!(
                        before.is_none_or(|job| !job.state.is_finished()),
                        "a finished job came back"
                    );
                }
                _ => {}
            }
        }
    }

    fn stored(&self, job: u64) -> &[TrialResult] {
        self.disk.results.get(&job).map_or(&[], Vec::as_slice)
    }

    fn activate(&self, job: Job) -> ActiveJob {
        let running = job.classes.iter().filter(|class| class.state == JobState::Running);
        let lanes = running
            .map(|class| Lane::new(class, Box::new(self.definition.plan(class).unwrap())))
            .collect();
        let number = job.number;
        let mut active = ActiveJob::new(job, Selector::default(), lanes);
        self.stored(number).iter().for_each(|result| active.replay(result));
        let unfinished = self.disk.unfinished.iter().filter(|((job, ..), _)| *job == number);
        unfinished.for_each(|(_, trial)| active.restore_unfinished(trial.clone()));
        active
    }

    fn submit(&mut self) {
        self.submitted += 1;
        let class = |model| ClassReport {
            class: Agent::info(model).class(),
            info: Agent::info(model),
            ..ClassReport::default()
        };
        let (id, priority) = ((&self.submitted.to_string()).into(), self.rng.random_range(0..2));
        let job = self.activate(Job {
            id,
            priority,
            classes: MODELS.map(class).into(),
            ..Job::default()
        });
        let definition = self.definition.clone();
        self.event(|scheduler| scheduler.submit(job, definition, Vec::new()));
    }

    fn resume_all(&mut self, state: JobState) {
        for job in
            self.disk.jobs.values().filter(|job| job.state == state).cloned().collect::<Vec<_>>()
        {
            let job = self.activate(job);
            self.event(|scheduler| scheduler.resume(job));
        }
    }

    fn kill_coordinator(&mut self) {
        self.count("coordinator killed");
        if self
            .uncommitted
            .drain(..)
            .flatten()
            .any(|action| matches!(action, Action::Store(Change::Result { .. })))
        {
            self.count("result lost before its commit");
        }
        self.accepted.clear();
        self.agents.iter_mut().for_each(|agent| _ = agent.hang_up());
        let last_job = self.disk.jobs.keys().last().copied().unwrap_or(0);
        self.scheduler = Scheduler::new(SETTINGS, [7; 32], last_job, self.rng.random::<u64>() >> 1);
        self.clock.steady_ms = 0;
        for agent in &self.agents {
            self.scheduler.remember_host(agent.host());
        }
        self.resume_all(JobState::Running);
    }

    fn connect(&mut self, index: usize) {
        self.sessions += 1;
        let (session, agent) = (SessionId(self.sessions), &mut self.agents[index]);
        let held: Vec<_> = agent.held.values().map(|(ticket, _)| ticket.clone()).collect();
        let (instance, host, offered) = (agent.instance.to_string(), agent.host(), held.len());
        let mut arrived = false;
        self.event(|scheduler| {
            arrived = scheduler.agent_arrived(session, instance, host, held).is_ok()
        });
        if arrived {
            let is_refusal =
                |action: &&Action| matches!(action, Action::Release(to, _) if *to == session);
            if self.uncommitted.back().unwrap().iter().filter(is_refusal).count() < offered {
                self.count("ticket honoured after a break");
            }
            let agent = &mut self.agents[index];
            agent.hang_up();
            agent.session = Some(session);
            agent.send_reports_again();
        }
    }

    fn deliver(&mut self, session: SessionId, message: Up) {
        match message {
            Up::Host(host) => self.event(|scheduler| scheduler.host_changed(session, host)),
            Up::Started(lease) => self.event(|scheduler| scheduler.lease_started(session, lease)),
            Up::Report(report) => {
                let lease = report.lease;
                self.event(|scheduler| scheduler.lease_reported(session, report));
                let recorded =
                    self.uncommitted.back().unwrap().iter().find_map(|action| match action {
                        Action::Store(Change::Result { job, result }) => {
                            Some((*job, result.number))
                        }
                        _ => None,
                    });
                match recorded {
                    Some(result) => assert_eq!(
                        self.accepted.insert(lease, result),
                        None,
                        "one lease gave two results"
                    ),
                    None => self.count("report ignored"),
                }
            }
        }
    }

    pub fn step(&mut self, with_faults: bool) {
        let index = self.rng.random_range(0..self.agents.len());
        if with_faults && self.rng.random_bool(0.12) {
            return self.fault(index);
        }
        let (choice, agent) = (self.rng.random_range(0..100), &mut self.agents[index]);
        match (choice, agent.session.filter(|_| !agent.is_cut_off)) {
            (..15, _) => {
                self.clock.steady_ms += 50;
                self.clock.wall_ms = self.rng.random();
                let (clock, heard) =
                    (self.clock, self.agents.iter().filter(|agent| !agent.is_cut_off));
                heard
                    .filter_map(|agent| agent.session)
                    .for_each(|session| self.scheduler.agent_spoke(session));
                self.event(|scheduler| scheduler.tick(clock));
            }
            (..25, _) => {
                let events = self.rng.random_range(0..=self.uncommitted.len());
                self.commit(events);
            }
            (..45, _) => agent.work(choice),
            (_, None) if !agent.is_cut_off => self.connect(index),
            (_, None) => {}
            (..70, _) => agent.receive(),
            (_, Some(session)) => {
                agent.up.pop_front().into_iter().for_each(|message| self.deliver(session, message))
            }
        }
    }

    fn fault(&mut self, index: usize) {
        let agent = &mut self.agents[index];
        let running: Vec<_> = self.disk.jobs.values().map(|job| job.id.clone()).collect();
        let job = running
            .get(self.rng.random_range(0..running.len().max(1)))
            .cloned()
            .unwrap_or_default();
        match self.rng.random_range(0..32) {
            0..2 => self.kill_coordinator(),
            kind @ 2..10 => {
                if kind < 5 {
                    agent.instance += 1;
                    agent.held.clear();
                }
                // The coordinator does not always learn that a stream has broken.
                if let Some(session) = agent.hang_up().filter(|_| kind % 2 == 0) {
                    self.event(|scheduler| scheduler.agent_left(session));
                }
            }
            kind @ 10..18 => agent.is_cut_off = kind < 12,
            kind @ 18..24 => {
                agent.is_sick = kind < 20;
                agent.up.push_back(Up::Host(agent.host()));
            }
            24..26 => agent.send_reports_again(),
            kind @ 26..28 => self.scheduler.set_disk_full(kind == 26),
            28 if self.submitted < 3 => self.submit(),
            29 if self.rng.random_bool(0.2) => self.event(|scheduler| scheduler.cancel(&job)),
            30 => {
                self.event(|scheduler| scheduler.pause(&job));
                self.commit(self.uncommitted.len());
                self.resume_all(JobState::Paused);
            }
            _ => {}
        }
    }

    /// Once the faults stop, every job must end, whole and with the true winner.
    pub fn heal_and_finish(&mut self) {
        self.scheduler.set_disk_full(false);
        // A crash may have come between a pause and its resume.
        self.commit(self.uncommitted.len());
        self.resume_all(JobState::Paused);
        for agent in &mut self.agents {
            (agent.is_sick, agent.is_cut_off) = (false, false);
            agent.up.push_back(Up::Host(agent.host()));
        }
        for steps in 0.. {
            assert!(steps < 20_000, "a job never ended");
            self.step(false);
            if self.uncommitted.is_empty()
                && self.disk.jobs.values().all(|job| job.state.is_finished())
            {
                break;
            }
        }
        assert!(self.shown.keys().eq(self.disk.jobs.keys()), "an acknowledged job was lost");
        for job in self.disk.jobs.values().cloned().collect::<Vec<_>>() {
            assert_eq!(self.shown[&job.number], job);
            if job.state == JobState::Cancelled {
                self.count("job cancelled");
                continue;
            }
            assert_eq!(job.state, JobState::Succeeded, "{job:#?}");
            for class in &job.classes {
                assert_eq!(
                    number(&class.shapes()[0].winner.as_ref().unwrap().parameters),
                    CONFIGURATIONS
                );
                let trials = self
                    .stored(job.number)
                    .iter()
                    .filter(|r| r.class == class.class && r.trial.is_counted());
                let found: BTreeSet<_> = trials
                    .map(|r| (number(r.trial.parameters().unwrap()), r.outcome.status))
                    .collect();
                let right = (1..=CONFIGURATIONS)
                    .map(|p| (p, if p == CRASHES { Status::Crash } else { Status::Pass }));
                assert_eq!(found, right.collect());
            }
            if self.stored(job.number).iter().any(|result| result.outcome.attempts.len() > 1) {
                self.count("trial retried");
            }
        }
    }
}
