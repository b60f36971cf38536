//! The built-in GEMM and the installed libraries that farm tunes, as specs and as data.

pub mod gemm;
pub mod library;
