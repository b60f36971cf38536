//! An agent with one device, and the two directions of its stream.

use std::collections::{BTreeMap, VecDeque};

use farm_coordinator::scheduler::SessionId;
use farm_workload::model::*;
use farm_workload::value::Bindings;

pub enum Up {
    Host(Host),
    Started(LeaseId),
    Report(Report),
}

pub enum Down {
    Lease(Box<Ticket>),
    Release(LeaseId),
}

#[derive(Default)]
pub struct Agent {
    pub name: String,
    pub model: String,
    /// Counts its restarts.
    pub instance: u32,
    pub is_sick: bool,
    /// Frozen or partitioned: nothing gets in or out.
    pub is_cut_off: bool,
    pub session: Option<SessionId>,
    pub held: BTreeMap<LeaseId, (Ticket, Option<Report>)>,
    pub up: VecDeque<Up>,
    pub down: VecDeque<Down>,
}

/// Configuration 3 crashes. Of the others, the highest is the fastest.
pub const CRASHES: i64 = 3;

pub fn number(parameters: &Bindings) -> i64 {
    parameters["P"].as_i64().unwrap()
}

impl Agent {
    pub fn info(model: &str) -> DeviceInfo {
        let limits = Limits {
            global_memory_bytes: 1 << 20,
            max_allocation_bytes: 1 << 20,
            ..Limits::default()
        };
        DeviceInfo { name: model.into(), limits, ..DeviceInfo::default() }
    }

    pub fn host(&self) -> Host {
        let info = Self::info(&self.model);
        let device = Device {
            id: (&format!("{}/d/0", self.name)).into(),
            class: info.class(),
            state: if self.is_sick { DeviceState::Quarantined } else { DeviceState::Ready },
            slots: 2,
            info,
            ..Device::default()
        };
        Host { name: (&self.name).into(), devices: vec![device], ..Host::default() }
    }

    pub fn hang_up(&mut self) -> Option<SessionId> {
        self.up.clear();
        self.down.clear();
        self.session.take()
    }

    pub fn receive(&mut self) {
        match self.down.pop_front() {
            Some(Down::Lease(ticket)) => {
                self.up.push_back(Up::Started(ticket.lease));
                self.held.insert(ticket.lease, (*ticket, None));
            }
            Some(Down::Release(lease)) => drop(self.held.remove(&lease)),
            None => {}
        }
    }

    /// Finishes one of the trials in hand.
    pub fn work(&mut self, choice: usize) {
        let mut unfinished: Vec<_> =
            self.held.values_mut().filter(|(_, report)| report.is_none()).collect();
        let count = unfinished.len().max(1);
        let Some((ticket, slot)) = unfinished.get_mut(choice % count) else { return };
        let trial = &ticket.trial;
        let step = &trial.tuning().unwrap().step;
        let timed = step.parameters().into_iter().chain(step.finalists());
        let timing = |p: &Bindings| Timing {
            median_ms: 100.0 / number(p) as f64,
            runs: 9,
            ..Timing::default()
        };
        let (disposition, status) = match step {
            _ if self.is_sick => (Disposition::Returned, Status::NotRun),
            TuningStep::Search(own) if number(own) == CRASHES => (Disposition::Done, Status::Crash),
            _ => (Disposition::Done, Status::Pass),
        };
        let attempts = vec![Attempt { status, ..Attempt::default() }];
        let outcome = Outcome { attempts, ..Outcome::new(status, "") }
            .with(Reply::Timings(timed.map(timing).collect()))
            .into();
        let report = slot.insert(Report { lease: ticket.lease, disposition, outcome });
        self.up.push_back(Up::Report(report.clone()));
    }

    pub fn send_reports_again(&mut self) {
        self.up.extend(self.held.values().filter_map(|(_, report)| report.clone()).map(Up::Report));
    }
}
