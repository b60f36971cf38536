//! What goes wrong in a schedule, and what must be true once it stops.

use farm_coordinator::engine::{Command, Event};
use farm_model::selector::Selector;
use farm_model::*;
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::jobs::{self, Kind};
use crate::world::World;

impl World {
    pub fn submit_any(&mut self) {
        // Compiling the installed suite's skip list takes longer than a whole schedule.
        let kinds =
            [(Kind::Tuning, 10), (Kind::Suite, 9), (Kind::InstalledSuite, 1), (Kind::Fuzzing, 3)];
        let request = kinds.choose_weighted(&mut self.rng, |kind| kind.1).unwrap().0.request();
        let priority = self.rng.random_range(0..2);
        // Every test is then aimed at one device, and every failure goes on to a twin.
        let has_twins = self.rng.random_bool(0.5);
        let aim = |name| (name, self.agents[0].host().devices.remove(0).id);
        let failed_on =
            crate::jobs::test_names().filter(|_| has_twins).map(|name| aim(name.into())).collect();
        self.submit(
            JobRequest { priority, ..request },
            &Priors { has_twins, failed_on, ..Priors::default() },
        );
    }

    pub fn step_or_fail(&mut self) {
        if !self.rng.random_bool(0.08) {
            return self.step();
        }
        let agent = self.agents.iter_mut().choose(&mut self.rng).unwrap();
        // Users can only steer a job whose state they have been shown.
        let job = self.shown.values().choose(&mut self.rng).map(|job| job.id.clone());
        match (self.rng.random_range(0..36), job) {
            (0..2, _) => {
                self.count("coordinator killed");
                self.restart_coordinator();
            }
            (kind @ 2..10, _) => {
                if kind < 5 {
                    agent.instance += 1;
                    agent.held.clear();
                }
                // The coordinator does not always learn that a stream has broken.
                self.events.extend(agent.hang_up().filter(|_| kind % 2 == 0).map(Event::AgentLeft));
            }
            (kind @ 10..18, _) => agent.is_cut_off = kind < 12,
            (kind @ 18..24, _) => agent.set_sick(kind < 20),
            (24..26, _) => agent.send_reports_again(),
            (kind @ 26..28, _) => self.set_disk_full(kind == 26 && self.submitted > 1),
            (28, _) if self.submitted < 3 => self.submit_any(),
            (29, Some(job)) if self.rng.random_bool(0.3) => self.steer(Command::Cancel(job)),
            (30, Some(job)) => self.steer(Command::Pause(job)),
            (31..33, _) => self.resume_paused(),
            (kind @ 33.., _) => {
                let thread = self.planners.values_mut().choose(&mut self.rng);
                thread.into_iter().for_each(|thread| thread.is_stuck = kind == 33);
            }
            _ => {}
        }
    }

    fn set_disk_full(&mut self, is_full: bool) {
        if is_full {
            self.count("disk filled");
        }
        self.disk_is_full = is_full;
        self.events.push_back(Event::DiskIsFull(is_full));
    }

    /// As the coordinator does, it waits for a job that is resuming.
    fn steer(&mut self, command: Command) {
        if !self.disk_is_full {
            self.wait_for_resuming_jobs();
            self.command(command);
            // It overtakes what planners and agents have sent.
            self.events.rotate_right(1);
        }
    }

    fn wait_for_resuming_jobs(&mut self) {
        if !self.resuming.is_empty() {
            self.planners.values_mut().for_each(|thread| thread.is_stuck = false);
            self.settle();
        }
    }

    fn resume_paused(&mut self) {
        let is_paused = |job: &Job| job.state == JobState::Paused;
        if self.disk_is_full || !self.disk.jobs.values().any(is_paused) {
            return;
        }
        // Steering one job is never concurrent.
        self.wait_for_resuming_jobs();
        self.settle();
        for job in self.disk.jobs.values().filter(|job| is_paused(job)).cloned().collect::<Vec<_>>()
        {
            self.count("job resumed");
            self.resuming.insert(job.number);
            self.command(Command::Resume(job.into(), Selector::default()));
        }
    }

    /// Once the faults stop, every job must end, whole and with its true verdicts.
    pub fn heal_and_finish(&mut self) {
        self.set_disk_full(false);
        self.planners.values_mut().for_each(|thread| thread.is_stuck = false);
        for agent in &mut self.agents {
            agent.is_cut_off = false;
            agent.set_sick(false);
        }
        self.settle();
        self.resume_paused();
        for steps in 0.. {
            assert!(steps < 20_000, "a job never ended");
            self.step();
            if self.disk.jobs.values().all(|job| job.state.is_finished()) {
                break;
            }
        }
        self.settle();
        let is_kept = |number| self.disk.jobs.contains_key(number);
        assert!(self.shown.keys().all(is_kept) || self.tally.contains_key("disk filled"));
        for job in self.disk.jobs.values().cloned().collect::<Vec<_>>() {
            let shown = self.shown.get(&job.number).filter(|shown| shown.state.is_finished());
            // A crash may come between a job's last commit and its being shown.
            assert!(
                shown == Some(&job)
                    || shown.is_none() && self.tally.contains_key("coordinator killed")
            );
            let (task, results) =
                (&self.disk.definitions[&job.number].0.request.task, self.disk.results(job.number));
            let was_retried = results
                .iter()
                .flat_map(|result| &result.outcome.attempts)
                .any(|attempt| attempt.status == Status::NotRun);
            let kind = match job.state {
                JobState::Cancelled => "job cancelled",
                // A quarantine can outlast its grace, and must then be the reason given.
                _ if job
                    .classes
                    .iter()
                    .any(|class| class.note.words.contains("is quarantined")) =>
                {
                    "job given up"
                }
                _ => jobs::check(&job, task, results),
            };
            self.count(kind);
            if was_retried {
                self.count("trial retried");
            }
        }
    }
}
