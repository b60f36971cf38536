//! Leases: a trial has at most one, and only its holder's report counts.

use farm_model::wire::Wire;
use farm_model::{Attempt, DeviceId, LeaseId, Report, Status, Ticket, Trial};
use farm_proto::v1 as api;
use prost::Message;

use super::{Action, LaneId, Scheduler, SessionId};
use crate::planner::{Prepared, RequestKind};

pub(super) struct Lease {
    pub lane: LaneId,
    pub device: DeviceId,
    pub session: SessionId,
    pub state: LeaseState,
}

pub(super) enum LeaseState {
    /// An agent has shown its ticket, and the planner is being asked if the trial is still its own.
    Claimed { trial: Trial, early_report: Option<Box<Report>> },
    /// Until its kernel has started, losing the lease is no attempt.
    Running { trial: Trial, has_started: bool },
    /// The planner has its report, and its slot is free.
    Reported,
}

impl Lease {
    pub fn running_trial(&self) -> Option<&Trial> {
        if let LeaseState::Running { trial, .. } = &self.state { Some(trial) } else { None }
    }
}

impl Scheduler {
    /// The ticket as it is signed, and its signature.
    fn seal(&self, ticket: &Ticket) -> (api::Ticket, blake3::Hash) {
        let unsealed: api::Ticket = Ticket { seal: Vec::new(), ..ticket.clone() }.to_wire();
        let seal = blake3::keyed_hash(&self.secret, &unsealed.encode_to_vec());
        (unsealed, seal)
    }

    pub(super) fn grant(&mut self, lane: &LaneId, device: &DeviceId, prepared: Prepared) {
        let session = self.fleet.slots[device].session.expect("a device with room has an agent");
        self.last_lease += 1;
        let ticket = Ticket {
            lease: LeaseId(self.last_lease),
            job: self.jobs[&lane.0].job.id.clone(),
            // An agent takes a lease only for its device's own class, which a lane's id need not be.
            class: match prepared.trial.is_for_sanitizer() {
                true => lane.1.clone(),
                false => self.fleet.slots[device].device.class.clone(),
            },
            device: device.clone(),
            trial: prepared.trial,
            seal: Vec::new(),
        };
        let (unsealed, seal) = self.seal(&ticket);
        let sealed = Some(api::Ticket { seal: seal.as_bytes().to_vec(), ..unsealed });
        let message = api::Lease { ticket: sealed, work: prepared.work };
        self.actions.push(Action::Lease(session, message.into()));
        let state = LeaseState::Running { trial: ticket.trial, has_started: false };
        let lease = Lease { lane: lane.clone(), device: ticket.device, session, state };
        self.hold(ticket.lease, lease);
    }

    fn hold(&mut self, id: LeaseId, lease: Lease) {
        if let Some(lane) = self.lane_mut(&lease.lane) {
            lane.leases.insert(id);
        }
        let slot = self.fleet.slots.get_mut(&lease.device);
        if let Some(slot) = slot.filter(|_| !matches!(lease.state, LeaseState::Reported)) {
            slot.leases.insert(id);
        }
        self.leases.insert(id, lease);
    }

    fn lane_of(&self, ticket: &Ticket) -> Option<LaneId> {
        let job = self.job_number(&ticket.job)?;
        let own = self.jobs[&job].lanes.iter().filter(|(class, lane)| {
            **class == ticket.class
                || ticket.class.may_serve(class)
                    && lane.report.only_device().is_none_or(|only| *only == ticket.device)
        });
        own.map(|(class, _)| (job, class.clone())).max_by_key(|(_, class)| class.len())
    }

