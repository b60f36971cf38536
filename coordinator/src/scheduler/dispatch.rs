//! Which job gets a device's free slot. The slot is then reserved until its trial is ready.

use std::cmp::Reverse;

use farm_model::{ClassId, DeviceId};

use super::timers::Timer;
use super::{LaneId, Scheduler};
use crate::planner::Prepared;

/// Bounds the work between two events when a job starts on a large farm.
const SLOTS_PER_PASS: usize = 1024;
/// A job that turns out to have few trials must not have reserved a whole farm.
const MAX_OWED: usize = 512;

impl Scheduler {
    /// Offers a slot of each device with room in turn, so that a small job spreads over a class.
    pub(super) fn dispatch(&mut self) {
        if self.disk_is_full || self.disk_is_behind {
            return;
        }
        let mut slots_left = SLOTS_PER_PASS;
        for class in self.fleet.classes_with_free_devices() {
            while let Some(device) = self.fleet.first_free(&class) {
                if slots_left == 0 {
                    return self.timers.set_by(Timer::Dispatch, self.awake_ms);
                }
                slots_left -= 1;
                let turn = self.whose_turn(&device, &class);
                // The planner's next update lets the class go on.
                if turn.as_ref().is_some_and(|lane| !self.take_turn(lane, &device)) {
                    break;
                }
                self.fleet.pop_free(&class);
                if turn.is_some() {
                    self.fleet.mark_free(&device);
                }
            }
        }
    }

    /// The highest priority; among equals, whoever holds least of this device, then waited longest.
    fn whose_turn(&self, device: &DeviceId, class: &ClassId) -> Option<LaneId> {
        let slot = self.fleet.slots.get(device).filter(|slot| slot.device.class == *class)?;
        self.fleet.has_room(slot).then_some(())?;
        let waiting = self.jobs.values().flat_map(|active| {
            let lanes = active.lanes.iter().filter(|(own, lane)| {
                lane.has_sanitizer_trial_for(&slot.device)
                    || (lane.wants_slots() || lane.aimed.contains_key(device))
                        && active.may_use(own, &slot.device)
            });
            lanes.map(|(own, lane)| (&active.job, own, lane))
        });
        let (job, class, _) = waiting.min_by_key(|(job, _, lane)| {
            let leased = slot.leases.iter().map(|lease| self.leases[lease].lane.0);
            let held = leased.chain(slot.reserved.iter().copied()).filter(|by| *by == job.number);
            (Reverse(job.priority), held.count(), lane.last_turn)
        })?;
        Some((job.number, class.clone()))
    }

    /// Leases or reserves one slot. False if the lane's planner owes too much for that.
    fn take_turn(&mut self, id: &LaneId, device: &DeviceId) -> bool {
        let now = self.awake_ms;
        let turn = self.last_turn + 1;
        let lane = self.jobs.get(&id.0).and_then(|active| active.lanes.get(&id.1));
        let described = &self.fleet.slots[device].device;
        let sanitizes = lane.is_some_and(|lane| lane.has_sanitizer_trial_for(described));
        let has_allowance = sanitizes
            || lane.is_some_and(|lane| {
                lane.owed < MAX_OWED || !lane.ready.is_empty() || lane.aimed.contains_key(device)
            });
        let Some(lane) = has_allowance.then(|| self.lane_mut(id)).flatten() else { return false };
        lane.last_turn = turn;
        let prepared = match sanitizes {
            true => lane.for_sanitizer.pop_front(),
            false => lane.take_aimed(device).or_else(|| lane.ready.pop_front()),
        };
        if let Some(prepared) = prepared {
            self.grant(id, device, prepared);
        } else {
            if lane.reserved.is_empty() {
                lane.waiting_since_ms = now;
            }
            lane.reserved.push_back(device.clone());
            lane.owed += 1;
            lane.unasked += 1;
            self.fleet.slots.entry(device.clone()).and_modify(|slot| slot.reserved.push(id.0));
        }
        self.last_turn = turn;
        true
    }

    /// Leases a trial that has come from the planner to a device that waits for it.
    pub(super) fn place(&mut self, id: &LaneId, prepared: Prepared) {
        let Some(prepared) = self.aim(id, prepared) else { return };
        while let Some(device) = self.lane_mut(id).and_then(|lane| lane.reserved.pop_front()) {
            self.fleet.unreserve(&device, id.0);
            let slot = self.fleet.slots.get(&device).filter(|slot| self.fleet.has_room(slot));
            if slot.is_some_and(|slot| self.jobs[&id.0].may_use(&id.1, &slot.device))
                && !self.disk_is_full
            {
                return self.grant(id, &device, prepared);
            }
            self.fleet.mark_free(&device);
        }
        if let Some(lane) = self.lane_mut(id) {
            lane.ready.push_back(prepared);
        }
    }

    /// Frees the lane's reserved slots, but for the first `kept`.
    pub(super) fn cancel_reservations(&mut self, id: &LaneId, kept: usize) {
        let Some(lane) = self.lane_mut(id) else { return };
        for device in lane.reserved.split_off(kept.min(lane.reserved.len())) {
            self.fleet.unreserve(&device, id.0);
            self.fleet.mark_free(&device);
        }
    }
}
