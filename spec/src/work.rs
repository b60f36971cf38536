//! What a device is asked to do for one trial. Its JSON is part of the agent protocol, and repro
//! folders store it, so its names stay as they are.

use farm_expr::Bindings;
use farm_model::Digest;
use serde::{Deserialize, Serialize};

use crate::baseline::Expected;
use crate::launch::{Data, Deadlines, Launch, LibraryKernelId};
use crate::metering::Metering;
use crate::suite::TestCase;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub order: Order,
    pub deadlines: Deadlines,
    /// Empty the device's caches before each timed run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cold_caches: bool,
    #[serde(default, skip_serializing_if = "Readings::is_none")]
    pub readings: Readings,
}

/// What is wanted of a launch besides its verdict and its median time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    pub outputs: bool,
    pub each_time: bool,
    pub least_runs: u32,
    pub energy: Metering,
}

impl Readings {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

impl Work {
    pub fn new(order: Order, deadlines: Deadlines) -> Self {
        Self { order, deadlines, cold_caches: false, readings: Readings::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// Check one launch, and time it only as carefully as its distance from the best deserves.
    Measure { launch: Box<Launch>, best_ms: Option<f64> },
    /// Check the launches, also with other guards and inputs, and time them interleaved.
    Compare(Vec<Launch>),
    /// Check the launches.
    Verify(Vec<Launch>),
    /// Run the launch under the host's Oclgrind, in place of the device.
    Sanitize(Box<Launch>),
    /// Reply with the kernel's source and parameters, as the host's library has them.
    #[serde(rename = "inspect-clblast")]
    ReadLibrary(LibraryKernelId),
    /// Check parameters through real calls of the host's library.
    #[serde(rename = "confirm-clblast")]
    CheckInLibrary {
        #[serde(rename = "precision")]
        kernel: LibraryKernelId,
        parameters: Bindings,
        problems: Vec<Data>,
    },
    /// Check real calls of the host's library under each variant, which is a change to its shipped
    /// settings. The times are those of each variant for the first call, then for the second, and so on.
    CallLibrary {
        kernel: LibraryKernelId,
        variants: Vec<Bindings>,
        calls: Vec<Data>,
        is_timed: bool,
    },
    /// Reply with the names of an installed suite's tests.
    ListTests(String),
    /// Run a test, and once more if it does not end as expected.
    Test { subject: Subject, expected: Expected },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Case(Box<TestCase>),
    /// Only names travel. What they mean is for the agent's own config to say.
    Installed {
        suite: String,
        test: String,
    },
}

impl Order {
    pub fn launches(&self) -> &[Launch] {
        match self {
            Self::Measure { launch, .. } | Self::Sanitize(launch) => std::slice::from_ref(launch),
            Self::Compare(launches) | Self::Verify(launches) => launches,
            Self::ReadLibrary(_)
            | Self::CheckInLibrary { .. }
            | Self::CallLibrary { .. }
            | Self::ListTests(_)
            | Self::Test { .. } => &[],
        }
    }

    pub fn launches_mut(&mut self) -> &mut [Launch] {
        match self {
            Self::Measure { launch, .. } | Self::Sanitize(launch) => std::slice::from_mut(launch),
            Self::Compare(launches) | Self::Verify(launches) => launches,
            Self::ReadLibrary(_)
            | Self::CheckInLibrary { .. }
            | Self::CallLibrary { .. }
            | Self::ListTests(_)
            | Self::Test { .. } => &mut [],
        }
    }

    /// The sources and arrays that it names.
    pub fn blobs(&self) -> Vec<&Digest> {
        if let Self::Test { subject: Subject::Case(case), .. } = self {
            return case.blobs();
        }
        let launches = self.launches().iter();
        launches.flat_map(Launch::blobs).collect()
    }
}
