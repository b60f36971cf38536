//! Skips work whose requirements the device does not meet.

use farm_model::{Reason, Status};
use farm_spec::requirement::{Requirement, Version};
use opencl3::device::Device;

use crate::protocol::{Cause, Failure};
use crate::worker::errors::Called;
use crate::worker::session::Session;

pub fn lacks(what: impl std::fmt::Display) -> Failure {
    Failure::new(Status::Skip, Cause::Refused, Reason::lacking(what))
}

/// An older driver has no such functions, and calling one would crash.
pub fn needs_opencl_1_2(session: &Session) -> Result<(), Failure> {
    let version = Requirement::Opencl(Version(1, 2));
    if version.is_met_by(&session.info) == Some(false) { Err(lacks(version)) } else { Ok(()) }
}

pub fn needs_images(session: &Session) -> Result<(), Failure> {
    check_requirements(session, &[Requirement::Images])
}

/// Looks only at those that the device's description does not settle.
pub fn check_requirements(session: &Session, requires: &[Requirement]) -> Result<(), Failure> {
    let device = &session.device;
    for requirement in requires {
        let is_met = match requirement {
            Requirement::Extension(_) | Requirement::Opencl(_) | Requirement::LocalMemory(_) => {
                true
            }
            Requirement::ConstantMemory(bytes) => {
                device.max_constant_buffer_size().called("clGetDeviceInfo")? >= *bytes
            }
            Requirement::Images => {
                needs_opencl_1_2(session)?;
                device.image_support().called("clGetDeviceInfo")?
            }
            Requirement::Spirv => device.il_version().is_ok_and(|known| known.contains("SPIR-V")),
            Requirement::OpenclC(version) => has_language(device, *version)?,
            // A device from before OpenCL 3.0 refuses the question, and defines no such macros.
            Requirement::Feature(name) => {
                let features = device.opencl_c_features().unwrap_or_default();
                features.iter().any(|feature| {
                    let letters = feature.name.iter().copied();
                    letters.take_while(|&letter| letter != 0).eq(name.bytes())
                })
            }
        };
        if !is_met {
            return Err(lacks(requirement));
        }
    }
    Ok(())
}

/// OpenCL C 3.0 does not include 2.0, so a later version counts only where the device reports it
/// as its newest backward-compatible one.
fn has_language(device: &Device, wanted: Version) -> Result<bool, Failure> {
    let newest = Version::within(&device.opencl_c_version().called("clGetDeviceInfo")?);
    let listed = device.opencl_c_all_versions().unwrap_or_default();
    let mut listed =
        listed.iter().map(|entry| Version(entry.version >> 22, entry.version >> 12 & 0x3ff));
    Ok(listed.any(|version| version == wanted)
        || newest.is_some_and(|newest| newest >= wanted && (newest.0 < 3 || wanted.0 != 2)))
}
