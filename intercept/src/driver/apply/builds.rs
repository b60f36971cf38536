//! Builds a winner's program, from the binary of an earlier run where there is one.

use std::ffi::CString;
use std::ptr::null_mut;

use super::table::table;
use crate::driver::programs::{PROGRAM_BINARIES, PROGRAM_BINARY_SIZES};
use crate::driver::real::{self, Handle, Info, SUCCESS};
use crate::fingerprint::of_bytes;
use crate::winners::{Kernel, Winner};

const PROGRAM_DEVICES: u32 = 0x1163;

/// Returns `None` if it does not build.
///
/// # Safety
/// The objects are live.
pub unsafe fn build(
    context: Handle,
    device: Handle,
    kernel: &Kernel,
    winner: &Winner,
) -> Option<Handle> {
    // Some compilers print their warnings on the program's standard error.
    let options = CString::new([&winner.options[..], b" -w"].concat()).ok()?;
    // Some drivers take further options from the environment.
    let is_for_builds = |name: &str| {
        ["BUILD_FLAGS", "BUILD_OPTIONS", "PROGRAM_OPTIONS"].iter().any(|part| name.contains(part))
    };
    let further = std::env::vars_os().filter(|(name, _)| is_for_builds(&name.to_string_lossy()));
    let further = Vec::from_iter(further.flat_map(|(_, value)| value.into_encoded_bytes()));
    let parts = [&winner.source[..], &winner.options, &further, &kernel.device, &kernel.driver];
    let name = format!("{:016x}.binary", of_bytes(&parts.join(&0)));
    // SAFETY: the caller's promise, and each length is its text's.
    unsafe {
        let built = |program: Handle| {
            let status = real::build_program(
                program.unless_null()?,
                1,
                &device,
                options.as_ptr(),
                null_mut(),
                null_mut(),
            );
            (status == SUCCESS)
                .then_some(program)
                .or_else(|| (real::release_program(program), None).1)
        };
        let load = |binary: Vec<u8>| {
            built(real::load_program(
                context,
                1,
                &device,
                &binary.len(),
                &binary.as_ptr(),
                null_mut(),
                null_mut(),
            ))
        };
        table().recall(&name).and_then(load).or_else(|| {
            let program = built(real::create_program(
                context,
                1,
                &winner.source.as_ptr(),
                &winner.source.len(),
                null_mut(),
            ))?;
            binary_of(program, device).into_iter().for_each(|binary| table().keep(&name, &binary));
            Some(program)
        })
    }
}

unsafe fn binary_of(program: Handle, device: Handle) -> Option<Vec<u8>> {
    // SAFETY: the program is live, and each binary has the room that the driver has asked for.
    unsafe {
        let own = Info::Program
            .list::<Handle>(program, PROGRAM_DEVICES)?
            .iter()
            .position(|own| *own == device)?;
        let sizes = Info::Program.list::<usize>(program, PROGRAM_BINARY_SIZES)?;
        let mut binaries = Vec::from_iter(sizes.into_iter().map(|bytes| vec![0_u8; bytes]));
        let mut starts = Vec::from_iter(binaries.iter_mut().map(Vec::as_mut_ptr));
        let status = real::program_info(
            program,
            PROGRAM_BINARIES,
            size_of_val(&starts[..]),
            starts.as_mut_ptr().cast(),
            null_mut(),
        );
        binaries.into_iter().nth(own).filter(|binary| status == SUCCESS && !binary.is_empty())
    }
}
