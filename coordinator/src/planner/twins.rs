//! Failures that wait for a twin's run, which tells a faulty driver from a faulty device.

use std::collections::BTreeMap;

use farm_model::{CircumstanceKind, DeviceId, Outcome, Status, TrialKey, TrialResult};

#[derive(Default)]
pub(super) struct FirstFailures(BTreeMap<TrialKey, FirstFailure>);

pub(super) struct FirstFailure {
    pub device: DeviceId,
    /// Without its attempts, which are kept with the trial's others.
    pub outcome: Outcome,
}

impl FirstFailures {
    pub fn get(&self, trial: &TrialKey) -> Option<&FirstFailure> {
        self.0.get(trial)
    }

    pub fn hold(&mut self, trial: TrialKey, device: DeviceId, outcome: Outcome) {
        self.0.insert(trial, FirstFailure { device, outcome });
    }

    /// `result` holds the twin's outcome and all attempts. The failure stands, whatever the twin did.
    pub fn settle(&mut self, result: &mut TrialResult, twin_has_failed: bool) {
        let Some(FirstFailure { device, outcome }) = self.0.remove(&result.trial.key) else {
            return;
        };
        let twin = &result.device;
        let devices = match result.outcome.status {
            Status::NotRun | Status::Skip => format!("{device}, with no twin to try"),
            _ if twin_has_failed || result.outcome.status == Status::Flake => {
                format!("{device} and on its twin {twin}")
            }
            _ => {
                result.passed_on_twin = Some(twin.clone());
                format!("{device}, but not on its twin {twin}")
            }
        };
        let attempts = std::mem::take(&mut result.outcome.attempts);
        let detail = outcome.detail.with(CircumstanceKind::OnDevices, devices);
        (result.device, result.outcome) = (device, Outcome { detail, attempts, ..outcome });
    }
}
