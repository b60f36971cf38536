//! Jobs: starting, pausing, showing their progress, and ending.

use std::collections::BTreeMap;
use std::sync::Arc;

use farm_model::selector::Selector;
use farm_model::{
    ClassId, ClassReport, Device, Job, JobDefinition, JobId, JobPriors, JobState, Proposal,
};

use super::timers::Timer;
use super::{Action, Lane, LaneId, PlannerId, PlannerSource, Scheduler};
use crate::change::Change;
use crate::planner::{Planner, RequestKind, Update};

const PUBLISH_EVERY_MS: u64 = 200;

/// A job that has been admitted, and has yet to get its number.
pub struct NewJob {
    pub job: Job,
    pub selector: Selector,
    pub definition: JobDefinition,
    pub priors: JobPriors,
    pub planner: Box<Planner>,
    /// From the planner's first step, so that the job is stored with its reports.
    pub first_update: Update,
}

impl NewJob {
    /// Shortens its default deadlines, now and after a restart.
    pub fn limit_timeouts(&mut self, limit_ms: Option<u64>) {
        self.definition.max_timeout_ms = limit_ms;
        self.planner.max_timeout_ms = limit_ms;
    }
}

pub(super) struct ActiveJob {
    /// Its reports are current only for classes that have ended.
    pub job: Job,
    pub planner: PlannerId,
    /// The classes that have not ended.
    pub lanes: BTreeMap<ClassId, Lane>,
    selector: Selector,
    published: Option<Job>,
    published_ms: u64,
}

impl ActiveJob {
    /// Whether a device may take the trials of one of its running classes, other than Oclgrind's.
    pub fn may_use(&self, class: &ClassId, device: &Device) -> bool {
        let Some(Lane { needs: Some(needs), report, .. }) = self.lanes.get(class) else {
            return false;
        };
        device.class.may_serve(class)
            && device.upload == report.upload
            && report.only_device().is_none_or(|only| *only == device.id)
            && needs.are_met_by(device)
            && self.selector.matches(device)
    }

    /// Until it has, a resumed job's counts are those of its last save, and must not be shown.
    pub fn has_heard_from_planner(&self) -> bool {
        self.lanes.values().all(|lane| lane.needs.is_some())
    }

    pub fn next_publish_ms(&self) -> u64 {
        self.published_ms + PUBLISH_EVERY_MS
    }

    fn snapshot(&self, now: u64) -> Job {
        let current = |report: &ClassReport| match self.lanes.get(&report.class) {
            Some(lane) => lane.snapshot(now),
            None => report.clone(),
        };
        Job { classes: self.job.classes.iter().map(current).collect(), ..self.job.clone() }
    }
}

impl Scheduler {
    pub(super) fn job_number(&self, id: &JobId) -> Option<u64> {
        self.jobs.values().find(|active| active.job.id == *id).map(|active| active.job.number)
    }

    pub fn submit(&mut self, new: NewJob) {
        self.last_job += 1;
        let job = Job { number: self.last_job, submitted_at: self.clock.wall_ms, ..new.job };
        let definition = new.definition.into();
        let priors = new.priors;
        self.store(Change::Definition { job: job.number, definition, priors });
        let planner = self.activate(job, new.selector, PlannerSource::Given(new.planner));
        self.planner_updated(planner, new.first_update);
    }

    /// Continues a job that was read from the store, where all of its results must be by now.
    pub fn resume(&mut self, stored: Job, selector: Selector) {
        if !self.jobs.contains_key(&stored.number) {
            let job = Job { state: JobState::Running, ..stored };
            self.activate(job.clone(), selector, PlannerSource::Stored(job.into()));
        }
    }

