//! What is true of the scheduler whenever its actions have been taken.

use std::collections::HashSet;

use farm_model::JobState;

use super::Scheduler;
use super::leases::LeaseState;

impl Scheduler {
    /// Panics if the state contradicts itself. The simulation calls it after every event.
    pub fn check_invariants(&self) {
        let mut trials = HashSet::new();
        for (id, lease) in &self.leases {
            let lane = &self.jobs[&lease.lane.0].lanes[&lease.lane.1];
            assert!(lane.leases.contains(id), "a lease is missing from its lane");
            let Some(trial) = lease.running_trial() else { continue };
            let slot = &self.fleet.slots[&lease.device];
            assert!(slot.leases.contains(id), "a lease is missing from its device");
            assert_eq!(slot.session, Some(lease.session), "a lease outlived its agent's stream");
            let may_take_it = if trial.is_for_sanitizer() {
                slot.device.sanitizer
            } else {
                slot.device.class.may_serve(&lease.lane.1)
            };
            assert!(may_take_it, "a lease is on a device of another class");
            assert!(trials.insert((lease.lane.0, &lease.lane.1, &trial.key)), "two leases");
        }
        let mut in_lanes = 0;
        for (job, active) in &self.jobs {
            assert_eq!(active.job.state, JobState::Running);
            assert!(!active.lanes.is_empty(), "a job with nothing left to do is running");
            for (class, lane) in &active.lanes {
                in_lanes += lane.leases.len();
                assert!(lane.reserved.len() <= lane.owed, "a slot waits for no trial");
                for prepared in
                    lane.aimed.values().chain([&lane.ready, &lane.for_sanitizer]).flatten()
                {
                    let is_new = trials.insert((*job, class, &prepared.trial.key));
                    assert!(is_new, "a trial is out twice");
                }
            }
        }
        assert_eq!(in_lanes, self.leases.len(), "a lease leaked");
        for (id, slot) in &self.fleet.slots {
            assert!(self.fleet.classes[&slot.device.class].contains(id));
            assert!(slot.session.is_none_or(|session| self.fleet.sessions.contains_key(&session)));
            for lease in &slot.leases {
                assert!(!matches!(self.leases[lease].state, LeaseState::Reported), "a slot leaked");
            }
            for job in &slot.reserved {
                let mut lanes = self.jobs[job].lanes.values();
                assert!(lanes.any(|lane| lane.reserved.contains(id)), "a reservation leaked");
            }
        }
    }
}
