use serde::{Deserialize, Serialize};

use super::{ClassId, DeviceId, Digest, JobId, Subtest, Verdict, api_enum, id_type};
use crate::value::{Bindings, describe};
use crate::wire::wire_struct;

id_type!(TrialKey);

// `NotRun` comes first so that a missing status can never be read as a pass.
api_enum!(Status { NotRun, Pass, Fail, BuildError, LaunchError, Crash, Timeout, Skip, Flake });
api_enum!(Stage { Setup, Search, Final, Check, Test, Sample });

impl Stage {
    /// Whether results of this stage are the job's trials, as users count them.
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Search | Self::Test)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub key: TrialKey,
    pub stage: Stage,
    pub shape: u32,
    pub problem: Bindings,
    pub parameters: Bindings,
    pub finalists: Vec<Bindings>,
}
wire_struct!(Trial: key, stage, shape, problem, parameters, finalists);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    #[serde(rename = "time_ms")]
    pub median_ms: f64,
    pub spread_ms: f64,
    pub runs: u32,
    pub host_clock: bool,
}
wire_struct!(Timing: median_ms, spread_ms, runs, host_clock);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Attempt {
    pub device: DeviceId,
    pub status: Status,
    pub detail: String,
    pub log: String,
    pub duration_ms: u64,
}
wire_struct!(Attempt: device, status, detail, log, duration_ms);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub status: Status,
    pub detail: String,
    pub timings: Vec<Timing>,
    pub culprit: Option<u32>,
    pub output: String,
    pub attempts: Vec<Attempt>,
    pub subtests: Vec<Subtest>,
    pub verdict: Option<Verdict>,
}
wire_struct!(Outcome: status, detail, timings, culprit, output, attempts, subtests, verdict);

impl Outcome {
    pub fn new(status: Status, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), ..Self::default() }
    }

    /// How long the last attempt took.
    pub fn duration_ms(&self) -> u64 {
        self.attempts.last().map_or(0, |attempt| attempt.duration_ms)
    }

    /// A configuration's time. It has one only with a right answer.
    pub fn timing(&self) -> Option<Timing> {
        let believable = |timing: &Timing| timing.median_ms.is_finite() && timing.median_ms > 0.0;
        self.timings.first().copied().filter(|t| self.status == Status::Pass && believable(t))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrialResult {
    pub number: u64,
    pub class: ClassId,
    pub device: DeviceId,
    pub model: String,
    pub driver: String,
    pub kernel_hash: Digest,
    pub trial: Trial,
    pub outcome: Outcome,
    pub unverified: bool,
    pub reused_from: Option<JobId>,
    pub elapsed_ms: u64,
    pub recorded_at: u64,
}
wire_struct!(TrialResult: number, class, device, model, driver, kernel_hash, trial, outcome,
    unverified, reused_from, elapsed_ms, recorded_at);

impl TrialResult {
    /// The configuration that passed the search, and failed here in a final or a check.
    pub fn rejects(&self) -> Option<&Bindings> {
        match self.trial.stage {
            _ if self.outcome.status == Status::Pass => None,
            Stage::Final => self.trial.finalists.get(self.outcome.culprit? as usize),
            Stage::Check => Some(&self.trial.parameters),
            _ => None,
        }
    }

    /// What a trial ran, in a few words.
    pub fn subject(&self) -> String {
        let trial = &self.trial;
        match trial.stage {
            Stage::Setup => "set-up".into(),
            Stage::Search => describe(&trial.parameters),
            Stage::Test => trial.key.to_string(),
            Stage::Sample => format!("output of {}", trial.key),
            Stage::Check => format!("check of {}", describe(&trial.parameters)),
            Stage::Final => {
                match self.outcome.culprit.and_then(|index| trial.finalists.get(index as usize)) {
                    Some(culprit) => format!("final, at {}", describe(culprit)),
                    None => format!("final of {}", trial.finalists.len()),
                }
            }
        }
    }
}
