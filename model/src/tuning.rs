//! What a tuning job has found on one device class.

use farm_expr::{Bindings, describe};
use serde::Serialize;

use super::{
    CaptureReport, CircumstanceKind, DeviceId, Digest, Evidence, Finding, GemmSet, LibraryReport,
    Ranked, Reason, Status, Topic, Verification,
};
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TuningReport {
    pub budget_ms: Option<u64>,
    /// Nothing tells right from wrong, so a pass says only that the kernel ran.
    pub unverified: bool,
    /// The reference is the tuned kernel itself, so a pass says that an answer is the start's.
    pub self_reference: bool,
    pub evidence: Vec<Evidence>,
    /// At least one, unless the job tunes only a library's thresholds.
    pub shapes: Vec<ShapeReport>,
    pub overall: Option<Overall>,
    pub remarks: Vec<String>,
    pub failures: Vec<FailureGroup>,
    pub cold_caches: bool,
    pub library: Option<LibraryReport>,
    pub capture: Option<CaptureReport>,
    pub gemm_sets: Vec<GemmSet>,
    pub session: bool,
    /// Empty for the time.
    pub objective: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct ShapeReport {
    pub problem: Bindings,
    pub leader: Option<Ranked>,
    pub winner: Option<Ranked>,
    pub start: Option<Ranked>,
    pub finalists: Vec<Ranked>,
    pub dropped: Vec<Dropped>,
    pub checks: Vec<String>,
    pub remarks: Vec<String>,
    pub tried: u64,
    pub space: Option<f64>,
    pub space_is_estimated: bool,
    pub device: DeviceId,
    #[serde(skip)]
    pub work: Digest,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trade_off: Vec<Ranked>,
}

impl ShapeReport {
    /// The records of its winner and its finalists, each with its configuration.
    pub fn verifications_mut(&mut self) -> impl Iterator<Item = (&Bindings, &mut Verification)> {
        let all = self.winner.iter_mut().chain(&mut self.finalists);
        all.filter_map(|ranked| Some((&ranked.parameters, ranked.verification.as_mut()?)))
    }

    /// How many times as fast as the starting configuration the winner is, or as good by another objective.
    pub fn gain(&self) -> Option<f64> {
        Some(self.start.as_ref()?.timing.cost() / self.winner.as_ref()?.timing.cost())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Overall {
    pub parameters: Bindings,
    pub slowdown: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Dropped {
    pub parameters: Bindings,
    pub status: Status,
    #[serde(flatten, serialize_with = "Reason::serialize_flat")]
    #[wire(sentence)]
    pub detail: Reason,
    pub on_other_shape: bool,
}

impl Dropped {
    /// The entry in a winner's record, if this one is out only because its checks did not end.
    pub fn as_given_up(&self) -> Option<Finding> {
        let is_given_up = matches!(self.status, Status::NotRun | Status::Timeout);
        is_given_up.then(|| Finding::of(Topic::GivenUp, self.why_unchecked()))
    }

    pub fn why_unchecked(&self) -> Reason {
        let doubt =
            format!("{} may be faster, and could not be checked: ", describe(&self.parameters));
        self.detail.clone().with(CircumstanceKind::Introduced, doubt)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct FailureGroup {
    pub status: Status,
    pub count: u64,
    #[serde(flatten, serialize_with = "Reason::serialize_flat")]
    #[wire(sentence)]
    pub detail: Reason,
    pub problem: Bindings,
    pub parameters: Bindings,
}