    /// Honours a ticket from before a restart or a broken stream, unless its trial has moved on.
    pub(super) fn adopt(&mut self, session: SessionId, ticket: Ticket) {
        let slot = self.fleet.slots.get(&ticket.device);
        let is_genuine = self.seal(&ticket).1 == ticket.seal[..]
            && slot.is_some_and(|slot| {
                slot.session == Some(session)
                    && (slot.device.class == ticket.class || ticket.trial.is_for_sanitizer())
            });
        let Some(lane) = self.lane_of(&ticket).filter(|_| is_genuine) else {
            return self.actions.push(Action::Release(session, ticket.lease));
        };
        let Ticket { lease: id, device, trial, .. } = ticket;
        // It may still be with the planner, from a stream that has just broken.
        if let Some(known) = self.leases.remove(&id) {
            return self.hold(id, Lease { session, ..known });
        }
        let claim = RequestKind::Claim { lease: id, device: device.clone(), trial: trial.clone() };
        self.ask_planner(&lane, claim);
        let state = LeaseState::Claimed { trial, early_report: None };
        self.hold(id, Lease { lane, device, session, state });
    }

    pub(super) fn claim_answered(&mut self, id: LeaseId, is_granted: bool) {
        let Some(lease) = self.leases.get_mut(&id) else { return };
        let LeaseState::Claimed { trial, early_report } = &mut lease.state else { return };
        let trial = trial.clone();
        let early_report = early_report.take();
        let session = lease.session;
        let is_held =
            self.fleet.slots.get(&lease.device).is_some_and(|slot| slot.leases.contains(&id));
        // The planner may have handed the trial out already, and no other device have it yet.
        let lane =
            self.jobs.get_mut(&lease.lane.0).and_then(|active| active.lanes.get_mut(&lease.lane.1));
        let was_ready = lane.is_some_and(|lane| lane.withdraw(&trial));
        if !is_granted && !was_ready {
            return self.release(id);
        }
        lease.state = LeaseState::Running { trial, has_started: false };
        match early_report {
            Some(report) => self.lease_reported(session, *report),
            None if is_held => {}
            None => self.take_back(id, "its agent was lost"),
        }
    }

    /// Ends a lease, and tells its agent so.
    pub(super) fn release(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.remove(&id) else { return };
        if let Some(lane) = self.lane_mut(&lease.lane) {
            lane.leases.remove(&id);
        }
        self.fleet.vacate(&lease.device, id);
        self.actions.push(Action::Release(lease.session, id));
    }

    /// Takes a lease off its device through no fault of its trial, which goes out again.
    pub(super) fn take_back(&mut self, id: LeaseId, why: &str) {
        let Some(lease) = self.leases.get(&id) else { return };
        let lane = lease.lane.clone();
        let device = lease.device.clone();
        let LeaseState::Running { trial, has_started } = &lease.state else {
            // The planner's answer will end it.
            return self.fleet.vacate(&device, id);
        };
        let lost =
            Attempt { device, status: Status::NotRun, detail: why.into(), ..Attempt::default() };
        let request = RequestKind::TakeBack(trial.clone(), has_started.then_some(lost));
        self.ask_planner(&lane, request);
        self.release(id);
    }

    pub fn lease_started(&mut self, session: SessionId, id: LeaseId) {
        let lease = self.leases.get_mut(&id).filter(|lease| lease.session == session);
        if let Some(Lease { state: LeaseState::Running { has_started, .. }, .. }) = lease {
            *has_started = true;
        }
    }

    pub fn lease_reported(&mut self, session: SessionId, report: Report) {
        let id = report.lease;
        let Some(lease) = self.leases.get_mut(&id).filter(|lease| lease.session == session) else {
            // Late, doubled, or somebody else's.
            return self.actions.push(Action::Release(session, id));
        };
        match std::mem::replace(&mut lease.state, LeaseState::Reported) {
            LeaseState::Reported => {}
            LeaseState::Claimed { trial, .. } => {
                lease.state = LeaseState::Claimed { trial, early_report: Some(report.into()) };
            }
            LeaseState::Running { trial, .. } => {
                let lane = lease.lane.clone();
                let device = lease.device.clone();
                self.fleet.vacate(&device, id);
                let request = RequestKind::Report { device, trial, report: report.into() };
                self.ask_planner(&lane, request);
            }
        }
    }
}
