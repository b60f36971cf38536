//! The scheduler: a synchronous state machine. Its methods are the events, and what they cause
//! comes out of [`Scheduler::take_actions`]. It has no sockets, clock or disk.

mod dispatch;
mod fleet;
mod invariants;
mod jobs;
mod lane;
mod leases;

use std::collections::{BTreeMap, HashMap};

use farm_workload::model::{
    ClassId, DeviceId, Host, Job, JobDefinition, LeaseId, Ticket, TrialResult,
};
use farm_workload::work::Work;

use self::fleet::Fleet;
pub use self::fleet::{NameTaken, SessionId};
pub use self::jobs::ActiveJob;
pub use self::lane::Lane;
use self::leases::Lease;

/// A stall of the coordinator itself is charged neither to budgets nor to agents.
const LONGEST_TICK_MS: u64 = 1000;
/// A small farm is looked over at every tick, and a large one less often, at the same cost.
const LEASES_SWEPT_PER_MS: u64 = 64;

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

/// Something to store. The changes from one event are committed together or not at all.
#[derive(Clone, Debug)]
pub enum Change {
    Job(Job),
    Definition {
        job: u64,
        definition: Box<JobDefinition>,
    },
    Result {
        job: u64,
        result: Box<TrialResult>,
    },
    /// The attempts so far of a trial that has no result yet.
    Attempts {
        job: u64,
        unfinished: Box<TrialResult>,
    },
    Host(Host),
    Drained(DeviceId, bool),
}

#[derive(Debug)]
pub enum Action {
    Store(Change),
    Lease(SessionId, Box<(Ticket, Work)>),
    Probe(SessionId, DeviceId),
    /// Must wait until every earlier change is on disk: the agent forgets the lease's report.
    Release(SessionId, LeaseId),
    /// Must wait likewise, so that users see nothing that a crash could take back.
    Publish(Job),
    Disconnect(SessionId),
}

/// A job's number and one of its classes.
type LaneId = (u64, ClassId);

pub struct Scheduler {
    settings: Settings,
    /// Signs tickets. It is stored, so tickets outlive a restart.
    secret: [u8; 32],
    clock: Clock,
    /// Advances with the clock, except while the coordinator itself is stalled.
    awake_ms: u64,
    /// When all leases and devices are next looked over.
    next_sweep_ms: u64,
    fleet: Fleet,
    jobs: BTreeMap<u64, ActiveJob>,
    last_job: u64,
    leases: HashMap<LeaseId, Lease>,
    last_lease: u64,
    disk_is_full: bool,
    actions: Vec<Action>,
}

impl Scheduler {
    /// Leases are numbered from `last_lease`, which must be far from any earlier run's numbers.
    pub fn new(settings: Settings, secret: [u8; 32], last_job: u64, last_lease: u64) -> Self {
        Self {
            settings,
            secret,
            clock: Clock::default(),
            awake_ms: 0,
            next_sweep_ms: 0,
            fleet: Fleet::default(),
            jobs: BTreeMap::new(),
            last_job,
            leases: HashMap::new(),
            last_lease,
            disk_is_full: false,
            actions: Vec::new(),
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// While the disk is full no work is handed out, since its results could not be kept.
    pub fn set_disk_full(&mut self, full: bool) {
        self.disk_is_full = full;
    }

    /// Time has passed. Call it several times a second.
    pub fn tick(&mut self, clock: Clock) {
        let passed = clock.steady_ms.saturating_sub(self.clock.steady_ms).min(LONGEST_TICK_MS);
        self.clock = clock;
        self.awake_ms += passed;
        self.expire_sessions();
        self.advance_lanes(passed);
        if self.awake_ms >= self.next_sweep_ms {
            self.next_sweep_ms = self.awake_ms + self.leases.len() as u64 / LEASES_SWEPT_PER_MS;
            self.release_unwanted();
            self.fill_all();
        }
        self.publish_progress();
    }

    fn store(&mut self, change: Change) {
        self.actions.push(Action::Store(change));
    }
}
