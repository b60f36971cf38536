//! A driver that a job brings with it.

use std::collections::{BTreeMap, BTreeSet};

use farm_expr::is_identifier;
use serde::Serialize;

use super::Digest;
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct BuildFile {
    pub path: String,
    pub digest: Digest,
    pub executable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct DriverBuild {
    pub name: String,
    pub library: String,
    pub env: BTreeMap<String, String>,
    pub files: Vec<BuildFile>,
}

impl DriverBuild {
    /// What `against` calls the drivers that agents have of their own.
    pub const INSTALLED: &str = "installed";
    pub const MOST_IN_A_JOB: usize = 8;
    pub const MAX_FILES: usize = 10_000;
    pub const MAX_BYTES: u64 = 4 << 30;
    /// Stands for the build's folder in its environment.
    pub const FOLDER: &str = "$BUILD";

    pub fn id(&self) -> Digest {
        Digest::of_json(self)
    }

    /// After this, every file lies within the build's folder.
    pub fn check(&self) -> Result<(), String> {
        let is_name =
            |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
        if !(1..=64).contains(&self.name.chars().count())
            || !is_name(&self.name)
            || self.name == Self::INSTALLED
        {
            return Err(format!("`{:.80}` cannot be a build's name", self.name));
        }
        if self.files.len() > Self::MAX_FILES {
            return Err(format!("it is past the limit of {} files", Self::MAX_FILES));
        }
        let mut paths = BTreeSet::new();
        for BuildFile { path, digest, .. } in &self.files {
            if path.len() > 512
                || !path.split('/').all(is_name)
                || !paths.insert(path)
                || !digest.is_well_formed()
            {
                return Err(format!("`{path:.200}` cannot be one of its files"));
            }
        }
        if !paths.contains(&self.library) {
            return Err(format!("its library `{:.200}` is not among its files", self.library));
        }
        if self.env.len() > 256
            || self.env.values().any(|value| value.len() > 4096 || value.contains('\0'))
        {
            return Err("it sets at most 256 variables, each to a text of up to 4096 bytes".into());
        }
        // A worker may write wherever these point, and the others choose its driver.
        let is_the_agents = |name: &str| {
            ["HOME", "TMPDIR", "XDG_CACHE_HOME"].contains(&name)
                || name.starts_with("OCL_ICD_")
                || name.ends_with("_CACHE_DIR")
                || name.ends_with("_CACHE_PATH")
        };
        match self.env.keys().find(|name| !is_identifier(name) || is_the_agents(name)) {
            Some(name) => Err(format!(
                "it cannot set `{name:.80}`; the agent chooses a build's folders and caches"
            )),
            None => Ok(()),
        }
    }
}
