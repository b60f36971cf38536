//! What a job's planner tells the scheduler.

use farm_model::{JobState, Stage};

use super::{LaneId, PlannerId, Scheduler};
use crate::change::Change;
use crate::planner::{ClassUpdate, Update};

impl Scheduler {
    fn is_current(&self, planner: PlannerId) -> bool {
        self.jobs.get(&planner.job).is_some_and(|active| active.planner == planner)
    }

    pub fn planner_updated(&mut self, planner: PlannerId, update: Update) {
        if !self.is_current(planner) {
            return;
        }
        let job = planner.job;
        for unfinished in update.unfinished {
            self.store(Change::Attempts { job, unfinished: unfinished.into() });
        }
        for result in update.results {
            self.store(Change::Result { job, result: result.into() });
        }
        // After the results, so that the acknowledgements wait for them to reach the disk.
        update.reported.into_iter().for_each(|lease| self.release(lease));
        let was_unknown = !self.jobs[&job].has_heard_from_planner();
        let mut has_ended_a_class = false;
        for class in update.classes {
            let id = (job, class.report.class.clone());
            if class.report.state == JobState::Running {
                self.update_lane(&id, class);
            } else {
                self.close_lane(&id, class.report);
                has_ended_a_class = true;
            }
        }
        if has_ended_a_class || was_unknown {
            self.save(job);
        }
    }

    /// The planner is gone, so the job cannot go on.
    pub fn planner_failed(&mut self, planner: PlannerId, reason: &str) {
        if self.is_current(planner) {
            self.end_job(planner.job, JobState::Failed, reason);
        }
    }

    fn update_lane(&mut self, id: &LaneId, update: ClassUpdate) {
        let now = self.awake_ms;
        let answers = update.answers;
        let Some(lane) = self.lane_mut(id) else { return };
        let wanted_slots = lane.wants_slots();
        lane.budget.raise_to(update.report.elapsed_ms, now);
        (lane.report, lane.needs) = (update.report, Some(update.needs));
        lane.is_out_of_trials = update.is_out_of_trials;
        lane.owed -= answers.trials.len() + answers.declined;
        lane.is_slow &= lane.owed > 0;
        if !answers.trials.is_empty() {
            lane.waiting_since_ms = now;
        }
        let before = std::mem::replace(&mut lane.abandoned_stage, update.abandoned_stage);
        let owed = lane.owed;
        answers.trials.into_iter().for_each(|prepared| self.place(id, prepared));
        self.cancel_reservations(id, owed);
        for (lease, is_granted) in answers.claims {
            self.claim_answered(lease, is_granted);
        }
        if let Some(stage) = update.abandoned_stage.filter(|stage| before != Some(*stage)) {
            self.abandon(id, stage);
        }
        if self.lane_mut(id).is_some_and(|lane| lane.wants_slots()) && !wanted_slots {
            self.fleet.mark_serving_free(&id.1);
        }
    }

    fn abandon(&mut self, id: &LaneId, stage: Stage) {
        let Some(lane) = self.lane_mut(id) else { return };
        lane.ready.retain(|prepared| prepared.trial.stage() != stage);
        for lease in lane.leases.clone() {
            if self.leases[&lease].running_trial().is_some_and(|trial| trial.stage() == stage) {
                self.release(lease);
            }
        }
    }
}
