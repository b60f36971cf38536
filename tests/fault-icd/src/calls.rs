//! The calls that faults strike in. Their points are `list`, `build`, `launch`, `wait`,
//! `callback`, `read`, `release` and `profile`; `device`, `version`, `name`, `memory` and `limit` change
//! what the driver says of itself.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Mutex;

use crate::faults::{Effect, hang, strike};
use crate::table::{self, Handle, real};
use crate::{bugs, imitation, rules, shortcuts};

const DEVICE_TYPE: u32 = 0x1000;
const GLOBAL_MEMORY_SIZE: u32 = 0x101F;
const DEVICE_NAME: u32 = 0x102B;
const DRIVER_VERSION: u32 = 0x102D;
const KERNEL_WORK_GROUP_SIZE: u32 = 0x11B0;
const PROFILING_START: u32 = 0x1282;
const PROFILING_END: u32 = 0x1283;
const INVALID_WORK_GROUP_SIZE: i32 = -54;

/// The source behind each program and kernel, and under 0 that of the last launch.
static SOURCES: Mutex<BTreeMap<usize, String>> = Mutex::new(BTreeMap::new());
const LAST_LAUNCH: Handle = std::ptr::null_mut();

pub fn source(of: Handle) -> String {
    SOURCES.lock().unwrap().get(&(of as usize)).cloned().unwrap_or_default()
}

fn remember(object: Handle, source: String) {
    SOURCES.lock().unwrap().insert(object as usize, source);
}

pub fn hooks() -> Vec<(usize, *const c_void)> {
    vec![
        (table::GET_DEVICE_IDS, get_device_ids as _),
        (table::GET_DEVICE_INFO, get_device_info as _),
        (table::CREATE_PROGRAM_WITH_SOURCE, create_program as _),
        (table::BUILD_PROGRAM, build_program as _),
        (table::CREATE_KERNEL, create_kernel as _),
        (table::RELEASE_KERNEL, release_kernel as _),
        (table::GET_KERNEL_WORK_GROUP_INFO, get_work_group_info as _),
        (table::WAIT_FOR_EVENTS, wait_for_events as _),
        (table::GET_EVENT_PROFILING_INFO, get_profiling_info as _),
        (table::ENQUEUE_READ_BUFFER, read_buffer as _),
        (table::ENQUEUE_ND_RANGE_KERNEL, launch as _),
        (table::SET_EVENT_CALLBACK, set_event_callback as _),
    ]
}

/// Returns an injected error from the calling function, and otherwise gives the call's own rule.
macro_rules! strike {
    ($point:literal, $source:expr) => {
        match strike($point, &$source) {
            Effect::Error(code) => return code,
            Effect::Own(rule) => Some(rule),
            Effect::None => None,
        }
    };
}

/// Answers an info query with these bytes.
unsafe fn answer(bytes: &[u8], room: usize, value: *mut u8, size: *mut usize) -> i32 {
    // SAFETY: OpenCL's callers pass pointers that are null or valid, `value` for `room` bytes.
    unsafe {
        size.as_mut().into_iter().for_each(|size| *size = bytes.len());
        if !value.is_null() {
            value.copy_from(bytes.as_ptr(), bytes.len().min(room));
        }
    }
    0
}

unsafe extern "C" fn get_device_ids(
    platform: Handle,
    kind: u64,
    room: u32,
    devices: Handle,
    count: Handle,
) -> i32 {
    strike!("list", "");
    // SAFETY: here and in each hook below, the arguments go on as they came.
    unsafe {
        real!(
            GET_DEVICE_IDS,
            fn(Handle, u64, u32, Handle, Handle) -> i32,
            platform,
            kind,
            room,
            devices,
            count
        )
    }
}

unsafe extern "C" fn get_device_info(
    device: Handle,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    let text = |point| rules::find(point, "").map(|rule| (rule.fault + "\0").into_bytes());
    let own = match name {
        DRIVER_VERSION => text("version"),
        DEVICE_NAME => text("name"),
        // `device gpu` sends trials down the farm's path for GPUs.
        DEVICE_TYPE => rules::find("device", "").map(|_| 4_u64.to_ne_bytes().into()),
        GLOBAL_MEMORY_SIZE => rules::find("memory", "")
            .map(|rule| rule.fault.parse::<u64>().expect("bytes").to_ne_bytes().into()),
        _ => imitation::device_info(name),
    };
    // SAFETY: as above.
    unsafe {
        match own {
            Some(bytes) => answer(&bytes, room, value, size),
            None => real!(
                GET_DEVICE_INFO,
                fn(Handle, u32, usize, *mut u8, *mut usize) -> i32,
                device,
                name,
                room,
                value,
                size
            ),
        }
    }
}

