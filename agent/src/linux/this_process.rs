//! This process's own program, name, mapped files and end.

#![allow(unsafe_code, reason = "the boundary to the C library, which drivers share")]

use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use procfs::process::{MMapPath, Process};

/// This path names the running program even after an upgrade has replaced its file.
pub const PROGRAM: &str = "/proc/self/exe";

/// Sets the name that `top` shows. Call it from the main thread.
pub fn set_name(name: &CStr) -> io::Result<()> {
    Ok(rustix::thread::set_name(name)?)
}

/// Returns what standard input was, and leaves an empty one in its place.
pub fn take_stdin() -> io::Result<File> {
    let stdin = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(stdin.into())
}

/// A file is listed once for each of its mappings.
pub fn mapped_files() -> impl Iterator<Item = PathBuf> {
    let maps = Process::myself().and_then(|process| process.maps());
    maps.into_iter().flatten().filter_map(|map| match map.pathname {
        MMapPath::Path(file) => Some(file),
        _ => None,
    })
}

/// The file of the loaded library that holds `address`.
pub fn library_at(address: usize) -> Option<PathBuf> {
    // SAFETY: `dladdr` only compares the address, and fills in a valid C string.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut found) != 0).then_some(())?;
        CStr::from_ptr(found.dli_fname)
    };
    Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
}

pub fn flush_c_streams() {
    // SAFETY: a null stream asks for every open stream to be flushed.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the process without running any driver's exit handlers.
pub fn exit_at_once(status: i32) -> ! {
    signal_hook::low_level::exit(status)
}
