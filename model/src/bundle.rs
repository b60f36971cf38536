//! A spec or a suite, with the files that it names.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Digest;
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct ArrayFile {
    pub digest: Digest,
    pub element: String,
    pub length: u64,
    /// It only guards against a mistake, so it is no part of a job's fingerprint.
    #[serde(skip)]
    pub shape: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct Bundle {
    pub name: String,
    pub text: String,
    pub sources: BTreeMap<String, String>,
    pub arrays: BTreeMap<String, ArrayFile>,
}

impl Bundle {
    /// The same for two jobs that ran the same files, wherever those lay.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&(&self.text, &self.sources, &self.arrays))
    }
}
