//! A job that tunes a captured program's kernels, and what it has found on one device class.

use farm_expr::Bindings;
use serde::Serialize;

use super::Bundle;
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct CaptureTuning {
    pub suite: Bundle,
    pub kernels: String,
    pub tolerance: Bindings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct CaptureReport {
    pub kernels: Vec<KernelReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct KernelReport {
    pub test: String,
    pub launches: u64,
    pub share: f64,
    pub shapes: Vec<u32>,
    pub replacing: Vec<u32>,
    pub note: String,
    pub ruled_out: Vec<String>,
}
