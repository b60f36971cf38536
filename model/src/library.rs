//! A job that tunes all of an installed library, and what it has found on one device class.

use farm_expr::Bindings;
use serde::Serialize;

use super::{Precision, Ranked, Timing, api_enum};
use crate::wire::wire_struct;

api_enum!(FamilyState { Open, Tuned, Shipped, Failed });

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LibraryTuning {
    pub families: Vec<String>,
    pub precisions: Vec<Precision>,
}
wire_struct!(LibraryTuning: families, precisions);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LibraryReport {
    pub families: Vec<FamilyReport>,
    pub calls: Vec<CallReport>,
}
wire_struct!(LibraryReport: families, calls);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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
wire_struct!(FamilyReport: family, precision, state, note, shipped, parameters, gain, shape, problem, candidates);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CallReport {
    pub routine: String,
    pub precision: Precision,
    pub call: String,
    pub before: Option<Timing>,
    pub after: Timing,
    pub flops: Option<f64>,
}
wire_struct!(CallReport: routine, precision, call, before, after, flops);

impl CallReport {
    pub fn gain(&self) -> Option<f64> {
        Some(self.before.as_ref()?.median_ms / self.after.median_ms)
    }
}
