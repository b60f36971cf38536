//! What is true of the scheduler between any two events.

use std::collections::BTreeSet;

use farm_workload::model::JobState;

use super::Scheduler;

impl Scheduler {
    /// Panics if the state contradicts itself. The simulation calls it after every event.
    pub fn check_invariants(&self) {
        for (id, lease) in &self.leases {
            let slot = &self.fleet.slots[&lease.ticket.device];
            assert!(slot.leases.contains(id), "a lease is missing from its device");
            assert_eq!(slot.session, Some(lease.session), "a lease outlived its agent's stream");
            assert_eq!(slot.device.class, lease.lane.1, "a lease is on a device of another class");
            let lane = &self.jobs[&lease.lane.0].lanes[&lease.lane.1];
            assert_eq!(
                lane.leases.get(&lease.ticket.trial.key),
                Some(id),
                "a trial has two leases"
            );
        }
        let on_devices: usize = self.fleet.slots.values().map(|slot| slot.leases.len()).sum();
        let lanes = || self.jobs.values().flat_map(|active| active.lanes.values());
        let in_lanes: usize = lanes().map(|lane| lane.leases.len()).sum();
        assert_eq!(
            (on_devices, in_lanes),
            (self.leases.len(), self.leases.len()),
            "a lease leaked"
        );
        for lane in lanes() {
            let mut keys: BTreeSet<_> = lane.leases.keys().collect();
            assert!(
                lane.returned.iter().all(|trial| keys.insert(&trial.key)),
                "a trial is out twice"
            );
        }
        for active in self.jobs.values() {
            assert_eq!(active.job.state, JobState::Running);
            assert!(!active.lanes.is_empty(), "a job with nothing left to do is running");
        }
        for slot in self.fleet.slots.values() {
            assert!(self.fleet.classes[&slot.device.class].contains(&slot.device.id));
            assert!(slot.session.is_none_or(|session| self.fleet.sessions.contains_key(&session)));
        }
    }
}
