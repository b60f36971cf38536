//! Hooks that turn profiling on for every queue, and hide that from a program that has not asked for it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::driver::real::{self, Handle, Info, Pointer, SUCCESS, hooks, locked};

const QUEUE_PROPERTIES: u32 = 0x1093;
const QUEUE_PROPERTIES_ARRAY: u32 = 0x1098;
const EVENT_QUEUE: u32 = 0x11d0;
const PROFILING: u64 = 1 << 1;
const PROFILING_NOT_AVAILABLE: i32 = -7;
const INVALID_VALUE: i32 = -30;

/// The queues whose profiling is ours, each with the list of properties that the program gave.
static SECRETLY_PROFILED: Mutex<BTreeMap<Handle, Vec<u64>>> = Mutex::new(BTreeMap::new());

hooks! {
    9 clCreateCommandQueue(context: Handle, device: Handle, properties: u64, error: *mut i32) -> Handle,
    |pass_on| {
        let profiled = || real::create_queue(context, device, properties | PROFILING, error);
        create(properties, Vec::new(), profiled, pass_on)
    };
    123 clCreateCommandQueueWithProperties(context: Handle, device: Handle, list: *const u64, error: *mut i32)
    -> Handle, |pass_on| {
        let pairs = (0..).step_by(2).take_while(|at| !list.is_null() && *list.add(*at) != 0);
        let pairs: Vec<[u64; 2]> = pairs.map(|at| *list.add(at).cast()).collect();
        let is_properties = |[name, _]: &&[u64; 2]| *name == u64::from(QUEUE_PROPERTIES);
        let properties = pairs.iter().find(is_properties).map_or(0, |[_, bits]| *bits);
        let others = pairs.iter().filter(|pair| !is_properties(pair)).flatten().copied();
        let ours: Vec<_> = others.chain([QUEUE_PROPERTIES.into(), properties | PROFILING, 0]).collect();
        let given = pairs.concat().into_iter().chain((!list.is_null()).then_some(0)).collect();
        let profiled = || real::create_queue_with_list(context, device, ours.as_ptr(), error);
        create(properties, given, profiled, pass_on)
    };
    12 clGetCommandQueueInfo(queue: Handle, name: u32, room: usize, value: *mut u64, size: *mut usize) -> i32,
    |pass_on| {
        let is_changed = matches!(name, QUEUE_PROPERTIES | QUEUE_PROPERTIES_ARRAY);
        match is_changed.then(|| locked(&SECRETLY_PROFILED).get(&queue).cloned()).flatten() {
            Some(given) if name == QUEUE_PROPERTIES_ARRAY && Info::Queue.list::<u64>(queue, name).is_some() => {
                answer(&given, room, value, size)
            }
            Some(_) if name == QUEUE_PROPERTIES => {
                let status = pass_on();
                if status == SUCCESS && !value.is_null() {
                    value.write_unaligned(value.read_unaligned() & !PROFILING);
                }
                status
            }
            _ => pass_on(),
        }
    };
    45 clGetEventProfilingInfo(event: Handle, name: u32, room: usize, value: Pointer, size: Pointer) -> i32,
    |pass_on| match Info::Event.get(event, EVENT_QUEUE) {
        Some(queue) if locked(&SECRETLY_PROFILED).contains_key(&queue) => PROFILING_NOT_AVAILABLE,
        _ => pass_on(),
    };
}

fn create(
    properties: u64,
    given: Vec<u64>,
    profiled: impl FnOnce() -> Handle,
    as_asked: impl FnOnce() -> Handle,
) -> Handle {
    if let Some(queue) = (properties & PROFILING == 0).then(profiled).and_then(Handle::unless_null)
    {
        locked(&SECRETLY_PROFILED).insert(queue, given);
        return queue;
    }
    let queue = as_asked();
    locked(&SECRETLY_PROFILED).remove(&queue);
    queue
}

/// # Safety
/// Each pointer is null or valid, and `value` has `room` bytes.
unsafe fn answer(list: &[u64], room: usize, value: *mut u64, size: *mut usize) -> i32 {
    if !value.is_null() && room < size_of_val(list) {
        return INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    unsafe {
        size.as_mut().into_iter().for_each(|size| *size = size_of_val(list));
        if !value.is_null() {
            value.cast::<u8>().copy_from(list.as_ptr().cast(), size_of_val(list));
        }
    }
    SUCCESS
}
