//! A job that makes a GEMM library, and what it has found on one device class.

use farm_expr::Bindings;
use serde::Serialize;

use super::Precision;
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct GemmLibrary {
    pub precisions: Vec<Precision>,
    pub only_own_shapes: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct GemmSet {
    pub precision: Precision,
    pub kernels: Vec<GemmRule>,
    pub own: Vec<GemmCall>,
    pub held_out: Vec<GemmCall>,
    pub note: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct GemmRule {
    pub shape: u32,
    pub resident: u32,
    pub weights: Vec<f64>,
    pub factors: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct GemmCall {
    pub problem: Bindings,
    pub kernel: u32,
    pub time_ms: f64,
    pub best_ms: f64,
}
