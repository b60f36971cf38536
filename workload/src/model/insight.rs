use std::collections::BTreeMap;

use serde::Serialize;

use super::{ClassId, DeviceInfo, Digest, JobId, Ranked, Status, Timing, api_enum};
use crate::text::{count, serialize_date};
use crate::value::Bindings;
use crate::wire::wire_struct;

api_enum!(ChangeKind { NewFailure, Slower, Absent, Flake, Fixed, Faster, NewDriver, NewDevice });

impl ChangeKind {
    pub fn is_alarm(self) -> bool {
        self <= Self::Absent
    }

    pub fn words(self) -> String {
        self.to_string().replace('-', " ")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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
wire_struct!(Change: kind, name, subject, device, class, detail, context, job, trial);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diff {
    pub before: String,
    pub after: String,
    pub counts: BTreeMap<String, u64>,
    pub changes: Vec<Change>,
}
wire_struct!(Diff: before, after, counts, changes);

impl Diff {
    const CHANGES_KEPT: usize = 500;

    pub fn new(before: String, after: String, mut changes: Vec<Change>) -> Self {
        let mut counts = BTreeMap::new();
        changes.iter().for_each(|change| *counts.entry(change.kind.to_string()).or_default() += 1);
        changes.sort_by(|a, b| (a.kind, &a.name, &a.subject).cmp(&(b.kind, &b.name, &b.subject)));
        changes.truncate(Self::CHANGES_KEPT);
        Self { before, after, counts, changes }
    }

    /// How many changes of each kind there are, gravest first.
    pub fn kinds(&self) -> BTreeMap<ChangeKind, u64> {
        self.counts.iter().filter_map(|(kind, count)| Some((kind.parse().ok()?, *count))).collect()
    }

    pub fn has_alarms(&self) -> bool {
        self.kinds().into_keys().any(ChangeKind::is_alarm)
    }

    /// How many changes are counted but not listed.
    pub fn unlisted(&self) -> u64 {
        self.counts.values().sum::<u64>().saturating_sub(self.changes.len() as u64)
    }

    pub fn summary(&self) -> String {
        use ChangeKind::*;
        let part = |(kind, n): (ChangeKind, u64)| match kind {
            NewFailure | Flake | NewDriver | NewDevice => count(n, &kind.words()),
            _ => format!("{n} {kind}"),
        };
        let parts: Vec<_> = self.kinds().into_iter().map(part).collect();
        if parts.is_empty() { "no changes".into() } else { parts.join(", ") }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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
}
wire_struct!(Moment: job, night, at, driver, kernel_hash, status, timing, trial, failures);

impl Moment {
    /// Its night, or else its job.
    pub fn label(&self) -> String {
        if self.night.is_empty() { format!("job {}", self.job.short()) } else { self.night.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Timeline {
    pub device: String,
    pub subject: String,
    pub moments: Vec<Moment>,
    pub first_bad: Option<u32>,
    pub summary: String,
}
wire_struct!(Timeline: device, subject, moments, first_bad, summary);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Best {
    pub kernel: String,
    pub class: ClassId,
    #[serde(rename = "device")]
    pub info: DeviceInfo,
    pub problem: Bindings,
    #[serde(flatten)]
    pub winner: Ranked,
    pub job: JobId,
}
wire_struct!(Best: kernel, class, info, problem, winner, job);
