//! Jobs: starting, recording results, and ending.

use std::collections::BTreeMap;

use farm_workload::model::{
    ClassId, DeviceState, Job, JobDefinition, JobId, JobState, Outcome, Status, Trial, TrialResult,
};
use farm_workload::selector::Selector;

use super::{Action, Change, Lane, LaneId, Scheduler};

/// A quarantined device gets this long to pass a probe before its jobs give it up.
const QUARANTINE_GRACE_MS: u64 = 5000;
/// A class that ends for want of devices lists its remaining trials as not run, up to this many.
const MAX_NOT_RUN: u64 = 10_000;
const PUBLISH_EVERY_MS: u64 = 200;

pub struct ActiveJob {
    /// Its reports are current only for classes that have ended.
    pub(super) job: Job,
    pub(super) selector: Selector,
    /// The classes that have not ended.
    pub(super) lanes: BTreeMap<ClassId, Lane>,
    results: u64,
    published: Option<Job>,
    published_ms: u64,
}

impl ActiveJob {
    pub fn new(job: Job, selector: Selector, lanes: Vec<Lane>) -> Self {
        let lanes = lanes.into_iter().map(|lane| (lane.report.class.clone(), lane)).collect();
        let mut active =
            Self { job, selector, lanes, results: 0, published: None, published_ms: 0 };
        active.introduce_lanes();
        active
    }

    fn introduce_lanes(&mut self) {
        let classes: Vec<_> = self.lanes.keys().cloned().collect();
        self.lanes.values_mut().for_each(|lane| lane.plan.expect_peers(&classes));
    }

    /// Takes in a stored result. They come in the order of their numbers.
    pub fn replay(&mut self, result: &TrialResult) {
        self.results = result.number;
        for (class, lane) in &mut self.lanes {
            match *class == result.class {
                true => lane.absorb(result),
                false => lane.plan.overhear(result),
            }
        }
    }

    pub fn restore_unfinished(&mut self, unfinished: TrialResult) {
        if let Some(lane) = self.lanes.get_mut(&unfinished.class) {
            lane.restore_unfinished(unfinished);
        }
    }

    fn snapshot(&self) -> Job {
        let mut job = self.job.clone();
        for report in &mut job.classes {
            if let Some(lane) = self.lanes.get(&report.class) {
                *report = lane.snapshot();
            }
        }
        job
    }
}

