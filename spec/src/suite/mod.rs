//! Conformance suites: tests that each run on their own. docs/suites.md describes the format.

pub mod accuracy;
mod builtin;
pub mod captured;
mod case;
mod compile;
mod differential;
mod file;
mod gather;
pub mod generated;
mod inline;
mod precise;
mod routine;
#[cfg(test)]
mod tests;

pub use self::builtin::builtin;
pub use self::case::{Action, TestCase};
pub use self::file::MAX_TESTS;
pub use self::gather::gather;
pub use self::routine::{Limit, Routine};
pub use crate::requirement::{Requirement, Version};

/// The suite that a folder stands for.
pub const FILE_IN_FOLDER: &str = "suite.toml";
/// Where a capture is made, within its folder, before it takes its place.
pub const UNFINISHED_FOLDER: &str = ".unfinished";

#[derive(Clone, Debug, PartialEq)]
pub struct Suite {
    pub name: String,
    pub tests: Vec<Test>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub name: String,
    pub timeout_ms: Option<u64>,
    /// Whether the outputs of different devices are to be compared with each other.
    pub differential: bool,
    /// The device that gave its expected answer, where that is all that is known of it.
    pub recorded_on: Option<String>,
    pub case: TestCase,
}
