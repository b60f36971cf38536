//! The scheduler's books for one job on one device class.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use farm_model::{ClassReport, Device, DeviceId, LeaseId, Reason, ReasonKind, Stage, Trial};
use farm_plan::DeviceNeeds;

use crate::planner::Prepared;

#[derive(Default)]
pub(super) struct Lane {
    /// As the planner last gave it.
    pub report: ClassReport,
    /// `None` until the planner's first update.
    pub needs: Option<DeviceNeeds>,
    pub leases: BTreeSet<LeaseId>,
    /// Devices that keep a slot free for a trial that the planner is getting ready.
    pub reserved: VecDeque<DeviceId>,
    /// When the planner last gave a trial, or the first reservation was made.
    pub waiting_since_ms: u64,
    /// How many trials the planner owes, and how many of them it has yet to be asked for.
    pub owed: usize,
    pub unasked: usize,
    /// Trials that came when their slot was gone.
    pub ready: VecDeque<Prepared>,
    /// Trials that wait for one device. No queue here is empty.
    pub aimed: BTreeMap<DeviceId, VecDeque<Prepared>>,
    /// Trials that wait for any host that has Oclgrind, whatever its devices are.
    pub for_sanitizer: VecDeque<Prepared>,
    pub is_out_of_trials: bool,
    /// No slot is kept for it until its planner has caught up.
    pub is_slow: bool,
    pub is_giving_up: bool,
    pub abandoned_stage: Option<Stage>,
    pub budget: Stopwatch,
    pub planner_knows_budget_is_spent: bool,
    /// Why no device can take its work, and since when.
    pub blocked: Option<(String, u64)>,
    /// When it last had its turn, as a count of all turns, so that equals alternate.
    pub last_turn: u64,
}

#[derive(Default)]
pub(super) struct Stopwatch {
    counted_ms: u64,
    running_since_ms: Option<u64>,
}

impl Stopwatch {
    pub fn read(&self, now: u64) -> u64 {
        self.counted_ms + self.running_since_ms.map_or(0, |since| now - since)
    }

    pub fn set_running(&mut self, is_running: bool, now: u64) {
        (self.counted_ms, self.running_since_ms) = (self.read(now), is_running.then_some(now));
    }

    pub fn is_running(&self) -> bool {
        self.running_since_ms.is_some()
    }

    pub fn raise_to(&mut self, elapsed_ms: u64, now: u64) {
        self.counted_ms += elapsed_ms.saturating_sub(self.read(now));
    }
}

pub(super) fn can_sanitize(device: &Device) -> bool {
    device.sanitizer && device.upload.is_empty()
}

impl Lane {
    /// Whether a free slot is of any use to it.
    pub fn wants_slots(&self) -> bool {
        self.needs.is_some()
            && !self.is_giving_up
            && (!self.ready.is_empty() || !self.is_out_of_trials && !self.is_slow)
    }

    pub fn take_aimed(&mut self, device: &DeviceId) -> Option<Prepared> {
        let prepared = self.aimed.get_mut(device)?.pop_front();
        self.aimed.retain(|_, queue| !queue.is_empty());
        prepared
    }

    /// Takes a trial out of those that wait for a slot. False if it is not among them.
    pub fn withdraw(&mut self, trial: &Trial) -> bool {
        let queues = self.aimed.values_mut().chain([&mut self.ready, &mut self.for_sanitizer]);
        let was_there = queues.into_iter().any(|queue| {
            let position = queue.iter().position(|prepared| prepared.trial == *trial);
            position.and_then(|position| queue.remove(position)).is_some()
        });
        self.aimed.retain(|_, queue| !queue.is_empty());
        was_there
    }

    pub fn has_sanitizer_trial_for(&self, device: &Device) -> bool {
        !self.for_sanitizer.is_empty() && can_sanitize(device)
    }

    /// Whether the only trials that it has to hand out are Oclgrind's.
    pub fn waits_for_sanitizer(&self) -> bool {
        !self.for_sanitizer.is_empty() && !self.wants_slots() && self.aimed.is_empty()
    }

    /// A budget is spent only while the lane has the devices' attention, or could have it, and
    /// not while it waits behind another job, for an agent, or for a session's caller.
    pub fn is_spending_budget(&self) -> bool {
        let is_searching =
            self.is_out_of_trials && self.ready.is_empty() && !self.report.is_session();
        !self.leases.is_empty() || self.owed > 0 || is_searching
    }

    /// Its report, with the time spent and what it waits for.
    pub fn snapshot(&self, now: u64) -> ClassReport {
        let mut report = self.report.clone();
        report.elapsed_ms = report.elapsed_ms.max(self.budget.read(now));
        if let Some((reason, _)) = &self.blocked {
            report.note = Reason::new(ReasonKind::Waiting, reason);
        } else if self.leases.is_empty()
            && self.last_turn == 0
            && report.trials() == report.reused
            && !report.is_session()
        {
            report.note = "queued".into();
        }
        report
    }
}
