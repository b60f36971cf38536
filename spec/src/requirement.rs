//! What a test or a spec needs of a device.

use std::fmt;
use std::str::FromStr;

use farm_model::DeviceInfo;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Requirement {
    Extension(String),
    Opencl(Version),
    OpenclC(Version),
    /// An optional feature of OpenCL C 3.0, by its macro's name.
    Feature(String),
    Images,
    Spirv,
    /// This many bytes for a work-group.
    LocalMemory(u64),
    /// This many bytes in one buffer.
    ConstantMemory(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// The first version in a device's text, such as `OpenCL C 1.2 PoCL`.
    pub fn within(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(Self::parse)
    }

    fn parse(word: &str) -> Option<Self> {
        let (major, minor) = word.split_once('.').unwrap_or((word, "0"));
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

impl Requirement {
    /// Returns `None` if only the driver can tell.
    pub fn is_met_by(&self, device: &DeviceInfo) -> Option<bool> {
        match self {
            Self::Extension(name) => Some(device.has_extension(name)),
            Self::Opencl(version) => {
                Some(Version::within(&device.opencl_version) >= Some(*version))
            }
            Self::LocalMemory(bytes) => Some(device.limits.local_memory_bytes >= *bytes),
            Self::OpenclC(_)
            | Self::Feature(_)
            | Self::Images
            | Self::Spirv
            | Self::ConstantMemory(_) => None,
        }
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase();
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let packed = name.split_whitespace().collect::<String>().replace(">=", "");
        let version = |prefix| packed.strip_prefix(prefix).and_then(Version::parse);
        let bytes = |ending| packed.strip_suffix(ending)?.parse().ok();
        if let Some(version) = version("openclc") {
            Ok(Self::OpenclC(version))
        } else if let Some(version) = version("opencl") {
            Ok(Self::Opencl(version))
        } else if let Some(bytes) = bytes("bytesoflocalmemory") {
            Ok(Self::LocalMemory(bytes))
        } else if let Some(bytes) = bytes("bytesofconstantmemory") {
            Ok(Self::ConstantMemory(bytes))
        } else if name == "images" {
            Ok(Self::Images)
        } else if name.replace('-', "") == "spirv" {
            Ok(Self::Spirv)
        } else if is_word && name.starts_with("__opencl_c_") {
            Ok(Self::Feature(name))
        } else if is_word && (name.starts_with("cl_") || name.starts_with("cles_")) {
            Ok(Self::Extension(name))
        } else {
            Err(format!(
                "`{text}` is no requirement: name an extension (cl_khr_fp64), a version \
                 (OpenCL 2.0, OpenCL C 2.0), a feature (__opencl_c_subgroups), images, SPIR-V, or \
                 N bytes of local memory or of constant memory"
            ))
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Extension(name) | Self::Feature(name) => f.write_str(name),
            Self::Opencl(Version(major, minor)) => write!(f, "OpenCL {major}.{minor}"),
            Self::OpenclC(Version(major, minor)) => write!(f, "OpenCL C {major}.{minor}"),
            Self::Images => f.write_str("images"),
            Self::Spirv => f.write_str("SPIR-V"),
            Self::LocalMemory(bytes) => write!(f, "{bytes} bytes of local memory"),
            Self::ConstantMemory(bytes) => write!(f, "{bytes} bytes of constant memory"),
        }
    }
}
