//! Conformance suites: tests that each run on their own. docs/suites.md describes the format.

pub mod accuracy;
mod builtin;
mod case;
mod compile;
mod differential;
mod file;
mod gather;
mod inline;
mod precise;
mod routine;
#[cfg(test)]
mod tests;

pub use self::builtin::builtin;
pub use self::case::{Action, TestCase};
pub use self::gather::gather;
pub use self::routine::{Limit, Routine};
pub use crate::requirement::{Requirement, Version};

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
    pub case: TestCase,
}
