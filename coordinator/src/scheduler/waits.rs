//! What a lane waits for: its budget's end, devices that are away, and its planner.

use farm_model::{DeviceState, HostName};

use super::lane::can_sanitize;
use super::timers::Timer;
use super::{LaneId, Scheduler};
use crate::planner::RequestKind;

/// A quarantined device gets this long to pass a probe before its jobs give it up.
const QUARANTINE_GRACE_MS: u64 = 5000;
/// Reserved slots wait this long for a trial. Then they go to other jobs, whatever their priority.
const PLANNER_PATIENCE_MS: u64 = 1000;

impl Scheduler {
    /// Brings the changed lanes' budgets and timers up to date, and asks for their trials.
    pub(super) fn review_lanes(&mut self) {
        for class in std::mem::take(&mut self.fleet.changed_classes) {
            for (job, active) in &self.jobs {
                let lanes = active.lanes.iter();
                let lanes =
                    lanes.filter(|(own, lane)| class.may_serve(own) || lane.waits_for_sanitizer());
                self.changed_lanes.extend(lanes.map(|(own, _)| (*job, own.clone())));
            }
        }
        for id in std::mem::take(&mut self.changed_lanes) {
            self.aim_again(&id);
            self.review_lane(&id);
        }
    }

    fn review_lane(&mut self, id: &LaneId) {
        let now = self.awake_ms;
        let obstacle = self.obstacle(id);
        let Some(active) = self.jobs.get_mut(&id.0) else { return };
        self.timers.set_by(Timer::Publish(id.0), active.next_publish_ms());
        let Some(lane) = active.lanes.get_mut(&id.1) else { return };
        lane.budget.set_running(lane.is_spending_budget(), now);
        let reason = obstacle.as_ref().map(|(reason, _)| reason);
        if lane.blocked.as_ref().map(|(before, _)| before) != reason {
            lane.blocked = reason.map(|reason| (reason.clone(), now));
        }
        let is_timed = lane.budget.is_running() && !lane.planner_knows_budget_is_spent;
        let budget_ms = lane.report.budget_ms().filter(|_| is_timed);
        let blocked = lane.blocked.as_ref().zip(obstacle).filter(|_| !lane.is_giving_up);
        let deadlines = [
            budget_ms.map(|ms| now.saturating_add(ms.saturating_sub(lane.budget.read(now)))),
            blocked.map(|((_, since), (_, patience_ms))| since.saturating_add(patience_ms)),
            lane.reserved.front().map(|_| lane.waiting_since_ms + PLANNER_PATIENCE_MS),
        ];
        if let Some(time) = deadlines.into_iter().flatten().min() {
            self.timers.set_by(Timer::Lane(id.clone()), time);
        }
        if let count @ 1.. = std::mem::take(&mut lane.unasked) {
            self.ask_planner(id, RequestKind::Trials(count));
        }
    }

    /// Ends whichever of the lane's waits are over.
    pub(super) fn end_waits(&mut self, id: &LaneId) {
        let now = self.awake_ms;
        let obstacle = self.obstacle(id);
        let Some(lane) = self.lane_mut(id) else { return };
        let mut requests = Vec::new();
        if lane.report.budget_ms().is_some_and(|budget| lane.budget.read(now) >= budget)
            && !std::mem::replace(&mut lane.planner_knows_budget_is_spent, true)
        {
            requests.push(RequestKind::BudgetIsSpent);
        }
        if let (Some((before, since)), Some((reason, patience_ms))) = (&lane.blocked, obstacle)
            && *before == reason
            && now - since >= patience_ms
        {
            if lane.waits_for_sanitizer() {
                let trials = lane.for_sanitizer.drain(..).map(|prepared| prepared.trial);
                requests.extend(trials.map(|trial| RequestKind::NoDevice(trial, reason.clone())));
            } else if !std::mem::replace(&mut lane.is_giving_up, true) {
                let unleased = lane.ready.drain(..).chain(lane.for_sanitizer.drain(..));
                requests
                    .extend(unleased.map(|prepared| RequestKind::TakeBack(prepared.trial, None)));
                requests.push(RequestKind::GiveUp(reason));
            }
        }
        if !lane.reserved.is_empty() && now - lane.waiting_since_ms >= PLANNER_PATIENCE_MS {
            lane.is_slow = true;
            self.cancel_reservations(id, 0);
        }
        requests.into_iter().for_each(|request| self.ask_planner(id, request));
    }

    /// Why no device can take a lane's work, and how long that is worth waiting out.
    fn obstacle(&self, id: &LaneId) -> Option<(String, u64)> {
        let lane = self.jobs.get(&id.0)?.lanes.get(&id.1)?;
        let needs = lane.needs.as_ref()?;
        if self.disk_is_full {
            return Some((super::DISK_IS_FULL.into(), u64::MAX));
        }
        let (reason, patience_ms) = self.absence(id)?;
        let can_do_without = lane.waits_for_sanitizer() && !needs.sanitizer;
        Some((reason, if can_do_without { QUARANTINE_GRACE_MS } else { patience_ms }))
    }

    /// The obstacle of a lane whose devices are all out of service.
    fn absence(&self, (job, class): &LaneId) -> Option<(String, u64)> {
        let active = self.jobs.get(job)?;
        let lane = active.lanes.get(class).filter(|lane| lane.leases.is_empty())?;
        let is_for_sanitizer = lane.waits_for_sanitizer();
        let would_do = |device| match is_for_sanitizer {
            true => can_sanitize(device),
            false => active.may_use(class, device),
        };
        let mut away = None;
        let mut sick = None;
        let mut refused = None;
        let refusal_of = |name| Some((name, self.fleet.hosts.get::<HostName>(name)?.refusal?));
        let classes =
            self.fleet.classes.keys().filter(|own| own.may_serve(class) || is_for_sanitizer);
        let slots = classes.flat_map(|class| self.fleet.members(class));
        for slot in slots.filter(|slot| would_do(&slot.device)) {
            refused = refused.or_else(|| refusal_of(&slot.device.host));
            match self.fleet.state(slot) {
                DeviceState::Ready | DeviceState::Busy => return None,
                state @ (DeviceState::Offline | DeviceState::Drained) => away = Some((slot, state)),
                state @ (DeviceState::Quarantined | DeviceState::Broken) => {
                    sick = Some((slot, state));
                }
            }
        }
        if !lane.report.upload.is_empty() {
            // The devices of a job's own driver are not on record while their agent is away.
            let hosts = self.fleet.hosts.iter().filter(|(_, host)| host.accepts_drivers);
            refused = refused.or(hosts.filter_map(|(name, _)| refusal_of(name)).next());
        }
        // An upgrade may take days, and must cost no queued work.
        if let Some((host, refusal)) = refused {
            return Some((format!("{host} is offline: {refusal}"), u64::MAX));
        }
        Some(match (away, sick) {
            (Some((slot, state)), _) => {
                (format!("{} is {state}", slot.device.id), self.settings.device_wait_ms)
            }
            (None, Some((slot, state))) => {
                let reason = slot.device.reason.lines().next().unwrap_or_default();
                (format!("{} is {state}: {reason}", slot.device.id), QUARANTINE_GRACE_MS)
            }
            (None, None) if is_for_sanitizer => {
                ("no agent has Oclgrind".into(), QUARANTINE_GRACE_MS)
            }
            (None, None) if !lane.report.upload.is_empty() => {
                ("no agent has loaded its driver".into(), self.settings.device_wait_ms)
            }
            (None, None) => {
                ("its devices are gone, or their driver changed".into(), QUARANTINE_GRACE_MS)
            }
        })
    }
}
