//! What a job means: specs, expressions, search and verdicts. Nothing here does I/O.

mod allowance;
pub mod baseline;
pub mod data;
pub mod draft;
pub mod expr;
pub mod gemm;
pub mod launch;
pub mod library;
pub mod metering;
pub mod model;
pub mod plan;
pub mod requirement;
pub mod schedule;
pub mod search;
pub mod selector;
pub mod shrink;
pub mod source;
pub mod space;
pub mod spec;
pub mod spirv;
pub mod suite;
pub mod t1;
pub mod text;
pub mod timing;
pub mod value;
pub mod winners;
pub mod wire;
pub mod work;

/// Property tests use a fixed seed, so that a failure repeats.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
