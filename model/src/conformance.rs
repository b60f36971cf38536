use std::collections::BTreeMap;

use serde::Serialize;

use super::{Bundle, Status, api_enum};
use crate::wire::Wire;

api_enum!(BaselineKind { Fails, Skips, Flakes });
// In order of gravity.
api_enum!(Verdict {
    Pass,
    Skip,
    ExpectedFail,
    KnownFlake,
    Flake,
    NeedlessSkip,
    Improvement,
    Missing,
    Regression
});

impl Verdict {
    /// Whether it fails the job: either the driver or the baseline needs attention.
    pub fn is_unexpected(self) -> bool {
        self >= Self::NeedlessSkip
    }
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct BaselineFile {
    pub name: String,
    pub kind: BaselineKind,
    pub scope: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct Conformance {
    pub suite: Option<Bundle>,
    pub installed: String,
    pub filters: Vec<String>,
    pub baselines: Vec<BaselineFile>,
    pub recheck_skips: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Subtest {
    pub name: String,
    pub status: Status,
    pub verdict: Verdict,
}

impl Subtest {
    /// Commas become dashes, as deqp-runner makes them, so that a baseline can name the subtest.
    pub fn new(name: &str, status: Status) -> Self {
        let name = format!("{:.200}", name.trim()).replace(',', "-").replace(char::is_control, " ");
        Self { name, status, verdict: Verdict::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct TestReport {
    pub verdicts: BTreeMap<String, u64>,
    pub baselines: Vec<String>,
}
