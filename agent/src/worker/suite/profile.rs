//! Skips tests that use what a device may lawfully lack, though they do not name it as a requirement.

use farm_data::Element;
use farm_spec::launch::{Command, Expansion, Program};
use opencl3::device::CL_FP_INF_NAN;

use crate::protocol::Failure;
use crate::worker::contents::Contents;
use crate::worker::errors::Called;
use crate::worker::session::Session;
use crate::worker::support::lacks;

pub fn is_embedded(session: &Session) -> Result<bool, Failure> {
    Ok(session.device.profile().called("clGetDeviceInfo")?.trim() == "EMBEDDED_PROFILE")
}

/// The embedded profile makes 64-bit integers and atomics optional.
pub fn check_code(session: &Session, program: &Program, source: &str) -> Result<(), Failure> {
    if !is_embedded(session)? {
        return Ok(());
    }
    let words = program.words_in_code(source);
    let has = |name| session.info.has_extension(name);
    let is_wide = |word: &String| {
        let plain = word.trim_start_matches("convert_").trim_start_matches("as_");
        let name = plain.split(|c: char| !c.is_ascii_alphabetic()).next();
        let is_type = plain.len() < word.len() || !word.contains('_');
        is_type && matches!(name, Some("long" | "ulong"))
    };
    if !has("cles_khr_int64") && words.iter().any(is_wide) {
        return Err(lacks("64-bit integers, which are optional in the embedded profile"));
    }
    let is_atomic = |word: &String| word.starts_with("atomic_") || word.starts_with("atom_");
    if !has("cl_khr_global_int32_base_atomics") && words.iter().any(is_atomic) {
        return Err(lacks("atomics, which are optional in the embedded profile"));
    }
    Ok(())
}

/// The embedded profile also makes infinities and NaNs optional.
pub fn check_values(
    session: &Session,
    element: Element,
    contents: &Contents,
) -> Result<(), Failure> {
    if !matches!(element, Element::Float | Element::Half)
        || session.device.single_fp_config().called("clGetDeviceInfo")? & CL_FP_INF_NAN != 0
    {
        return Ok(());
    }
    let all = contents.expected.iter().chain([&contents.input]);
    let mut values = all.flat_map(|bytes| bytes.chunks_exact(element.size()));
    match values.any(|one| one != element.poison() && !element.read(one).is_finite()) {
        true if is_embedded(session)? => Err(lacks("infinities and NaNs")),
        _ => Ok(()),
    }
}

/// `limit_of` gives a kernel's own limit, by its program and name, where that is known.
pub fn check_groups(
    session: &Session,
    expansion: &Expansion,
    limit_of: impl Fn(usize, &str) -> Option<usize>,
) -> Result<(), Failure> {
    let limits = &session.info.limits;
    let mut seen = std::collections::HashSet::new();
    for operation in &expansion.operations {
        let Command::Launch(launch) = &operation.command else { continue };
        if launch.local.is_empty() || !seen.insert((launch.program, &launch.kernel, &launch.local))
        {
            continue;
        }
        let own = limit_of(launch.program, &launch.kernel).filter(|limit| *limit > 0);
        let limit = own.unwrap_or(usize::MAX).min(limits.max_work_group_size as usize);
        let mut axes = launch.local.iter().zip(&limits.max_work_item_sizes);
        if launch.local.iter().copied().fold(1, usize::saturating_mul) > limit
            || axes.any(|(size, most)| *size as u64 > *most)
        {
            return Err(lacks(format!(
                "work-groups of {:?}: its limit for this kernel is {limit}, within {:?}",
                launch.local, limits.max_work_item_sizes
            )));
        }
    }
    Ok(())
}
