use std::collections::BTreeMap;

use farm_expr::Bindings;
use serde::Serialize;

use super::{ClassId, DeviceId, DeviceInfo, Digest, JobId, Ranked, Status, Timing, api_enum};
use crate::text::serialize_date;
use crate::wire::Wire;

api_enum!(ChangeKind { NewFailure, Slower, Absent, Flake, Fixed, Faster, NewDriver, NewDevice });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Change {
    pub kind: ChangeKind,
    pub name: String,
    pub subject: String,
    pub device: String,
    pub class: ClassId,
    pub detail: String,
    pub context: Vec<String>,
    pub job: JobId,
    pub trial: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Diff {
    pub before: String,
    pub after: String,
    pub counts: BTreeMap<String, u64>,
    pub changes: Vec<Change>,
    pub unfinished: Vec<String>,
    pub coverage: Option<Coverage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Coverage {
    pub compared: BTreeMap<String, u64>,
    pub with_older_jobs: u64,
    pub not_compared: BTreeMap<String, u64>,
    pub omissions: Vec<Omission>,
    pub running: Vec<String>,
}

impl Coverage {
    pub fn extend(&mut self, other: Self) {
        let add = |own: &mut BTreeMap<String, u64>, more: BTreeMap<String, u64>| {
            more.into_iter().for_each(|(noun, count)| *own.entry(noun).or_default() += count);
        };
        add(&mut self.compared, other.compared);
        add(&mut self.not_compared, other.not_compared);
        self.with_older_jobs += other.with_older_jobs;
        self.omissions.extend(other.omissions);
        self.running.extend(other.running);
    }
}

api_enum!(OmissionCause {
    OtherKernel,
    Disturbed,
    OtherProblem,
    OtherCaches,
    OtherWork,
    OtherClock,
    NoEarlierResult,
    NoLaterResult,
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Omission {
    pub cause: OmissionCause,
    pub name: String,
    pub subject: String,
    pub device: String,
    pub class: ClassId,
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Moment {
    pub job: JobId,
    pub night: String,
    #[serde(serialize_with = "serialize_date")]
    pub at: u64,
    pub driver: String,
    pub kernel_hash: Digest,
    pub status: Status,
    #[serde(flatten)]
    pub timing: Option<Timing>,
    pub trial: Option<u64>,
    pub failures: Option<u64>,
    pub build: String,
    pub device: DeviceId,
    #[serde(skip_serializing_if = "Bindings::is_empty")]
    pub parameters: Bindings,
    #[serde(skip)]
    pub work: Digest,
    pub missed: bool,
}

impl Moment {
    pub fn driver_label(&self) -> String {
        super::describe_driver(&self.driver, &self.build)
    }

    /// Its driver in a sentence that also names another's. Where the versions differ, they say enough.
    pub fn driver_beside(&self, other: &Self) -> String {
        if self.driver == other.driver { self.driver_label() } else { self.driver.clone() }
    }

    pub fn has_other_driver_than(&self, other: &Self) -> bool {
        super::device::are_other_drivers((&self.driver, &self.build), (&other.driver, &other.build))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Timeline {
    pub device: String,
    pub subject: String,
    pub moments: Vec<Moment>,
    pub first_bad: Option<u32>,
    pub summary: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Best {
    pub kernel: String,
    pub class: ClassId,
    #[serde(rename = "device")]
    pub info: DeviceInfo,
    pub problem: Bindings,
    #[serde(flatten)]
    pub winner: Ranked,
    pub job: JobId,
    pub earlier_spec: bool,
    pub cold_caches: bool,
}
