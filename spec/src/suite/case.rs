//! One test, as it is sent to a device.

use std::collections::BTreeMap;

use farm_data::Fill;
use farm_model::{DeviceInfo, Digest, Reason};
use serde::{Deserialize, Serialize};

use super::{Requirement, Routine};
use crate::launch::{Launch, Program};
use crate::spec::limits::past_memory;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestCase {
    pub action: Action,
    pub requires: Vec<Requirement>,
    /// Texts that must be printed, each as often as it is listed.
    pub stdout: Vec<String>,
    /// Arrays that were written in the suite itself, and generated sources. They are in no blob store.
    pub inline: BTreeMap<Digest, Vec<u8>>,
    /// After an unexpected failure, Oclgrind looks for a fault of the kernel's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sanitize: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Launch {
        launch: Box<Launch>,
        differential: bool,
    },
    /// The build must succeed.
    Build {
        program: Program,
    },
    /// The build must fail, with `saying` in its log.
    FailToBuild {
        program: Program,
        saying: String,
    },
    /// Host code of the worker's, which takes its kernels from `program`.
    Routine {
        program: Program,
        routine: Routine,
    },
    /// Nothing is run, for this reason.
    Skip(String),
}

impl TestCase {
    /// The uploaded sources and arrays that the test reads.
    pub fn blobs(&self) -> Vec<&Digest> {
        let arrays = self.launch().into_iter().flat_map(|launch| launch.data.blobs());
        let sources = self.programs().iter().filter_map(Program::blob);
        arrays.chain(sources).filter(|digest| !self.inline.contains_key(digest)).collect()
    }

    pub fn programs(&self) -> &[Program] {
        match &self.action {
            Action::Launch { launch, .. } => launch.commands.programs(),
            Action::Build { program }
            | Action::FailToBuild { program, .. }
            | Action::Routine { program, .. } => std::slice::from_ref(program),
            Action::Skip(_) => &[],
        }
    }

    /// What the test launches. Look for its arrays in [`Self::inline`] first, then in blobs.
    pub fn launch(&self) -> Option<&Launch> {
        match &self.action {
            Action::Launch { launch, .. } => Some(launch),
            _ => None,
        }
    }

    /// Its launch with all that it needs, to be run apart from the test.
    pub fn whole_launch(&self) -> Option<Launch> {
        let mut launch = self.launch()?.clone();
        launch.data.requires.clone_from(&self.requires);
        let buffers = launch.data.buffers.iter_mut();
        for fill in buffers.flat_map(|own| [&mut own.fill].into_iter().chain(&mut own.expected)) {
            if let Some(bytes) = fill.blob().and_then(|digest| self.inline.get(digest)) {
                *fill = Fill::Listed(bytes.clone());
            }
        }
        Some(launch)
    }

    /// Why the device must skip the test. The worker checks what only the driver can tell.
    pub fn unmet(&self, device: &DeviceInfo) -> Option<Reason> {
        if let Action::Skip(reason) = &self.action {
            return Some(Reason::from(&**reason));
        }
        let lacks = |requirement: &&Requirement| requirement.is_met_by(device) == Some(false);
        if let Some(requirement) = self.requires.iter().find(lacks) {
            return Some(Reason::lacking(requirement));
        }
        let (data, limits) = (&self.launch()?.data, &device.limits);
        let largest = data.buffers.iter().map(|buffer| buffer.bytes()).max()?;
        let excess = past_memory(largest, limits.max_allocation_bytes)
            .or_else(|| past_memory(data.bytes(), limits.global_memory_bytes))?;
        Some(format!("the test needs {excess}").into())
    }

    /// Work-items print in any order, so the texts may come in any order too.
    pub fn check_stdout(&self, printed: &[u8]) -> Result<(), String> {
        let printed = String::from_utf8_lossy(printed).replace("\r\n", "\n");
        for text in &self.stdout {
            let wanted = self.stdout.iter().filter(|other| *other == text).count();
            let found = printed.matches(text.as_str()).count();
            if found < wanted {
                let often = if wanted > 1 { format!(" {wanted} times") } else { String::new() };
                let printed = match printed.is_empty() {
                    true => "nothing".to_owned(),
                    false => format!("{:?}", format!("{printed:.300}")),
                };
                return Err(format!(
                    "expected {text:?}{often} on stdout, but it printed {printed}"
                ));
            }
        }
        Ok(())
    }
}
