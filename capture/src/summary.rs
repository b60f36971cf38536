//! What a capture holds, where the program's device time went, and what the user should know.

use std::path::PathBuf;

use farm_model::Digest;
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    pub folder: PathBuf,
    /// How many of its tests run, and are not only named.
    pub tests: usize,
    /// Of its sources and arrays.
    pub bytes: u64,
    pub devices: Vec<String>,
    /// The slowest first. Builds of one name count as one kernel.
    pub kernels: Vec<KernelTime>,
    pub notes: Vec<Note>,
    /// Of the files as they were written, so that a later capture replaces no edit.
    pub fingerprint: Digest,
}

#[derive(Default, Serialize)]
pub struct KernelTime {
    pub name: String,
    pub launches: u64,
    pub time_ms: f64,
    pub tests: usize,
}

#[derive(Serialize)]
pub struct Note {
    pub kind: NoteKind,
    /// Empty for a note on the whole capture.
    pub test: String,
    pub text: String,
}

/// The most important first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoteKind {
    /// The launch or the build did not end well in the program.
    Unfinished,
    LeftOut,
    /// Its answer is compared loosely, or not at all.
    Unstable,
    NotReplayed,
}
