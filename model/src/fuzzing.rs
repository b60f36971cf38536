//! What a fuzzing job is asked for, and what it reports.

use serde::Serialize;

use super::{Bug, Reason, Status};
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct Fuzzing {
    pub budget_ms: Option<u64>,
    pub cases: Option<u64>,
    pub ends_at: Option<u64>,
    pub seed: Option<u64>,
    pub fresh: bool,
    pub without: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct FuzzFinding {
    #[serde(flatten)]
    pub bug: Bug,
    pub status: Status,
    #[serde(flatten, serialize_with = "Reason::serialize_flat")]
    #[wire(sentence)]
    pub detail: Reason,
    pub trial: u64,
    pub hits: u64,
    pub known: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct FuzzReport {
    pub seed: u64,
    pub budget_ms: Option<u64>,
    pub cases: u64,
    pub lines: u64,
    pub fuzzed_ms: u64,
    pub findings: Vec<FuzzFinding>,
    pub passed: Vec<String>,
    pub unrepeated: u64,
    pub unexamined: u64,
}