unsafe extern "C" fn create_program(
    context: Handle,
    count: u32,
    texts: *const *const c_char,
    lengths: *const usize,
    error: Handle,
) -> Handle {
    // SAFETY: as above; the first text is as long as its length says, or a C string.
    unsafe {
        let first = match lengths.as_ref() {
            None | Some(0) => CStr::from_ptr(*texts).to_bytes(),
            Some(&length) => std::slice::from_raw_parts((*texts).cast(), length),
        };
        let source = String::from_utf8_lossy(first).into_owned();
        let built = imitation::source(bugs::miscompiled(&source).unwrap_or(source.clone()));
        let built = CString::new(shortcuts::source(&built)).ok();
        let replacement = built.as_ref().map(|text| text.as_ptr());
        let (texts, lengths) = match &replacement {
            Some(text) if count == 1 => (text as *const _, std::ptr::null()),
            _ => (texts, lengths),
        };
        let program = real!(
            CREATE_PROGRAM_WITH_SOURCE,
            fn(Handle, u32, *const *const c_char, *const usize, Handle) -> Handle,
            context,
            count,
            texts,
            lengths,
            error
        );
        remember(program, source);
        program
    }
}

unsafe extern "C" fn build_program(
    program: Handle,
    count: u32,
    devices: Handle,
    options: *const c_char,
    notify: Handle,
    data: Handle,
) -> i32 {
    strike!("build", source(program));
    // SAFETY: as above; the options are null or a C string.
    unsafe {
        let given = if options.is_null() { c"" } else { CStr::from_ptr(options) };
        let options = shortcuts::options(program, given);
        real!(
            BUILD_PROGRAM,
            fn(Handle, u32, Handle, *const c_char, Handle, Handle) -> i32,
            program,
            count,
            devices,
            options.as_ptr(),
            notify,
            data
        )
    }
}

unsafe extern "C" fn create_kernel(program: Handle, name: *const c_char, error: Handle) -> Handle {
    // SAFETY: as above.
    unsafe {
        let kernel =
            real!(CREATE_KERNEL, fn(Handle, *const c_char, Handle) -> Handle, program, name, error);
        // The name is added so that a rule can tell two kernels of one program apart.
        remember(
            kernel,
            format!("{}\nkernel={}\n", source(program), CStr::from_ptr(name).to_string_lossy()),
        );
        kernel
    }
}

unsafe extern "C" fn release_kernel(kernel: Handle) -> i32 {
    strike!("release", source(kernel));
    // SAFETY: as above.
    unsafe { real!(RELEASE_KERNEL, fn(Handle) -> i32, kernel) }
}

fn own_limit(kernel: Handle) -> Option<usize> {
    let own = rules::find("limit", &source(kernel));
    own.map(|rule| rule.fault.parse().expect("a size")).or_else(imitation::group_limit)
}

unsafe extern "C" fn get_work_group_info(
    kernel: Handle,
    device: Handle,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    // SAFETY: as above.
    unsafe {
        match own_limit(kernel).filter(|_| name == KERNEL_WORK_GROUP_SIZE) {
            Some(limit) => answer(&limit.to_ne_bytes(), room, value, size),
            None => real!(
                GET_KERNEL_WORK_GROUP_INFO,
                fn(Handle, Handle, u32, usize, *mut u8, *mut usize) -> i32,
                kernel,
                device,
                name,
                room,
                value,
                size
            ),
        }
    }
}

