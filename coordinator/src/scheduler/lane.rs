//! One job's progress on one device class.

use std::collections::{BTreeMap, VecDeque};

use farm_workload::model::{
    Attempt, ClassReport, Device, LeaseId, Outcome, Status, Trial, TrialKey, TrialResult,
};
use farm_workload::plan::Plan;

const DEVICES_NAMED: usize = 16;

pub struct Lane {
    pub(super) report: ClassReport,
    pub(super) plan: Box<dyn Plan>,
    /// Trials that came back without a result. They go out again first.
    pub(super) returned: VecDeque<Trial>,
    /// The attempts so far of trials that came back.
    pub(super) attempts: BTreeMap<TrialKey, Vec<Attempt>>,
    pub(super) leases: BTreeMap<TrialKey, LeaseId>,
    /// A device had room and the plan had nothing for it, since the last tick.
    pub(super) is_dry: bool,
    /// Why no device can take its work, and for how long that has been so.
    pub(super) blocked: Option<(String, u64)>,
    /// The lease that it was last given, so that equals take turns.
    pub(super) last_served: u64,
}

impl Lane {
    /// `report` says which class it is. The plan is at its beginning.
    pub fn new(report: &ClassReport, plan: Box<dyn Plan>) -> Self {
        let mut report =
            ClassReport { counts: BTreeMap::new(), reused: 0, elapsed_ms: 0, ..report.clone() };
        plan.describe(&mut report);
        report.kernel_hash = plan.kernel_hash();
        Self {
            report,
            plan,
            returned: VecDeque::new(),
            attempts: BTreeMap::new(),
            leases: BTreeMap::new(),
            is_dry: false,
            blocked: None,
            last_served: 0,
        }
    }

    /// Takes in a result, whether new or read back from the store.
    pub fn absorb(&mut self, result: &TrialResult) {
        self.plan.record(result);
        self.report.elapsed_ms = self.report.elapsed_ms.max(result.elapsed_ms);
        let devices = &mut self.report.devices;
        let ran_here = result.reused_from.is_none() && result.outcome.status != Status::NotRun;
        if ran_here
            && devices.len() < DEVICES_NAMED
            && !result.device.is_empty()
            && let Err(place) = devices.binary_search(&result.device)
        {
            devices.insert(place, result.device.clone());
        }
        if result.trial.is_counted() {
            *self.report.counts.entry(result.outcome.status.to_string()).or_default() += 1;
            self.report.reused += u64::from(result.reused_from.is_some());
        }
    }

    /// Queues a trial that had attempts but no result when the coordinator stopped.
    pub fn restore_unfinished(&mut self, unfinished: TrialResult) {
        if self.plan.claim(&unfinished.trial) {
            self.attempts.insert(unfinished.trial.key.clone(), unfinished.outcome.attempts);
            self.returned.push_back(unfinished.trial);
        }
    }

    pub(super) fn next(&mut self) -> Option<Trial> {
        self.returned.pop_front().or_else(|| self.plan.next())
    }

    /// Takes a trial out of the queue, or from the plan, for an agent that already has it.
    pub(super) fn claim(&mut self, trial: &Trial) -> bool {
        match self.returned.iter().position(|queued| queued == trial) {
            Some(position) => self.returned.remove(position).is_some(),
            None => !self.leases.contains_key(&trial.key) && self.plan.claim(trial),
        }
    }

    pub(super) fn accepts(&self, device: &Device) -> bool {
        self.plan.accepts(device)
    }

    /// A result for this lane, still without its number and time.
    pub(super) fn result(&self, trial: Trial, outcome: Outcome) -> TrialResult {
        TrialResult {
            class: self.report.class.clone(),
            device: outcome
                .attempts
                .last()
                .map(|attempt| attempt.device.clone())
                .unwrap_or_default(),
            model: self.report.info.name.clone(),
            driver: self.report.info.driver.clone(),
            kernel_hash: self.plan.kernel_hash(),
            unverified: self.report.is_unverified(),
            elapsed_ms: self.report.elapsed_ms,
            ..TrialResult::new(trial, outcome)
        }
    }

    pub(super) fn snapshot(&self) -> ClassReport {
        let mut report = self.report.clone();
        self.plan.describe(&mut report);
        if let Some((reason, _)) = &self.blocked {
            report.note = format!("waiting: {reason}");
        } else if self.leases.is_empty()
            && self.last_served == 0
            && report.trials() == report.reused
        {
            report.note = "queued".into();
        }
        report
    }
}
