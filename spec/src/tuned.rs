//! The index of a folder that `farm export` writes for a capture, and `farm apply` reads.

use farm_model::{DeviceInfo, Digest};
use serde::{Deserialize, Serialize};

use crate::rewrites::Replacement;

pub const INDEX: &str = "farm-apply.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    format: u32,
    /// Of `kernels`.
    digest: Digest,
    kernels: Vec<Kernel>,
}

/// One of a capture's kernels, at one size, on one class.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    pub name: String,
    pub device: DeviceInfo,
    /// `None` if it was not tuned.
    pub original: Option<Original>,
    /// The first whose assumptions hold is used.
    pub winners: Vec<Winner>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    pub program: Program,
    pub global: Vec<usize>,
    pub local: Vec<usize>,
    pub has_offset: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Winner {
    pub program: Program,
    pub replacement: Replacement,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// Beside the index.
    pub file: String,
    digest: Digest,
    pub options: String,
}

#[derive(Deserialize)]
struct AnyFormat {
    format: u32,
}

impl Index {
    pub fn new(kernels: Vec<Kernel>) -> Self {
        Self { format: FORMAT, digest: Digest::of_json(&kernels), kernels }
    }

    /// The error says what is wrong with the text.
    pub fn read(text: &str) -> Result<Vec<Kernel>, String> {
        let damaged = |error| format!("it is damaged: {error}");
        let AnyFormat { format } = serde_json::from_str(text).map_err(damaged)?;
        if format != FORMAT {
            return Err(format!("it has format {format}, and this release reads format {FORMAT}"));
        }
        let Self { digest, kernels, .. } = serde_json::from_str(text).map_err(damaged)?;
        let is_whole = digest == Digest::of_json(&kernels);
        is_whole.then_some(kernels).ok_or("it has been changed since it was exported".into())
    }
}

impl Program {
    pub fn new(file: String, source: &str, options: String) -> Self {
        Self { file, digest: digest_of(source), options }
    }

    pub fn has_source(&self, source: &str) -> bool {
        self.digest == digest_of(source)
    }
}

/// It stays the same when version control changes the ends of the lines.
fn digest_of(source: &str) -> Digest {
    Digest::of_json(&Vec::from_iter(source.trim_end().lines().map(str::trim_end)))
}
