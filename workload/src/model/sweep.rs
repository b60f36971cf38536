use serde::Serialize;

use super::{DeviceId, Diff, JobId, JobRequest, JobState, api_enum};
use crate::text::{serialize_date, serialize_optional_date};
use crate::wire::wire_struct;

api_enum!(RunState { Running, Finished, TimedOut, Missed, Skipped });
api_enum!(SweepAction { Pause, Resume, Remove });

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SweepEntry {
    pub name: String,
    #[serde(skip)]
    pub request: Option<JobRequest>,
}
wire_struct!(SweepEntry: name, request);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sweep {
    pub name: String,
    pub schedule: String,
    pub time_zone: String,
    pub deadline_ms: u64,
    /// Such addresses usually hold a secret.
    #[serde(skip)]
    pub webhook: String,
    pub entries: Vec<SweepEntry>,
    pub paused: bool,
    #[serde(serialize_with = "serialize_optional_date")]
    pub next_due: Option<u64>,
    #[serde(serialize_with = "serialize_date")]
    pub updated_at: u64,
    #[serde(skip)]
    pub unsettled: Vec<u64>,
}
wire_struct!(Sweep: name, schedule, time_zone, deadline_ms, webhook, entries, paused, next_due,
    updated_at, unsettled);

impl Sweep {
    /// A sweep's name becomes part of links and of file names.
    pub fn is_name(name: &str) -> bool {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        (1..=64).contains(&name.len()) && name.chars().all(allowed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RunJob {
    pub entry: String,
    pub job: JobId,
    pub refusal: String,
    pub state: JobState,
}
wire_struct!(RunJob: entry, job, refusal, state);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Absence {
    pub device: DeviceId,
    pub model: String,
    pub reason: String,
}
wire_struct!(Absence: device, model, reason);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Delivery {
    pub tries: u32,
    #[serde(serialize_with = "serialize_optional_date")]
    pub next_try: Option<u64>,
    pub outcome: String,
}
wire_struct!(Delivery: tries, next_try, outcome);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SweepRun {
    pub sweep: String,
    pub number: u64,
    pub state: RunState,
    pub note: String,
    #[serde(serialize_with = "serialize_date")]
    pub started_at: u64,
    #[serde(serialize_with = "serialize_optional_date")]
    pub finished_at: Option<u64>,
    pub jobs: Vec<RunJob>,
    pub absent: Vec<Absence>,
    pub diff: Option<Diff>,
    pub webhook: Option<Delivery>,
}
wire_struct!(SweepRun: sweep, number, state, note, started_at, finished_at, jobs, absent, diff, webhook);

impl SweepRun {
    /// Its name in commands.
    pub fn night(&self) -> String {
        format!("{}/{}", self.sweep, self.number)
    }

    /// Whether it ran, and so can be compared with.
    pub fn has_results(&self) -> bool {
        matches!(self.state, RunState::Finished | RunState::TimedOut)
    }
}
