//! The few functions of the C library that Rust's own library does not offer.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_long, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

const LAZY: c_int = 1;
const READ_AND_WRITE: c_int = 3;
const SHARED: c_int = 1;
const NO_SIGNAL: c_int = 0x4000;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *const c_void;
    fn dladdr(address: *const c_void, about: *mut [*const c_char; 4]) -> c_int;
    fn mmap(
        at: *mut c_void,
        bytes: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: c_long,
    ) -> *mut c_void;
    fn mprotect(start: usize, bytes: usize, access: c_int) -> c_int;
    fn send(socket: c_int, bytes: *const u8, count: usize, flags: c_int) -> isize;
    safe fn getpagesize() -> c_int;
    pub safe fn atexit(function: extern "C" fn()) -> c_int;
}

/// A library that stays loaded.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// # Safety
    /// Loading runs the library's own code.
    pub unsafe fn open(name: Vec<u8>) -> Option<Self> {
        // SAFETY: the name is a C string, and the rest is the caller's promise.
        let library = unsafe { dlopen(CString::new(name).ok()?.as_ptr(), LAZY) };
        (!library.is_null()).then_some(Self(library as usize))
    }

    pub fn symbol(self, name: &CStr) -> *const c_void {
        // SAFETY: the library is loaded.
        unsafe { dlsym(self.0 as *mut c_void, name.as_ptr()) }
    }
}

/// The library that holds this address.
pub fn file_at(address: *const c_void) -> Option<PathBuf> {
    let mut about = [std::ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, and after a success the first is the file's name.
    let name = unsafe { (dladdr(address, &mut about) != 0).then(|| CStr::from_ptr(about[0])) }?;
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// # Safety
/// The bytes are data, and their pages hold no code.
pub unsafe fn make_writable(start: usize, bytes: usize) -> bool {
    let into_page = start % getpagesize() as usize;
    // SAFETY: the caller's promise.
    unsafe { mprotect(start - into_page, into_page + bytes, READ_AND_WRITE) == 0 }
}

/// Maps all of a file for the rest of the process's life.
pub fn map(file: &File) -> Option<&'static [AtomicU64]> {
    let bytes = file.metadata().ok()?.len() as usize;
    // SAFETY: a new mapping is aligned and is never unmapped, and nobody shortens the file.
    unsafe {
        let start = mmap(std::ptr::null_mut(), bytes, READ_AND_WRITE, SHARED, file.as_raw_fd(), 0);
        (start as isize != -1).then(|| std::slice::from_raw_parts(start.cast(), bytes / 8))
    }
}

/// Writes to a socket. A plain write would kill the program if the other end had gone.
pub struct WithoutSigpipe<'a>(pub &'a UnixStream);

impl io::Write for WithoutSigpipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the socket is open, and the bytes are only read.
        let sent = unsafe { send(self.0.as_raw_fd(), bytes.as_ptr(), bytes.len(), NO_SIGNAL) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
