//! A job that tunes all of an installed library, and what it has found on one device class.

use farm_expr::Bindings;
use serde::Serialize;

use super::{Precision, Ranked, Timing, api_enum};
use crate::wire::Wire;

api_enum!(FamilyState { Open, Tuned, Shipped, Failed });

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct LibraryTuning {
    pub families: Vec<String>,
    pub precisions: Vec<Precision>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct LibraryReport {
    pub families: Vec<FamilyReport>,
    pub calls: Vec<CallReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct FamilyReport {
    pub family: String,
    pub precision: Precision,
    pub state: FamilyState,
    pub note: String,
    pub shipped: Bindings,
    pub parameters: Bindings,
    pub gain: Option<f64>,
    pub shape: Option<u32>,
    pub problem: Bindings,
    pub candidates: Vec<Ranked>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct CallReport {
    pub routine: String,
    pub precision: Precision,
    pub call: String,
    pub before: Option<Timing>,
    pub after: Timing,
    pub flops: Option<f64>,
}

impl CallReport {
    pub fn gain(&self) -> Option<f64> {
        Some(self.before.as_ref()?.median_ms / self.after.median_ms)
    }
}
