//! What a job means: specs, expressions, search and verdicts. Nothing here does I/O.

pub mod expr;
pub mod search;
pub mod space;
pub mod value;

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
