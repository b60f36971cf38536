//! Which job's trial a device gets next.

use std::cmp::Reverse;

use farm_workload::model::{ClassId, DeviceId, Outcome, Status};

use super::{LaneId, Scheduler};

/// Bounds one event's work when a job's trials turn out unrunnable one after another.
const MAX_DRAWS: usize = 64;
/// Likewise, and its memory, when a job starts on a large farm. The next tick goes on.
const MAX_GRANTS: u64 = 1024;

impl Scheduler {
    /// Gives every device with room a lease in turn, so that a small job spreads over a class.
    pub(super) fn fill_all(&mut self) {
        let mut classes: Vec<_> =
            self.jobs.values().flat_map(|job| job.lanes.keys().cloned()).collect();
        classes.sort();
        classes.dedup();
        let last_allowed = self.last_lease + MAX_GRANTS;
        for class in classes {
            let hungry = self.fleet.members(&class).filter(|slot| self.fleet.has_room(slot));
            let mut hungry: Vec<_> =
                hungry.map(|slot| (slot.leases.len(), slot.device.id.clone())).collect();
            hungry.sort();
            while !hungry.is_empty() {
                hungry.retain(|(_, device)| {
                    self.last_lease < last_allowed && self.has_work(&class) && self.offer(device)
                });
            }
        }
        if self.last_lease >= last_allowed {
            self.next_sweep_ms = self.awake_ms;
        }
    }

    pub(super) fn fill(&mut self, device: &DeviceId) {
        while self.offer(device) {}
    }

    fn has_work(&self, class: &ClassId) -> bool {
        self.jobs.values().any(|job| job.lanes.get(class).is_some_and(|lane| !lane.is_dry))
    }

    /// Leases one trial to a device, if it has room and some job has work for it.
    fn offer(&mut self, device: &DeviceId) -> bool {
        for _ in 0..MAX_DRAWS {
            let Some(id) = self.whose_turn(device) else { return false };
            let Some(lane) = self.lane_mut(&id) else { return false };
            let Some(trial) = lane.next() else {
                lane.is_dry = true;
                continue;
            };
            if let Some(outcome) = lane.plan.foregone(&trial) {
                self.record(&id, trial, outcome);
                continue;
            }
            match lane.plan.work(&trial) {
                Ok(work) => {
                    self.grant(&id, device, trial, work);
                    return true;
                }
                Err(error) => {
                    self.record(&id, trial, Outcome::new(Status::LaunchError, error.to_string()))
                }
            }
        }
        false
    }

    /// The highest priority; among equals, whoever holds least of this device, then waited longest.
    fn whose_turn(&self, device: &DeviceId) -> Option<LaneId> {
        let slot = self.fleet.slots.get(device).filter(|slot| self.fleet.has_room(slot))?;
        if self.disk_is_full {
            return None;
        }
        let class = &slot.device.class;
        let waiting = self.jobs.values().filter_map(|active| {
            let lane = active.lanes.get(class)?;
            let eligible =
                !lane.is_dry && lane.accepts(&slot.device) && active.selector.matches(&slot.device);
            eligible.then_some((&active.job, lane))
        });
        let (job, _) = waiting.min_by_key(|(job, lane)| {
            let held = slot.leases.iter().filter(|lease| self.leases[lease].lane.0 == job.number);
            (Reverse(job.priority), held.count(), lane.last_served)
        })?;
        Some((job.number, class.clone()))
    }
}
