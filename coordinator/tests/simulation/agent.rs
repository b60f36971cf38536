//! An agent with one device, and the two directions of its stream.

use std::collections::{BTreeMap, VecDeque};

use farm_coordinator::engine::{FromAgent, ToAgent};
use farm_coordinator::scheduler::SessionId;
use farm_expr::Bindings;
use farm_model::wire::Wire;
use farm_model::*;

use crate::jobs::{INSTALLED_TESTS, test_names};

pub const MODELS: [&str; 2] = ["twin", "single"];
/// Configuration 3 crashes. Of the others, the highest is the fastest.
pub const CRASHES: i64 = 3;

#[derive(Default)]
pub struct Agent {
    pub name: &'static str,
    pub model: &'static str,
    /// Counts its restarts.
    pub instance: u32,
    pub is_sick: bool,
    /// Frozen or partitioned: nothing gets in or out.
    pub is_cut_off: bool,
    pub session: Option<SessionId>,
    pub held: BTreeMap<LeaseId, (Ticket, Option<Report>)>,
    pub up: VecDeque<FromAgent>,
    pub down: VecDeque<ToAgent>,
}

pub fn number(parameters: &Bindings) -> i64 {
    parameters["P"].as_i64().unwrap()
}

/// The lease whose report became this result. Each attempt's log names its lease.
pub fn lease_of(result: &TrialResult) -> Option<LeaseId> {
    result.outcome.attempts.last()?.log.parse().ok().map(LeaseId)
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
        let info = Self::info(self.model);
        let device = Device {
            id: (&format!("{}/d/0", self.name)).into(),
            class: info.class(),
            state: if self.is_sick { DeviceState::Quarantined } else { DeviceState::Ready },
            slots: 2,
            suites: vec!["suite".into()],
            info,
            ..Device::default()
        };
        Host { name: self.name.into(), devices: vec![device], ..Host::default() }
    }

    pub fn set_sick(&mut self, is_sick: bool) {
        self.is_sick = is_sick;
        self.up.push_back(FromAgent::Host(self.host().into()));
    }

    pub fn hang_up(&mut self) -> Option<SessionId> {
        self.up.clear();
        self.down.clear();
        self.session.take()
    }

    pub fn receive(&mut self) {
        match self.down.pop_front() {
            Some(ToAgent::Lease(lease)) => {
                let ticket = Ticket::from_wire(lease.ticket).unwrap();
                self.up.push_back(FromAgent::Started(ticket.lease));
                self.held.insert(ticket.lease, (ticket, None));
            }
            Some(ToAgent::Release(lease)) => drop(self.held.remove(&lease)),
            Some(ToAgent::Probe(_)) | None => {}
        }
    }

    /// Finishes one of the trials in hand.
    pub fn work(&mut self, choice: usize) {
        let mut unfinished: Vec<_> =
            self.held.values_mut().filter(|(_, report)| report.is_none()).collect();
        let count = unfinished.len().max(1);
        let Some((ticket, slot)) = unfinished.get_mut(choice % count) else { return };
        let (disposition, mut outcome) = match self.is_sick {
            true => (Disposition::Returned, Outcome::default()),
            false => (Disposition::Done, run(&ticket.trial, self.model)),
        };
        let (status, log) = (outcome.status, ticket.lease.0.to_string());
        outcome.attempts.push(Attempt { status, log, ..Attempt::default() });
        let report = Report { lease: ticket.lease, disposition, outcome: outcome.into() };
        self.up.push_back(FromAgent::Report(slot.insert(report).clone().into()));
    }

    pub fn send_reports_again(&mut self) {
        let reports = self.held.values().filter_map(|(_, report)| report.clone());
        self.up.extend(reports.map(|report| FromAgent::Report(report.into())));
    }
}

fn run(trial: &Trial, model: &str) -> Outcome {
    let passed = Outcome::new(Status::Pass, "");
    let sample = |byte| TestReply { sample: vec![vec![byte]], ..TestReply::default() };
    match &trial.kind {
        TrialKind::Tuning(TuningTrial { step, .. }) => match step {
            TuningStep::Search(own) if number(own) == CRASHES => Outcome::new(Status::Crash, ""),
            _ => {
                let time = |p| Timing {
                    median_ms: 100.0 / number(p) as f64,
                    runs: 9,
                    ..Timing::default()
                };
                let timed = step.parameters().into_iter().chain(step.finalists());
                passed.with(Reply::Timings(timed.map(time).collect()))
            }
        },
        TrialKind::Conformance(TestStep::List) => {
            let names = test_names().take(INSTALLED_TESTS);
            passed.with(Reply::TestNames(names.map(Into::into).collect()))
        }
        TrialKind::Conformance(TestStep::Sample | TestStep::Test) => match &*trial.key {
            "fails" => Outcome::new(Status::Fail, ""),
            "agreed" => passed.with(sample(7)),
            "disputed" => passed.with(sample(model.as_bytes()[0])),
            _ => passed,
        },
        TrialKind::Fuzzing(step) => fuzz(step, model),
    }
}

/// Each model has one bug, which has its name. Every range of cases hits it, unless it is avoided.
fn fuzz(step: &FuzzStep, model: &str) -> Outcome {
    let traits = Traits([model.to_owned()].into());
    let wrong = Outcome::new(Status::Fail, "");
    match step {
        FuzzStep::Cases(cases) => {
            let suspect = Suspect { number: cases.first, status: Status::Fail, traits };
            let suspects =
                Vec::from_iter((!cases.avoided.contains(&suspect.traits)).then_some(suspect));
            let status = if suspects.is_empty() { Status::Pass } else { Status::Fail };
            Outcome::new(status, "").with(FuzzReply {
                cases: cases.count,
                suspects,
                ..Default::default()
            })
        }
        FuzzStep::Shrink(case) => {
            let bug = Bug {
                name: format!("{model}-{}", case.first),
                signature: traits,
                ..Bug::default()
            };
            wrong.with(FuzzReply { bug: Some(bug), ..FuzzReply::default() })
        }
        FuzzStep::Test(bug) if bug.signature == traits => wrong,
        FuzzStep::Test(_) => Outcome::new(Status::Pass, ""),
        FuzzStep::End => unreachable!("it needs no device"),
    }
}
