//! How long the tests with random rounds go on.

/// `usual` times `FARM_TEST_EFFORT`, which is 1 unless it is set.
pub fn rounds(usual: usize) -> usize {
    usual * std::env::var("FARM_TEST_EFFORT").map_or(1, |times| times.parse().unwrap())
}
