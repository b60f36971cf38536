//! The scheduler: a synchronous state machine that only keeps books. Its methods are the events,
//! and what they cause comes out of [`Scheduler::take_actions`]. It has no sockets, clock or disk,
//! and leaves all work on plans to each job's [`Planner`].

mod agents;
mod dispatch;
mod fleet;
mod invariants;
mod jobs;
mod lane;
mod leases;
mod placement;
mod timers;
mod updates;
mod waits;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use farm_model::{ClassId, DeviceId, Job, LeaseId};
use farm_proto::v1 as api;

pub use self::agents::NameTaken;
use self::fleet::Fleet;
pub use self::fleet::SessionId;
use self::jobs::ActiveJob;
pub use self::jobs::NewJob;
use self::lane::Lane;
use self::leases::Lease;
use self::timers::{Timer, Timers};
use crate::change::Change;
use crate::planner::{Planner, Request, RequestKind};

/// While any timer is set, the scheduler asks to be woken at least this often. So a gap of twice
/// that is a stall of the coordinator itself, which is charged neither to budgets nor to agents.
const LONGEST_SLEEP_MS: u64 = 500;
pub const DISK_IS_FULL: &str = "the coordinator's disk is full";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// An agent that is silent for this long is lost, and its work moves.
    pub agent_timeout_ms: u64,
    /// How long a job waits for devices that are offline or drained.
    pub device_wait_ms: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { agent_timeout_ms: 10_000, device_wait_ms: 600_000 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// Never goes back. All intervals use it.
    pub steady_ms: u64,
    /// Milliseconds since 1970. It is only written down, never compared.
    pub wall_ms: u64,
}

/// A job gets a new planner each time that it is resumed, and its old one is not heard any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PlannerId {
    pub job: u64,
    serial: u64,
}

pub enum PlannerSource {
    Given(Box<Planner>),
    /// It is to be rebuilt from what the store has of this job.
    Stored(Box<Job>),
}

pub enum Action {
    Store(Change),
    Lease(SessionId, Box<api::Lease>),
    Probe(SessionId, DeviceId),
    /// Must wait until every earlier change is on disk: the agent forgets the lease's report.
    Release(SessionId, LeaseId),
    /// Must wait likewise, so that users see nothing that a crash could take back.
    Publish(Job),
    Disconnect(SessionId),
    StartPlanner(PlannerId, PlannerSource),
    AskPlanner(PlannerId, Box<Request>),
    StopPlanner(PlannerId),
}

/// A job's number and one of its classes.
type LaneId = (u64, ClassId);

#[derive(Default)]
pub struct Scheduler {
    settings: Settings,
    /// Signs tickets. It is stored, so tickets outlive a restart.
    secret: [u8; 32],
    clock: Clock,
    /// Advances with the clock, except while the coordinator itself is stalled. Timers use it.
    awake_ms: u64,
    timers: Timers,
    fleet: Fleet,
    jobs: BTreeMap<u64, ActiveJob>,
    last_job: u64,
    last_planner: u64,
    leases: HashMap<LeaseId, Lease>,
    last_lease: u64,
    last_turn: u64,
    disk_is_full: bool,
    disk_is_behind: bool,
    /// Lanes whose waits are to be looked at before the actions are taken.
    changed_lanes: BTreeSet<LaneId>,
    actions: Vec<Action>,
}

impl Scheduler {
    /// Leases are numbered from `last_lease`, which must be far from any earlier run's numbers.
    pub fn new(settings: Settings, secret: [u8; 32], last_job: u64, last_lease: u64) -> Self {
        Self { settings, secret, last_job, last_lease, ..Self::default() }
    }

    /// Call it before the events that have come by this time.
    pub fn set_clock(&mut self, clock: Clock) {
        let passed = clock.steady_ms.saturating_sub(self.clock.steady_ms);
        self.awake_ms += passed.min(2 * LONGEST_SLEEP_MS);
        self.clock = clock;
    }

    /// Fires the timers that are due, hands out work, and returns all that the events caused.
    pub fn take_actions(&mut self) -> Vec<Action> {
        while let Some(timer) = self.timers.pop_due(self.awake_ms) {
            match timer {
                Timer::Silence(session) => self.check_silence(session),
                Timer::Lane(lane) => self.end_waits(&lane),
                Timer::Publish(job) => self.publish_progress(job),
                Timer::Dispatch => {}
            }
        }
        self.dispatch();
        self.review_lanes();
        std::mem::take(&mut self.actions)
    }

    /// When, on the steady clock, [`Self::take_actions`] is next due if no event comes before.
    pub fn next_wake_ms(&self) -> Option<u64> {
        let wait = self.timers.earliest()?.saturating_sub(self.awake_ms);
        Some(self.clock.steady_ms + wait.min(LONGEST_SLEEP_MS))
    }

    /// While the disk is full no work is handed out, since its results could not be kept.
    pub fn set_disk_full(&mut self, is_full: bool) {
        if std::mem::replace(&mut self.disk_is_full, is_full) != is_full {
            self.fleet.changed_classes.extend(self.fleet.classes.keys().cloned());
        }
    }

    /// Nor while many results wait for the disk, so that they cannot fill the memory.
    pub fn set_disk_behind(&mut self, is_behind: bool) {
        self.disk_is_behind = is_behind;
    }

    fn store(&mut self, change: Change) {
        self.actions.push(Action::Store(change));
    }

    /// For changing a lane, whose waits are then looked at again.
    fn lane_mut(&mut self, id: &LaneId) -> Option<&mut Lane> {
        let lane = self.jobs.get_mut(&id.0)?.lanes.get_mut(&id.1)?;
        if !self.changed_lanes.contains(id) {
            self.changed_lanes.insert(id.clone());
        }
        Some(lane)
    }

    fn ask_planner(&mut self, (job, class): &LaneId, kind: RequestKind) {
        let Some(active) = self.jobs.get(job) else { return };
        let Some(lane) = active.lanes.get(class) else { return };
        let elapsed_ms = lane.budget.read(self.awake_ms);
        let wall_ms = self.clock.wall_ms;
        let request = Request { class: class.clone(), elapsed_ms, wall_ms, kind };
        self.actions.push(Action::AskPlanner(active.planner, request.into()));
    }
}
