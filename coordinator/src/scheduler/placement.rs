//! Trials that are for one device of their class, or for Oclgrind. Each waits in its lane for a slot there.

use farm_model::{DeviceId, DeviceState, Digest};
use farm_plan::Placement;

use super::fleet::Slot;
use super::timers::Timer;
use super::{LaneId, Scheduler};
use crate::planner::{Prepared, RequestKind};

impl Scheduler {
    fn can_take(&self, id: &LaneId, slot: &Slot) -> bool {
        self.fleet.state(slot) == DeviceState::Ready
            && self.jobs.get(&id.0).is_some_and(|active| active.may_use(&id.1, &slot.device))
    }

    /// `None` if it may go to any, or for a twin's trial, to none.
    fn device_for(&self, id: &LaneId, placement: &Placement) -> Option<DeviceId> {
        let usable = || self.fleet.serving(&id.1).filter(|slot| self.can_take(id, slot));
        let slot = match placement {
            Placement::Any => None,
            Placement::Preferably(device) => {
                self.fleet.slots.get(device).filter(|slot| self.can_take(id, slot))
            }
            Placement::Steady(_) if usable().nth(1).is_none() => None,
            // Other devices may come and go without changing which has the least digest.
            Placement::Steady(seed) => usable().min_by_key(|slot| {
                let id = slot.device.id.across_builds(&slot.device.info.build);
                Digest::of(format!("{seed}{id}"))
            }),
            Placement::TwinOf(first) => {
                let lane = &self.jobs.get(&id.0)?.lanes.get(&id.1)?;
                let waiting =
                    |slot: &Slot| lane.aimed.get(&slot.device.id).map_or(0, |trials| trials.len());
                let others = usable().filter(|slot| slot.device.id != *first);
                others.min_by_key(|slot| slot.leases.len() + waiting(slot))
            }
        };
        slot.map(|slot| slot.device.id.clone())
    }

    /// Gives the trial back if any device of its class may take it.
    pub(super) fn aim(&mut self, id: &LaneId, prepared: Prepared) -> Option<Prepared> {
        if prepared.trial.is_for_sanitizer() {
            self.lane_mut(id)?.for_sanitizer.push_back(prepared);
            let classes: Vec<_> = self.fleet.classes.keys().cloned().collect();
            classes.iter().for_each(|class| self.fleet.mark_class_free(class));
            return None;
        }
        match (self.device_for(id, &prepared.placement), &prepared.placement) {
            (Some(device), _) => {
                self.fleet.mark_free(&device);
                self.lane_mut(id)?.aimed.entry(device).or_default().push_back(prepared);
            }
            (None, Placement::TwinOf(_)) => {
                self.ask_planner(id, RequestKind::NoDevice(prepared.trial, String::new()))
            }
            (None, _) => return Some(prepared),
        }
        None
    }

    /// Finds other devices for the trials whose own can no longer take them.
    pub(super) fn aim_again(&mut self, id: &LaneId) {
        let lane = self.jobs.get(&id.0).and_then(|active| active.lanes.get(&id.1));
        let is_lost = |device: &&DeviceId| {
            self.fleet.slots.get(*device).is_none_or(|slot| !self.can_take(id, slot))
        };
        let lost: Vec<_> =
            lane.iter().flat_map(|lane| lane.aimed.keys()).filter(is_lost).cloned().collect();
        for device in lost {
            let trials = self.lane_mut(id).and_then(|lane| lane.aimed.remove(&device));
            trials.into_iter().flatten().for_each(|prepared| self.place(id, prepared));
            self.fleet.mark_serving_free(&id.1);
            self.timers.set_by(Timer::Dispatch, self.awake_ms);
        }
    }
}
