//! What an ICD loader sees: the real driver's own platforms, with hooks in their dispatch table.
//!
//! Each real driver gets its own copy of this library, and so its own copy of every static.

mod apply;
mod device;
mod kernels;
mod memory;
mod mode;
mod programs;
mod real;
mod record;
mod snapshot;
mod system;
mod user_events;

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, Once};

use self::mode::{MODE, Mode};
use self::real::{ENTRIES, Handle, Hook, Info, SUCCESS, TABLE, Table, hooks, letters};
use self::system::Library;
use crate::protocol::{REAL_DRIVER_ENDING, Request};

const PLATFORM_VERSION: u32 = 0x0901;
const GET_PLATFORMS: &CStr = c"clIcdGetPlatformIDsKHR";
/// With version 2 of `cl_khr_icd`, a loader makes a table of its own from this function's answers.
const GET_FUNCTION: &CStr = c"clIcdGetFunctionAddressForPlatformKHR";
const UNSEEN_LAUNCHERS: [&[u8]; 1] = [b"clCommandNDRangeKernelKHR"];
/// An older driver's table may be shorter.
const LENGTHS: [(&[u8], usize); 4] =
    [(b"OpenCL 2.0", 136), (b"OpenCL 2.1", 144), (b"OpenCL 2.2", 146), (b"OpenCL 3", ENTRIES)];
/// Clover says 1.1, but has the table of 1.2, whose last entry leads to its SPIR-V.
const LEAST_LENGTH: usize = 108;

hooks! {
    107 clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> *const c_void,
    |pass_on| match (pass_on(), letters(name)) {
        (found, _) if found.is_null() => found,
        (found, b"clCreateProgramWithILKHR") => {
            programs::CREATE_WITH_IL.store(found as usize, Ordering::Relaxed);
            programs::create_with_il as *const c_void
        }
        (found, function) => {
            if UNSEEN_LAUNCHERS.contains(&function) {
                mode::ask(Request::Unseen { function: function.into() });
            }
            found
        }
    };
}

fn own_mode() -> Option<&'static Mode> {
    MODE.get_or_init(|| {
        own_file().and_then(|file| apply::mode(file.parent()?)).or_else(record::mode)
    })
    .as_ref()
}

fn all_hooks() -> impl Iterator<Item = &'static Hook> {
    let common = [programs::HOOKS, memory::HOOKS, kernels::HOOKS, user_events::HOOKS, HOOKS];
    common.into_iter().chain(own_mode().into_iter().flat_map(|mode| mode.hooks).copied()).flatten()
}

fn own_file() -> Option<PathBuf> {
    system::file_at(own_file as *const c_void)
}

/// Looks a function of the real driver up, as a loader would.
fn find(name: &CStr) -> *const c_void {
    static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| {
        let name = std::fs::read(own_file()?.with_extension(REAL_DRIVER_ENDING)).ok()?;
        // SAFETY: the loader would have loaded it in our place.
        unsafe { Library::open(name) }
    });
    let Some(driver) = *DRIVER else { return std::ptr::null() };
    type Find = Option<unsafe extern "C" fn(*const c_char) -> *const c_void>;
    // SAFETY: OpenCL gives the function this signature.
    let found = unsafe {
        let find = std::mem::transmute::<*const c_void, Find>(
            driver.symbol(c"clGetExtensionFunctionAddress"),
        );
        find.map(|find| find(name.as_ptr()))
    };
    found.filter(|found| !found.is_null()).unwrap_or_else(|| driver.symbol(name))
}

/// The one function that a loader needs of a driver. Only the driver's own build exports it.
///
/// # Safety
/// `name` must be a C string.
#[allow(non_snake_case)]
#[cfg_attr(as_driver, unsafe(no_mangle))]
pub unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *const c_void {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    match find(name) {
        found if found.is_null() || own_mode().is_none() => found,
        _ if name == GET_PLATFORMS => get_platforms as *const c_void,
        _ if name == GET_FUNCTION => get_function as *const c_void,
        found => found,
    }
}

unsafe extern "C" fn get_platforms(room: u32, platforms: *mut Handle, count: *mut u32) -> i32 {
    type Function = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32;
    static HOOKED: Once = Once::new();
    // SAFETY: this is handed out only if the driver has the function, and gets the loader's pointers.
    unsafe {
        let status = std::mem::transmute::<*const c_void, Function>(find(GET_PLATFORMS))(
            room, platforms, count,
        );
        if let Some(first) = platforms.as_ref().filter(|_| status == SUCCESS && room > 0) {
            HOOKED.call_once(|| add_hooks(*first));
        }
        status
    }
}

unsafe extern "C" fn get_function(platform: Handle, name: *const c_char) -> *const c_void {
    type Function = unsafe extern "C" fn(Handle, *const c_char) -> *const c_void;
    // SAFETY: as above.
    let (found, name) = unsafe {
        (
            std::mem::transmute::<*const c_void, Function>(find(GET_FUNCTION))(platform, name),
            letters(name),
        )
    };
    let is_meant = |hook: &&Hook| {
        hook.name.as_bytes() == name && TABLE.get().is_some_and(|table| table[hook.entry] != 0)
    };
    all_hooks().find(is_meant).map_or(found, |hook| hook.function)
}

/// # Safety
/// `platform` is live, and so starts with a pointer to its driver's table.
unsafe fn add_hooks(platform: Handle) {
    type GetInfo = unsafe extern "C" fn(Handle, u32, usize, *mut [u8; 512], *mut usize) -> i32;
    // SAFETY: the caller's promise. Only the entries that its version must have are touched.
    unsafe {
        let entries = *(platform.0 as *const *mut usize);
        let get_info = std::mem::transmute::<usize, GetInfo>(*entries.add(Info::Platform as usize));
        let mut version = [0; 512];
        get_info(platform, PLATFORM_VERSION, version.len(), &mut version, std::ptr::null_mut());
        let known = LENGTHS.iter().find(|(start, _)| version.starts_with(start));
        let length = known.map_or(LEAST_LENGTH, |(_, length)| *length);
        let mut table: Table = [0; ENTRIES];
        table.as_mut_ptr().copy_from(entries, length);
        // One driver may wrap another, and then both have one table.
        let creator = system::file_at(table[programs::HOOKS[0].entry] as *const c_void);
        let is_hooked =
            creator.is_some_and(|file| file.with_extension(REAL_DRIVER_ENDING).exists());
        if is_hooked || !system::make_writable(entries as usize, length * size_of::<usize>()) {
            return;
        }
        TABLE.get_or_init(|| table);
        for hook in all_hooks().filter(|hook| table[hook.entry] != 0) {
            *entries.add(hook.entry) = hook.function as usize;
        }
    }
}