    fn activate(&mut self, job: Job, selector: Selector, source: PlannerSource) -> PlannerId {
        self.last_planner += 1;
        let planner = PlannerId { job: job.number, serial: self.last_planner };
        let running = job.classes.iter().filter(|report| report.state == JobState::Running);
        let lane = |report: &ClassReport| {
            (report.class.clone(), Lane { report: report.clone(), ..Lane::default() })
        };
        let lanes = running.map(lane).collect();
        let active = ActiveJob { job, planner, lanes, selector, published: None, published_ms: 0 };
        self.jobs.insert(planner.job, active);
        self.actions.push(Action::StartPlanner(planner, source));
        planner
    }

    /// Stops a running job, so that it can be resumed from its results.
    pub fn pause(&mut self, id: &JobId) {
        let Some(number) = self.job_number(id) else { return };
        for id in self.lanes_of(number) {
            self.vacate(&id);
        }
        self.jobs.entry(number).and_modify(|active| active.job.state = JobState::Paused);
        self.save(number);
    }

    pub fn end(&mut self, id: &JobId, state: JobState, note: &str) {
        if let Some(number) = self.job_number(id) {
            self.end_job(number, state, note);
        }
    }

    pub fn propose(&mut self, id: &JobId, proposals: Arc<[Proposal]>) {
        for lane in self.job_number(id).map(|number| self.lanes_of(number)).unwrap_or_default() {
            self.ask_planner(&lane, RequestKind::Propose(proposals.clone()));
        }
    }

    /// Ends every class that is still running.
    pub(super) fn end_job(&mut self, number: u64, state: JobState, note: &str) {
        for id in self.lanes_of(number) {
            let report = self.jobs[&number].lanes[&id.1].report.clone();
            self.close_lane(&id, ClassReport { state, note: note.into(), ..report });
        }
        self.save(number);
    }

    fn lanes_of(&self, number: u64) -> Vec<LaneId> {
        self.jobs[&number].lanes.keys().map(|class| (number, class.clone())).collect()
    }

    /// Takes the lane off its devices.
    fn vacate(&mut self, id: &LaneId) {
        self.cancel_reservations(id, 0);
        for lease in self.lane_mut(id).map(|lane| lane.leases.clone()).unwrap_or_default() {
            self.release(lease);
        }
    }

    pub(super) fn close_lane(&mut self, id: &LaneId, mut report: ClassReport) {
        self.vacate(id);
        let Some(active) = self.jobs.get_mut(&id.0) else { return };
        let Some(lane) = active.lanes.remove(&id.1) else { return };
        report.elapsed_ms = report.elapsed_ms.max(lane.budget.read(self.awake_ms));
        if let Some(entry) = active.job.classes.iter_mut().find(|entry| entry.class == id.1) {
            *entry = report;
        }
    }

    /// Stores and publishes a job's state. A job that is no longer running leaves the scheduler.
    pub(super) fn save(&mut self, number: u64) {
        let Some(active) = self.jobs.get_mut(&number) else { return };
        if active.lanes.is_empty() {
            let states =
                active.job.classes.iter().filter(|class| !class.skipped).map(|class| class.state);
            // Cancelled outranks failed, which outranks succeeded.
            active.job.state = states.max().unwrap_or(JobState::Failed);
            active.job.finished_at = Some(self.clock.wall_ms);
        }
        let job = active.snapshot(self.awake_ms);
        active.published = None;
        if job.state != JobState::Running {
            self.actions.push(Action::StopPlanner(active.planner));
            self.jobs.remove(&number);
        }
        self.store(Change::Job(job.clone()));
        self.actions.push(Action::Publish(job));
    }

    pub(super) fn publish_progress(&mut self, number: u64) {
        let active = self.jobs.get_mut(&number).filter(|active| active.has_heard_from_planner());
        let Some(active) = active else { return };
        active.published_ms = self.awake_ms;
        if active.lanes.values().any(|lane| lane.budget.is_running()) {
            self.timers.set_by(Timer::Publish(number), active.next_publish_ms());
        }
        let job = active.snapshot(self.awake_ms);
        if active.published.as_ref() != Some(&job) {
            active.published = Some(job.clone());
            self.actions.push(Action::Publish(job));
        }
    }
}
