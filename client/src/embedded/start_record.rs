//! What a running embedded farm was started with. It reads none of that again.

use std::collections::BTreeMap;
use std::{env, fs, io};

use farm_model::Digest;
use serde::{Deserialize, Serialize};

use super::folder::EmbeddedFolder;
use crate::location::Location;

const FILE: &str = "started";
/// The environment variables that choose drivers and devices.
const VARIABLES: [&str; 6] = [
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "POCL_DEVICES",
    "RUSTICL_ENABLE",
];

#[derive(Serialize, Deserialize)]
pub struct StartRecord {
    pub pid: u32,
    /// The config file's text, which is all that matters of it.
    config: Digest,
    variables: BTreeMap<String, String>,
}

impl StartRecord {
    pub fn of_this_process(location: &Location) -> Self {
        let value = |name: &&str| {
            Some(((*name).to_owned(), env::var(name).ok().filter(|value| !value.is_empty())?))
        };
        let config = Digest::of(location.config.as_ref().map_or("", |config| config.text.trim()));
        let variables = VARIABLES.iter().filter_map(value).collect();
        Self { pid: std::process::id(), config, variables }
    }

    pub fn write(&self, folder: &EmbeddedFolder) -> io::Result<()> {
        fs::write(folder.path.join(FILE), serde_json::to_vec(self)?)
    }

    pub(super) fn read(folder: &EmbeddedFolder) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.path.join(FILE)).ok()?).ok()
    }

    pub(super) fn differences(&self, other: &Self) -> Vec<&'static str> {
        let differs = |name: &&str| self.variables.get(*name) != other.variables.get(*name);
        let variables = VARIABLES.into_iter().filter(differs);
        (self.config != other.config).then_some("config").into_iter().chain(variables).collect()
    }
}
