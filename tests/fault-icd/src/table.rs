//! The ICD dispatch table, which every OpenCL object starts with a pointer to.

use std::ffi::c_void;
use std::sync::OnceLock;

pub type Handle = *mut c_void;

// Positions in the table, which cl_khr_icd fixes.
pub const GET_PLATFORM_INFO: usize = 1;
pub const GET_DEVICE_IDS: usize = 2;
pub const GET_DEVICE_INFO: usize = 3;
pub const CREATE_CONTEXT: usize = 4;
pub const CREATE_PROGRAM_WITH_SOURCE: usize = 26;
pub const CREATE_PROGRAM_WITH_BINARY: usize = 27;
pub const BUILD_PROGRAM: usize = 30;
pub const GET_PROGRAM_INFO: usize = 32;
pub const CREATE_KERNEL: usize = 34;
pub const RELEASE_KERNEL: usize = 37;
pub const GET_KERNEL_WORK_GROUP_INFO: usize = 40;
pub const WAIT_FOR_EVENTS: usize = 41;
pub const GET_EVENT_PROFILING_INFO: usize = 45;
pub const ENQUEUE_READ_BUFFER: usize = 48;
pub const ENQUEUE_MAP_BUFFER: usize = 56;
pub const ENQUEUE_ND_RANGE_KERNEL: usize = 59;
pub const SET_EVENT_CALLBACK: usize = 81;
pub const ENQUEUE_COPY_BUFFER_RECT: usize = 88;
pub const LINK_PROGRAM: usize = 99;
pub const ENQUEUE_MARKER_WITH_WAIT_LIST: usize = 105;
/// The table's length in OpenCL 1.2.
const ENTRIES: usize = 108;

static ORIGINAL: OnceLock<[usize; ENTRIES]> = OnceLock::new();

pub fn original(entry: usize) -> *const c_void {
    ORIGINAL.get().expect("the table is patched")[entry] as *const c_void
}

/// Calls the real driver's function: `real!(ENTRY, fn(Types) -> Result, arguments)`.
macro_rules! real {
    ($entry:ident, fn($($types:ty),* $(,)?) -> $result:ty $(, $arguments:expr)*) => {
        std::mem::transmute::<*const std::ffi::c_void, unsafe extern "C" fn($($types),*) -> $result>(
            $crate::table::original($crate::table::$entry),
        )($($arguments),*)
    };
}
pub(crate) use real;

/// # Safety
/// `platform` is a live OpenCL platform, and each hook has its entry's signature.
pub unsafe fn patch(platform: Handle, hooks: &[(usize, *const c_void)]) {
    // SAFETY: the caller's promise. The table may be read-only, so its pages are opened first.
    unsafe {
        let table = *platform.cast::<*mut [usize; ENTRIES]>();
        ORIGINAL.get_or_init(|| *table);
        let into_page = table as usize % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start = table.byte_sub(into_page).cast();
        libc::mprotect(
            start,
            into_page + size_of::<[usize; ENTRIES]>(),
            libc::PROT_READ | libc::PROT_WRITE,
        );
        for &(entry, hook) in hooks {
            (*table)[entry] = hook as usize;
        }
    }
}