/// `launch noop` reports success and runs nothing.
unsafe extern "C" fn launch(
    queue: Handle,
    kernel: Handle,
    dimensions: u32,
    offset: Handle,
    global: Handle,
    local: *const usize,
    waits: u32,
    wait_list: Handle,
    event: Handle,
) -> i32 {
    remember(LAST_LAUNCH, source(kernel));
    let (waits, wait_list) = bugs::wait_list(&source(kernel), waits, wait_list);
    let does_nothing = strike!("launch", source(kernel)).is_some();
    // SAFETY: as above.
    unsafe {
        if own_limit(kernel).zip(local.as_ref()).is_some_and(|(limit, size)| *size > limit) {
            INVALID_WORK_GROUP_SIZE
        } else if does_nothing {
            real!(
                ENQUEUE_MARKER_WITH_WAIT_LIST,
                fn(Handle, u32, Handle, Handle) -> i32,
                queue,
                waits,
                wait_list,
                event
            )
        } else {
            real!(
                ENQUEUE_ND_RANGE_KERNEL,
                fn(Handle, Handle, u32, Handle, Handle, *const usize, u32, Handle, Handle) -> i32,
                queue,
                kernel,
                dimensions,
                offset,
                global,
                local,
                waits,
                wait_list,
                event
            )
        }
    }
}

unsafe extern "C" fn wait_for_events(count: u32, events: Handle) -> i32 {
    // SAFETY: as above.
    let waited = unsafe { real!(WAIT_FOR_EVENTS, fn(u32, Handle) -> i32, count, events) };
    strike!("wait", source(LAST_LAUNCH));
    waited
}

/// `callback deadlock` hangs the driver's own thread where it would call back.
unsafe extern "C" fn set_event_callback(
    event: Handle,
    status: i32,
    callback: *const c_void,
    data: Handle,
) -> i32 {
    extern "C" fn deadlock(_: Handle, _: i32, _: Handle) {
        hang();
    }
    let callback = strike!("callback", source(LAST_LAUNCH)).map_or(callback, |_| deadlock as _);
    // SAFETY: as above.
    unsafe {
        real!(
            SET_EVENT_CALLBACK,
            fn(Handle, i32, *const c_void, Handle) -> i32,
            event,
            status,
            callback,
            data
        )
    }
}

/// `read garble` spoils the first element of a blocking read. `if=bytes=N$` picks reads by size.
unsafe extern "C" fn read_buffer(
    queue: Handle,
    buffer: Handle,
    blocking: u32,
    offset: usize,
    size: usize,
    into: *mut u8,
    waits: u32,
    wait_list: Handle,
    event: Handle,
) -> i32 {
    // SAFETY: as above; a blocking read has filled `into` when it returns.
    unsafe {
        let read = real!(
            ENQUEUE_READ_BUFFER,
            fn(Handle, Handle, u32, usize, usize, *mut u8, u32, Handle, Handle) -> i32,
            queue,
            buffer,
            blocking,
            offset,
            size,
            into,
            waits,
            wait_list,
            event
        );
        if strike!("read", format!("{}\nbytes={size}\n", source(LAST_LAUNCH))).is_some()
            && blocking != 0
        {
            into.write_bytes(0x55, size.min(4));
        }
        read
    }
}

/// `profile scale FACTOR` multiplies how long each command seems to have taken, and
/// `profile fix NANOSECONDS` sets it. With `profile crowd FACTOR` commands of under 2 ms seem that
/// much faster than longer ones, as on a card that takes turns with another program.
unsafe extern "C" fn get_profiling_info(
    event: Handle,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    let rule = strike!("profile", source(LAST_LAUNCH)).filter(|_| name == PROFILING_END);
    // SAFETY: as above; each time is a u64.
    unsafe {
        let query = |name, room, value, size| {
            real!(
                GET_EVENT_PROFILING_INFO,
                fn(Handle, u32, usize, *mut u8, *mut usize) -> i32,
                event,
                name,
                room,
                value,
                size
            )
        };
        let Some(rule) = rule else { return query(name, room, value, size) };
        let [start, end] = [PROFILING_START, PROFILING_END].map(|name| {
            let mut time = [0; 8];
            query(name, 8, time.as_mut_ptr(), std::ptr::null_mut());
            u64::from_ne_bytes(time)
        });
        let took = if rule.fault == "fix" { 1 } else { end.saturating_sub(start) };
        let factor = rule.value.parse::<f64>().expect("a factor");
        let scaled = match &*rule.fault {
            "crowd" if took > 2_000_000 => took as f64,
            "crowd" => took as f64 / factor,
            _ => took as f64 * factor,
        };
        answer(&(start + scaled as u64).to_ne_bytes(), room, value, size)
    }
}
