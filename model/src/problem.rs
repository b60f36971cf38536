//! Something that a sweep has found wrong, for as long as it lasts.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{ClassId, DeviceId, Digest, JobId, Status, TokenName, api_enum};
use crate::text::serialize_date;
use crate::wire::Wire;

api_enum!(ProblemKind { Failing, Slower, Absent, Outdated, Disturbed });

/// A host may be busy for a night or two. After that, the benchmark is no longer doing its job.
const DISTURBED_NIGHTS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
#[wire(name = Problem)]
pub struct SweepProblem {
    pub id: String,
    pub kind: ProblemKind,
    pub name: String,
    pub subject: String,
    pub model: String,
    pub class: ClassId,
    pub device: DeviceId,
    pub detail: String,
    pub since: u64,
    pub last_seen: u64,
    pub nights_seen: u32,
    pub job: JobId,
    pub trial: Option<u64>,
    pub status: Status,
    pub before_ms: Option<f64>,
    pub time_ms: Option<f64>,
    pub accepted: Option<Acceptance>,
    pub twin: Option<DeviceId>,
    pub tests_not_run: u64,
    #[serde(skip)]
    pub causes: Vec<Digest>,
    #[serde(skip)]
    pub least_time_ms: Option<f64>,
    #[serde(skip)]
    pub is_in_diff: bool,
    pub later: Option<Acceptance>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Acceptance {
    pub by: TokenName,
    pub note: String,
    #[serde(serialize_with = "serialize_date")]
    pub at: u64,
    #[serde(skip)]
    pub status: Status,
    pub time_ms: Option<f64>,
    #[serde(skip)]
    pub extent: u64,
    #[serde(skip)]
    pub causes: Vec<Digest>,
    pub is_taken_back: bool,
}

impl SweepProblem {
    /// A smaller step than this above an accepted time is taken for noise.
    const ACCEPTED_MARGIN: f64 = 1.03;

    /// How many devices or tests it is about.
    pub fn extent(&self) -> u64 {
        (self.devices().count() as u64).max(self.tests_not_run)
    }

    pub fn devices(&self) -> impl Iterator<Item = &DeviceId> {
        [&self.device].into_iter().chain(&self.twin)
    }

    pub fn is_accepted(&self) -> bool {
        self.accepted.as_ref().is_some_and(|accepted| {
            let times = accepted.time_ms.zip(self.least_time_ms.or(self.time_ms));
            accepted.status == self.status
                && self.extent() <= accepted.extent
                && self.causes.iter().all(|cause| accepted.causes.contains(cause))
                && times.is_none_or(|(then, now)| now <= then * Self::ACCEPTED_MARGIN)
        })
    }

    /// An acceptance of it as it is now. Causes that were accepted before stay so.
    pub fn acceptance(&self, by: TokenName, note: String, at: u64) -> Acceptance {
        let earlier = self.accepted.iter().flat_map(|accepted| &accepted.causes);
        Acceptance {
            by,
            note,
            at,
            status: self.status,
            time_ms: self.time_ms,
            extent: self.extent(),
            causes: BTreeSet::from_iter(earlier.chain(&self.causes)).into_iter().cloned().collect(),
            is_taken_back: false,
        }
    }

    /// With what has been decided since its night ended.
    pub fn for_next_night(&self) -> Self {
        let accepted = self.later.clone().or_else(|| self.accepted.clone());
        let accepted = accepted.filter(|accepted| !accepted.is_taken_back);
        Self { accepted, later: None, is_in_diff: false, ..self.clone() }
    }

    pub fn needs_attention(&self) -> bool {
        !self.is_accepted()
            && (self.kind != ProblemKind::Disturbed || self.nights_seen >= DISTURBED_NIGHTS)
    }

    /// Whether a user who gives this name means it.
    pub fn answers_to(&self, name: &str) -> bool {
        let names = [&*self.id, &self.name, &self.subject, &self.device, self.device.host()];
        !name.is_empty() && names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}
