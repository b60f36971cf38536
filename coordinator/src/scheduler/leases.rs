//! Leases: a trial has at most one, and only its holder's report counts.

use farm_proto::v1 as api;
use farm_workload::model::{
    Attempt, DeviceId, Disposition, JobState, LeaseId, Outcome, Report, Status, Ticket, Trial,
};
use farm_workload::wire::Wire;
use farm_workload::work::Work;
use prost::Message;

use super::{Action, Change, LaneId, Scheduler, SessionId};

/// A trial that has come back this often ends as not run. It may be what takes its hosts down.
const MAX_ATTEMPTS: usize = 16;

pub(super) struct Lease {
    pub ticket: Ticket,
    pub lane: LaneId,
    pub session: SessionId,
    /// Until its kernel runs, losing the lease is no attempt.
    started: bool,
}

impl Scheduler {
    fn seal(&self, ticket: &Ticket) -> blake3::Hash {
        let unsealed: api::Ticket = Ticket { seal: Vec::new(), ..ticket.clone() }.to_wire();
        blake3::keyed_hash(&self.secret, &unsealed.encode_to_vec())
    }

    pub(super) fn grant(&mut self, lane: &LaneId, device: &DeviceId, trial: Trial, work: Work) {
        let Some(session) = self.fleet.slots[device].session else { return };
        self.last_lease += 1;
        let mut ticket = Ticket {
            lease: LeaseId(self.last_lease),
            job: self.jobs[&lane.0].job.id.clone(),
            class: lane.1.clone(),
            device: device.clone(),
            trial,
            seal: Vec::new(),
        };
        ticket.seal = self.seal(&ticket).as_bytes().to_vec();
        self.actions.push(Action::Lease(session, Box::new((ticket.clone(), work))));
        self.hold(Lease { ticket, lane: lane.clone(), session, started: false });
    }

    /// Honours a ticket from before a restart or a broken stream, unless its trial has moved on.
    pub(super) fn adopt(&mut self, session: SessionId, ticket: Ticket) {
        let slot = self.fleet.slots.get(&ticket.device);
        let is_genuine = self.seal(&ticket) == ticket.seal[..]
            && slot.is_some_and(|slot| {
                slot.session == Some(session) && slot.device.class == ticket.class
            });
        let id = self.job_number(&ticket.job).map(|job| (job, ticket.class.clone()));
        if let Some(id) = id.filter(|_| is_genuine)
            && let Some(lane) = self.lane_mut(&id)
            && lane.claim(&ticket.trial)
        {
            // The attempt that was written off with the stream is still going.
            if let Some(attempts) = lane.attempts.get_mut(&ticket.trial.key) {
                attempts
                    .pop_if(|last| last.status == Status::NotRun && last.device == ticket.device);
            }
            self.hold(Lease { ticket, lane: id, session, started: false });
        } else {
            self.actions.push(Action::Release(session, ticket.lease));
        }
    }

    fn hold(&mut self, lease: Lease) {
        let (id, served) = (lease.ticket.lease, self.last_lease);
        if let Some(lane) = self.lane_mut(&lease.lane) {
            lane.leases.insert(lease.ticket.trial.key.clone(), id);
            lane.last_served = served;
        }
        if let Some(slot) = self.fleet.slots.get_mut(&lease.ticket.device) {
            slot.leases.insert(id);
        }
        self.leases.insert(id, lease);
    }

    /// Ends a lease, and tells its agent so.
    pub(super) fn release(&mut self, id: LeaseId) -> Option<Lease> {
        let lease = self.leases.remove(&id)?;
        if let Some(lane) = self.lane_mut(&lease.lane) {
            lane.leases.remove(&lease.ticket.trial.key);
        }
        if let Some(slot) = self.fleet.slots.get_mut(&lease.ticket.device) {
            slot.leases.remove(&id);
        }
        self.actions.push(Action::Release(lease.session, id));
        Some(lease)
    }

    pub(super) fn release_unwanted(&mut self) {
        let lanes = self.jobs.values().flat_map(|active| active.lanes.values());
        let unwanted = lanes.flat_map(|lane| {
            lane.leases.values().filter(|id| !lane.plan.wants(&self.leases[id].ticket.trial))
        });
        for lease in unwanted.copied().collect::<Vec<_>>() {
            self.release(lease);
        }
    }

    /// Ends a lease through no fault of its trial, which goes out again.
    pub(super) fn take_back(&mut self, id: LeaseId, why: &str) {
        let Some(lease) = self.release(id) else { return };
        let device = lease.ticket.device;
        let lost =
            Attempt { device, status: Status::NotRun, detail: why.into(), ..Attempt::default() };
        self.requeue(
            &lease.lane,
            lease.ticket.trial,
            lease.started.then_some(lost).into_iter().collect(),
        );
    }

    fn requeue(&mut self, id: &LaneId, trial: Trial, new: Vec<Attempt>) {
        let Some(lane) = self.lane_mut(id).filter(|lane| lane.plan.wants(&trial)) else { return };
        lane.is_dry = false;
        let Some(last) = new.last().map(|attempt| attempt.detail.clone()) else {
            return lane.returned.push_back(trial);
        };
        let attempts = lane.attempts.entry(trial.key.clone()).or_default();
        attempts.extend(new);
        if attempts.len() >= MAX_ATTEMPTS {
            let detail = format!("given up after {} attempts; the last: {last}", attempts.len());
            return self.record(id, trial, Outcome::new(Status::NotRun, detail));
        }
        let outcome = Outcome { attempts: attempts.clone(), ..Outcome::default() };
        let unfinished = lane.result(trial.clone(), outcome).into();
        lane.returned.push_back(trial);
        self.store(Change::Attempts { job: id.0, unfinished });
    }

    pub fn lease_started(&mut self, session: SessionId, id: LeaseId) {
        if let Some(lease) = self.leases.get_mut(&id).filter(|lease| lease.session == session) {
            lease.started = true;
        }
    }

    pub fn lease_reported(&mut self, session: SessionId, report: Report) {
        let is_holder =
            self.leases.get(&report.lease).is_some_and(|lease| lease.session == session);
        let Some(Lease { ticket, lane: id, .. }) =
            self.leases.get(&report.lease).filter(|_| is_holder)
        else {
            // Late, doubled, or somebody else's.
            return self.actions.push(Action::Release(session, report.lease));
        };
        let (id, trial, device) = (id.clone(), ticket.trial.clone(), ticket.device.clone());
        let unreadable = |error| Outcome::new(Status::NotRun, format!("{device}: {error}"));
        let mut outcome = report.outcome.decode(&trial.kind).unwrap_or_else(unreadable);
        outcome.attempts.iter_mut().for_each(|attempt| attempt.device = device.clone());
        let is_wanted = self.lane_mut(&id).is_some_and(|lane| lane.plan.wants(&trial));
        let mut ending = None;
        match report.disposition {
            _ if !is_wanted => {}
            Disposition::Done => self.record(&id, trial, outcome),
            Disposition::Returned => self.requeue(&id, trial, outcome.attempts),
            Disposition::Aborted => {
                ending = Some(outcome.detail.clone());
                self.record(&id, trial, Outcome { status: Status::NotRun, ..outcome });
            }
        }
        // After the result, so that the acknowledgement waits for it to reach the disk.
        self.release(report.lease);
        match ending {
            Some(reason) => self.end_lane(&id, JobState::Failed, Some(reason)),
            None => self.settle(&id),
        }
        self.fill(&device);
    }
}
