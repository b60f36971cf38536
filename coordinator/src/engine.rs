//! The scheduler with its ordering rule: nobody hears of a change before it is on disk.
//!
//! Events go in and effects come out. It never waits, for the disk or for anything else.
//! `runtime` gives it threads and a clock, and the simulation gives it neither.

use std::collections::{BTreeMap, HashMap, HashSet};

use farm_model::selector::Selector;
use farm_model::{
    DeviceAction, DeviceId, DeviceState, Host, HostName, Job, JobId, JobState, LeaseId,
    OtherProtocol, Proposal, Report, Ticket,
};
use farm_proto::v1 as api;
use tokio::sync::oneshot::Sender;

use crate::change::Change;
use crate::planner::{Request, Update};
use crate::scheduler::{
    Action, Clock, NameTaken, NewJob, PlannerId, PlannerSource, Scheduler, SessionId,
};

/// With this many changes waiting for the next commit, no more work is handed out.
const MAX_WAITING_CHANGES: usize = 2048;

pub enum Event {
    AgentArrived(SessionId, Box<Hello>, Sender<Result<(), NameTaken>>),
    AgentSpoke(SessionId, Vec<FromAgent>),
    AgentLeft(SessionId),
    /// Answered once what they changed, and all before it, is on disk and published.
    Commands(Vec<Command>, Sender<()>),
    /// Answered once the device's agent has finished the probe.
    Probe(DeviceId, Sender<()>),
    ListHosts(Sender<Vec<Host>>),
    /// How many agents are connected, and how many devices are in each state.
    CountDevices(Sender<(usize, BTreeMap<DeviceState, usize>)>),
    PlannerUpdated(PlannerId, Update),
    PlannerFailed(PlannerId, String),
    /// The last [`Effect::Commit`] is on disk.
    Committed,
    DiskIsFull(bool),
}

pub struct Hello {
    pub instance: String,
    pub host: Host,
    pub held: Vec<Ticket>,
}

pub enum FromAgent {
    Host(Box<Host>),
    Started(LeaseId),
    Report(Box<Report>),
    Probed(DeviceId),
    Leaving,
}

pub enum Command {
    Submit(Box<NewJob>),
    Resume(Box<Job>, Selector),
    Pause(JobId),
    Cancel(JobId),
    Propose(JobId, Vec<Proposal>),
    /// With the state and the note that its running classes get.
    EndSession(JobId, JobState, &'static str),
    ControlDevice(DeviceId, DeviceAction),
    ForgetHost(HostName),
    RefuseAgent(HostName, OtherProtocol),
}

pub enum Effect {
    Send(SessionId, ToAgent),
    Disconnect(SessionId),
    /// There is one at a time.
    Commit(Vec<Change>),
    Publish(Box<Job>),
    /// The job with this number has news that a full disk holds up.
    PublishWaitForDisk(u64),
    /// [`Event::ListHosts`] may have another answer.
    HostsChanged,
    Answer(Sender<()>),
    StartPlanner(PlannerId, PlannerSource),
    AskPlanner(PlannerId, Vec<Request>),
    StopPlanner(PlannerId),
}

pub enum ToAgent {
    Lease(Box<api::Lease>),
    Release(LeaseId),
    Probe(DeviceId),
}

#[derive(Default)]
pub struct Engine {
    scheduler: Scheduler,
    probes: HashMap<DeviceId, Vec<Sender<()>>>,
    disk_is_full: bool,
    /// Commands that have yet to join `after_next_commit`, behind the actions that they caused.
    unanswered: Vec<Sender<()>>,
    next_commit: Vec<Change>,
    /// The jobs that have results in the commit that is under way.
    jobs_in_this_commit: HashSet<u64>,
    after_next_commit: Vec<Effect>,
    /// `None` while nothing is being committed.
    after_this_commit: Option<Vec<Effect>>,
    effects: Vec<Effect>,
}

fn job_of_result(change: &Change) -> Option<u64> {
    if let Change::Result { job, .. } = change { Some(*job) } else { None }
}

impl Engine {
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler, ..Self::default() }
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Handles the events that have come by this time, and the timers that are due.
    pub fn run(&mut self, clock: Clock, events: impl IntoIterator<Item = Event>) -> Vec<Effect> {
        self.scheduler.set_clock(clock);
        events.into_iter().for_each(|event| self.handle(event));
        let is_committing = self.after_this_commit.is_some();
        self.scheduler
            .set_disk_behind(is_committing && self.next_commit.len() >= MAX_WAITING_CHANGES);
        // A planner gets all of its requests together, so that it wakes once.
        let mut requests = BTreeMap::<_, Vec<_>>::new();
        for action in self.scheduler.take_actions() {
            if let Some((planner, request)) = self.sort(action) {
                requests.entry(planner).or_default().push(request);
            }
        }
        self.effects.extend(requests.into_iter().map(|(id, own)| Effect::AskPlanner(id, own)));
        self.after_next_commit.extend(self.unanswered.drain(..).map(Effect::Answer));
        if !is_committing && self.next_commit.is_empty() {
            self.effects.append(&mut self.after_next_commit);
        } else if !is_committing {
            self.after_this_commit = Some(std::mem::take(&mut self.after_next_commit));
            self.jobs_in_this_commit = self.next_commit.iter().filter_map(job_of_result).collect();
            self.effects.push(Effect::Commit(std::mem::take(&mut self.next_commit)));
        }
        std::mem::take(&mut self.effects)
    }

