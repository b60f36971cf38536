//! An OpenCL driver for tests. It is PoCL, with faults put into its dispatch table.
//!
//! The file that `POCL_FAULTS` names is read at every call, so a test can make a device sick and
//! well again while it runs. `rules` describes that file.

#![allow(unsafe_code, reason = "this crate is an OpenCL driver")]

mod bugs;
mod calls;
mod faults;
mod imitation;
mod miscompiles;
mod nvml;
mod rules;
mod shortcuts;
mod table;

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use crate::table::Handle;

type GetPlatforms = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32;

/// PoCL's one platform, with its table patched.
fn platform() -> Handle {
    static PLATFORM: OnceLock<usize> = OnceLock::new();
    let load = || {
        faults::strike("load", "");
        // SAFETY: PoCL is an ICD, so it has this function and gives the one that is asked for.
        unsafe {
            let pocl = Box::leak(Box::new(
                libloading::Library::new("libpocl.so.2").expect("PoCL is installed"),
            ));
            let find = pocl.get::<unsafe extern "C" fn(*const c_char) -> GetPlatforms>(
                b"clGetExtensionFunctionAddress",
            );
            let mut platform = std::ptr::null_mut();
            find.expect("PoCL is an ICD")(c"clIcdGetPlatformIDsKHR".as_ptr())(
                1,
                &mut platform,
                std::ptr::null_mut(),
            );
            table::patch(
                platform,
                &[calls::hooks(), bugs::hooks(), imitation::missing_functions()].concat(),
            );
            platform as usize
        }
    };
    *PLATFORM.get_or_init(load) as Handle
}

unsafe extern "C" fn get_platforms(room: u32, platforms: *mut Handle, count: *mut u32) -> i32 {
    // SAFETY: the loader passes pointers that are null or valid.
    unsafe {
        count.as_mut().into_iter().for_each(|count| *count = 1);
        platforms.as_mut().filter(|_| room > 0).into_iter().for_each(|first| *first = platform());
    }
    0
}

/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *const c_void {
    // SAFETY: the caller's promise.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"clIcdGetPlatformIDsKHR" => get_platforms as *const c_void,
        b"clGetPlatformInfo" => {
            platform();
            table::original(table::GET_PLATFORM_INFO)
        }
        _ => std::ptr::null(),
    }
}