impl Scheduler {
    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        self.jobs.values().map(ActiveJob::snapshot)
    }

    pub(super) fn job_number(&self, id: &JobId) -> Option<u64> {
        self.jobs.values().find(|active| active.job.id == *id).map(|active| active.job.number)
    }

    pub(super) fn lane_mut(&mut self, (job, class): &LaneId) -> Option<&mut Lane> {
        self.jobs.get_mut(job)?.lanes.get_mut(class)
    }

    /// Starts a new job. `reused` holds earlier jobs' results that it takes as its own.
    pub fn submit(
        &mut self,
        mut active: ActiveJob,
        definition: JobDefinition,
        reused: Vec<TrialResult>,
    ) {
        self.last_job += 1;
        let number = self.last_job;
        active.job.number = number;
        active.job.submitted_at = self.clock.wall_ms;
        self.store(Change::Definition { job: number, definition: definition.into() });
        self.jobs.insert(number, active);
        for result in reused {
            self.keep(&(number, result.class.clone()), TrialResult { elapsed_ms: 0, ..result });
        }
        self.save(number);
        self.fill_all();
    }

    /// Continues a job that was read back from the store.
    pub fn resume(&mut self, mut active: ActiveJob) {
        let number = active.job.number;
        active.job.state = JobState::Running;
        if let std::collections::btree_map::Entry::Vacant(place) = self.jobs.entry(number) {
            place.insert(active);
            self.save(number);
        }
    }

    /// Stops a running job, so that it can be resumed from its results.
    pub fn pause(&mut self, id: &JobId) {
        let Some(number) = self.job_number(id) else { return };
        let leases = self.jobs[&number].lanes.values().flat_map(|lane| lane.leases.values());
        for lease in leases.copied().collect::<Vec<_>>() {
            self.release(lease);
        }
        self.jobs.entry(number).and_modify(|active| active.job.state = JobState::Paused);
        self.save(number);
    }

    pub fn cancel(&mut self, id: &JobId) {
        let Some(number) = self.job_number(id) else { return };
        for class in self.jobs[&number].lanes.keys().cloned().collect::<Vec<_>>() {
            self.close_lane(&(number, class), JobState::Cancelled, Some(String::new()));
        }
        self.save(number);
    }

    /// Gives a trial its one result.
    pub(super) fn record(&mut self, id: &LaneId, mut trial: Trial, mut outcome: Outcome) {
        let recorded_at = self.clock.wall_ms;
        let Some(lane) = self.lane_mut(id) else { return };
        outcome.attempts.splice(0..0, lane.attempts.remove(&trial.key).unwrap_or_default());
        lane.plan.conclude(&mut trial, &mut outcome);
        let result = TrialResult { recorded_at, ..lane.result(trial, outcome) };
        self.keep(id, result);
    }

    fn keep(&mut self, (job, _): &LaneId, mut result: TrialResult) {
        let Some(active) = self.jobs.get_mut(job) else { return };
        result.number = active.results + 1;
        active.replay(&result);
        self.store(Change::Result { job: *job, result: result.into() });
    }

    /// Lets the plan move on, drops the work that it no longer wants, and ends the lane with it.
    pub(super) fn settle(&mut self, id: &LaneId) {
        let Some(lane) = self.lane_mut(id) else { return };
        lane.plan.advance(lane.report.elapsed_ms);
        lane.is_dry = false;
        match lane.plan.ending() {
            Some(Ok(())) => self.end_lane(id, JobState::Succeeded, None),
            Some(Err(reason)) => self.end_lane(id, JobState::Failed, Some(reason)),
            None => lane.returned.retain(|trial| lane.plan.wants(trial)),
        }
    }

    pub(super) fn end_lane(&mut self, id: &LaneId, state: JobState, note: Option<String>) {
        self.close_lane(id, state, note);
        self.save(id.0);
    }

    fn close_lane(&mut self, id: &LaneId, state: JobState, note: Option<String>) {
        let Some(lane) = self.lane_mut(id) else { return };
        for lease in lane.leases.values().copied().collect::<Vec<_>>() {
            self.release(lease);
        }
        let Some(active) = self.jobs.get_mut(&id.0) else { return };
        let Some(Lane { mut report, plan, .. }) = active.lanes.remove(&id.1) else { return };
        active.introduce_lanes();
        plan.describe(&mut report);
        report.state = state;
        report.note = note.unwrap_or(report.note);
        if let Some(entry) = active.job.classes.iter_mut().find(|entry| entry.class == id.1) {
            *entry = report;
        }
    }

    /// Stores and publishes a job's state. A job that is no longer running leaves the scheduler.
    fn save(&mut self, number: u64) {
        let Some(active) = self.jobs.get_mut(&number) else { return };
        if active.lanes.is_empty() {
            let states = active.job.classes.iter().map(|report| report.state);
            // Cancelled outranks failed, which outranks succeeded.
            active.job.state = states.max().unwrap_or(JobState::Failed);
            active.job.finished_at = Some(self.clock.wall_ms);
        }
        let job = active.snapshot();
        if job.state != JobState::Running {
            self.jobs.remove(&number);
        }
        self.store(Change::Job(job.clone()));
        self.actions.push(Action::Publish(job));
    }

    pub(super) fn publish_progress(&mut self) {
        for active in self.jobs.values_mut() {
            if self.awake_ms - active.published_ms >= PUBLISH_EVERY_MS {
                active.published_ms = self.awake_ms;
                let job = active.snapshot();
                if active.published.replace(job.clone()).as_ref() != Some(&job) {
                    self.actions.push(Action::Publish(job));
                }
            }
        }
    }

    pub(super) fn advance_lanes(&mut self, passed_ms: u64) {
        let lanes =
            self.jobs.iter().flat_map(|(job, a)| a.lanes.keys().map(|class| (*job, class.clone())));
        for id in lanes.collect::<Vec<_>>() {
            let obstacle = self.obstacle(&id);
            let Some(lane) = self.lane_mut(&id) else { continue };
            // A budget is spent only while the lane has the devices' attention, not while it
            // waits behind another job or for an agent.
            if lane.is_dry || !lane.leases.is_empty() {
                lane.report.elapsed_ms += passed_ms;
            }
            let waited_ms = match (&lane.blocked, &obstacle) {
                (Some((before, waited_ms)), Some((now, _))) if before == now => {
                    waited_ms + passed_ms
                }
                _ => 0,
            };
            lane.blocked = obstacle.as_ref().map(|(reason, _)| (reason.clone(), waited_ms));
            match obstacle {
                Some((reason, patience_ms)) if waited_ms >= patience_ms => {
                    self.give_up(&id, reason)
                }
                _ => self.settle(&id),
            }
        }
    }

    /// Why no device can take a lane's work, and how long that is worth waiting out.
    fn obstacle(&self, (job, class): &LaneId) -> Option<(String, u64)> {
        if self.disk_is_full {
            return Some(("the coordinator's disk is full".into(), u64::MAX));
        }
        let active = &self.jobs[job];
        let lane = &active.lanes[class];
        if !lane.leases.is_empty() {
            return None;
        }
        let gone = "its devices are gone, or their driver changed".to_owned();
        let mut obstacle = (gone, QUARANTINE_GRACE_MS);
        for slot in self.fleet.members(class) {
            let device = &slot.device;
            if !active.selector.matches(device) || !lane.accepts(device) {
                continue;
            }
            match self.fleet.state(slot) {
                DeviceState::Ready => return None,
                state @ (DeviceState::Offline | DeviceState::Drained) => {
                    obstacle = (format!("{} is {state}", device.id), self.settings.device_wait_ms);
                }
                state if obstacle.1 == QUARANTINE_GRACE_MS => {
                    let reason = device.reason.lines().next().unwrap_or_default();
                    obstacle.0 = format!("{} is {state}: {reason}", device.id);
                }
                _ => {}
            }
        }
        Some(obstacle)
    }

    fn give_up(&mut self, id: &LaneId, reason: String) {
        let Some(lane) = self.lane_mut(id) else { return };
        // Trials that wait for other classes are to be listed too.
        lane.plan.expect_peers(&[]);
        let listed = lane.report.total.filter(|total| *total <= MAX_NOT_RUN).unwrap_or(1);
        let count = lane.returned.len().max(listed as usize);
        for trial in std::iter::from_fn(|| lane.next()).take(count).collect::<Vec<_>>() {
            self.record(id, trial, Outcome::new(Status::NotRun, &reason));
        }
        self.end_lane(id, JobState::Failed, Some(reason));
    }
}