    fn handle(&mut self, event: Event) {
        let scheduler = &mut self.scheduler;
        match event {
            Event::AgentArrived(session, hello, reply) => {
                let Hello { instance, host, held } = *hello;
                drop(reply.send(scheduler.agent_arrived(session, instance, host, held)));
            }
            Event::AgentSpoke(session, messages) => {
                scheduler.agent_spoke(session);
                messages.into_iter().for_each(|message| self.hear(session, message));
            }
            Event::AgentLeft(session) => scheduler.agent_left(session),
            Event::Commands(commands, reply) => {
                commands.into_iter().for_each(|command| self.carry_out(command));
                self.unanswered.push(reply);
            }
            Event::Probe(device, reply) => {
                scheduler.control_device(&device, DeviceAction::Probe);
                self.probes.entry(device).or_default().push(reply);
            }
            Event::ListHosts(reply) => drop(reply.send(scheduler.hosts())),
            Event::CountDevices(reply) => drop(reply.send(scheduler.count_devices())),
            Event::PlannerUpdated(planner, update) => scheduler.planner_updated(planner, update),
            Event::PlannerFailed(planner, reason) => scheduler.planner_failed(planner, &reason),
            Event::Committed => {
                self.jobs_in_this_commit.clear();
                self.effects.extend(self.after_this_commit.take().unwrap_or_default());
            }
            Event::DiskIsFull(is_full) => {
                self.disk_is_full = is_full;
                scheduler.set_disk_full(is_full);
            }
        }
    }

    fn hear(&mut self, session: SessionId, message: FromAgent) {
        match message {
            FromAgent::Host(host) => self.scheduler.host_changed(session, *host),
            FromAgent::Started(lease) => self.scheduler.lease_started(session, lease),
            FromAgent::Report(report) => self.scheduler.lease_reported(session, *report),
            FromAgent::Probed(device) => {
                let waiting = self.probes.remove(&device).unwrap_or_default();
                self.effects.extend(waiting.into_iter().map(Effect::Answer));
            }
            FromAgent::Leaving => self.scheduler.agent_is_leaving(session),
        }
    }

    fn carry_out(&mut self, command: Command) {
        match command {
            Command::Submit(new) => self.scheduler.submit(*new),
            Command::Resume(job, selector) => self.scheduler.resume(*job, selector),
            Command::Pause(job) => self.scheduler.pause(&job),
            Command::Cancel(job) => self.scheduler.end(&job, JobState::Cancelled, ""),
            Command::Propose(job, proposals) => self.scheduler.propose(&job, proposals.into()),
            Command::EndSession(job, state, note) => self.scheduler.end(&job, state, note),
            Command::RefuseAgent(name, protocol) => self.scheduler.agent_refused(name, protocol),
            Command::ForgetHost(name) => self.scheduler.forget(&name, None),
            Command::ControlDevice(device, action) => {
                self.scheduler.control_device(&device, action)
            }
        }
    }

    /// Makes an action an effect, for now or for after the commit. Requests are handed back.
    fn sort(&mut self, action: Action) -> Option<(PlannerId, Request)> {
        let now = &mut self.effects;
        let later = &mut self.after_next_commit;
        match action {
            Action::Store(change) => {
                now.extend(change.is_about_hosts().then_some(Effect::HostsChanged));
                self.next_commit.push(change);
            }
            Action::Lease(session, lease) => now.push(Effect::Send(session, ToAgent::Lease(lease))),
            Action::Probe(session, id) => now.push(Effect::Send(session, ToAgent::Probe(id))),
            Action::Release(session, id) => later.push(Effect::Send(session, ToAgent::Release(id))),
            Action::Publish(job) => {
                // Nothing commits on a full disk, and that is just what watchers need to be told.
                if self.disk_is_full {
                    let mut waiting = self.next_commit.iter().filter_map(job_of_result);
                    let is_on_disk = job.state == JobState::Running
                        && !self.jobs_in_this_commit.contains(&job.number)
                        && !waiting.any(|number| number == job.number);
                    now.push(match is_on_disk {
                        true => Effect::Publish(job.clone().into()),
                        false => Effect::PublishWaitForDisk(job.number),
                    });
                }
                later.push(Effect::Publish(job.into()));
            }
            Action::Disconnect(session) => now.push(Effect::Disconnect(session)),
            Action::StartPlanner(id, source) => now.push(Effect::StartPlanner(id, source)),
            Action::StopPlanner(id) => now.push(Effect::StopPlanner(id)),
            Action::AskPlanner(id, request) => return Some((id, *request)),
        }
        None
    }
}
