//! Bugs that break the specification, for the built-in suite to find. Their points are `source`,
//! `wait-list`, `map`, `rectangle`, `link`, `binary` and `context`.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::ThreadId;

use crate::faults::hang;
use crate::rules;
use crate::table::{self, Handle, real};

const OUT_OF_HOST_MEMORY: i32 = -6;

pub fn hooks() -> Vec<(usize, *const c_void)> {
    vec![
        (table::CREATE_CONTEXT, create_context as _),
        (table::CREATE_PROGRAM_WITH_BINARY, create_from_binary as _),
        (table::ENQUEUE_MAP_BUFFER, map_buffer as _),
        (table::ENQUEUE_COPY_BUFFER_RECT, copy_rectangle as _),
        (table::LINK_PROGRAM, link as _),
    ]
}

/// `source miscompile OLD=>NEW` builds the program as if it had been written with NEW.
/// `source miscompile NAME` builds it with one of the bugs in `miscompiles`.
pub fn miscompiled(source: &str) -> Option<String> {
    let rule = rules::find("source", source)?;
    Some(match rule.value.split_once("=>") {
        Some((old, new)) => source.replace(old, new),
        None => crate::miscompiles::planted(&rule.value, source),
    })
}

/// `wait-list ignore` lets a launch start without the events that it should wait for.
pub fn wait_list(source: &str, count: u32, events: Handle) -> (u32, Handle) {
    rules::find("wait-list", source).map_or((count, events), |_| (0, std::ptr::null_mut()))
}

/// `context exhaust COUNT` never gives a released context's resources back.
unsafe extern "C" fn create_context(
    properties: Handle,
    count: u32,
    devices: Handle,
    notify: Handle,
    data: Handle,
    error: *mut i32,
) -> Handle {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let most = rules::find("context", "").map(|rule| rule.value.parse().expect("a count"));
    // SAFETY: here and in each hook below, pointers go on as they came, and `error` may be null.
    unsafe {
        if MADE.fetch_add(1, Ordering::SeqCst) >= most.unwrap_or(usize::MAX) {
            error.as_mut().into_iter().for_each(|error| *error = OUT_OF_HOST_MEMORY);
            return std::ptr::null_mut();
        }
        real!(
            CREATE_CONTEXT,
            fn(Handle, u32, Handle, Handle, Handle, *mut i32) -> Handle,
            properties,
            count,
            devices,
            notify,
            data,
            error
        )
    }
}

/// `binary forget` does not know the driver's own binaries.
unsafe extern "C" fn create_from_binary(
    context: Handle,
    count: u32,
    devices: Handle,
    lengths: *const usize,
    binaries: *const *const u8,
    statuses: Handle,
    error: Handle,
) -> Handle {
    let blank = [0_u8; 64];
    let (length, start) = (blank.len(), blank.as_ptr());
    let (lengths, binaries) = match rules::find("binary", "") {
        Some(_) if count == 1 => (&raw const length, &raw const start),
        _ => (lengths, binaries),
    };
    // SAFETY: as above.
    unsafe {
        real!(
            CREATE_PROGRAM_WITH_BINARY,
            fn(Handle, u32, Handle, *const usize, *const *const u8, Handle, Handle) -> Handle,
            context,
            count,
            devices,
            lengths,
            binaries,
            statuses,
            error
        )
    }
}

/// `map deadlock` hangs every thread but the first that maps a buffer.
unsafe extern "C" fn map_buffer(
    queue: Handle,
    buffer: Handle,
    blocking: u32,
    flags: u64,
    offset: usize,
    size: usize,
    waits: u32,
    wait_list: Handle,
    event: Handle,
    error: Handle,
) -> Handle {
    static OWNER: OnceLock<ThreadId> = OnceLock::new();
    let own = std::thread::current().id();
    if rules::find("map", "").is_some() && *OWNER.get_or_init(|| own) != own {
        hang();
    }
    // SAFETY: as above.
    unsafe {
        real!(
            ENQUEUE_MAP_BUFFER,
            fn(Handle, Handle, u32, u64, usize, usize, u32, Handle, Handle, Handle) -> Handle,
            queue,
            buffer,
            blocking,
            flags,
            offset,
            size,
            waits,
            wait_list,
            event,
            error
        )
    }
}

/// `rectangle packed` takes the source's rows and slices to lie one right after the other.
unsafe extern "C" fn copy_rectangle(
    queue: Handle,
    from: Handle,
    to: Handle,
    from_origin: Handle,
    to_origin: Handle,
    region: Handle,
    from_row: usize,
    from_slice: usize,
    to_row: usize,
    to_slice: usize,
    waits: u32,
    wait_list: Handle,
    event: Handle,
) -> i32 {
    let (from_row, from_slice) =
        rules::find("rectangle", "").map_or((from_row, from_slice), |_| (0, 0));
    // SAFETY: as above.
    unsafe {
        real!(
            ENQUEUE_COPY_BUFFER_RECT,
            fn(
                Handle,
                Handle,
                Handle,
                Handle,
                Handle,
                Handle,
                usize,
                usize,
                usize,
                usize,
                u32,
                Handle,
                Handle,
            ) -> i32,
            queue,
            from,
            to,
            from_origin,
            to_origin,
            region,
            from_row,
            from_slice,
            to_row,
            to_slice,
            waits,
            wait_list,
            event
        )
    }
}

/// `link first-only` forgets every input but the first.
unsafe extern "C" fn link(
    context: Handle,
    count: u32,
    devices: Handle,
    options: Handle,
    inputs: u32,
    programs: Handle,
    notify: Handle,
    data: Handle,
    error: Handle,
) -> Handle {
    let inputs = rules::find("link", "").map_or(inputs, |_| 1);
    // SAFETY: as above.
    unsafe {
        real!(
            LINK_PROGRAM,
            fn(Handle, u32, Handle, Handle, u32, Handle, Handle, Handle, Handle) -> Handle,
            context,
            count,
            devices,
            options,
            inputs,
            programs,
            notify,
            data,
            error
        )
    }
}
