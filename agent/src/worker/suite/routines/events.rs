//! User events and callbacks.

use std::ffi::c_void;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use opencl3::event::{CL_COMPLETE, CL_QUEUED, Event, set_user_event_status};
use opencl3::memory::{ClMem, set_mem_object_destructor_callback};
use opencl3::types::{cl_event, cl_int, cl_mem};

use crate::mutex::locked;
use crate::worker::errors::Called;
use crate::worker::suite::host::*;

/// The specification sets no time for callbacks, but one that takes this long is lost.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(10);

/// Each callback's number and status, in order of arrival. Static, since a driver may call at
/// any later time.
static CALLS: Mutex<Vec<(usize, cl_int)>> = Mutex::new(Vec::new());
static CALLED: Condvar = Condvar::new();

fn record(number: *mut c_void, status: cl_int) {
    locked(&CALLS).push((number.addr(), status));
    CALLED.notify_all();
}

extern "C" fn on_event(_: cl_event, status: cl_int, number: *mut c_void) {
    record(number, status);
}

extern "C" fn on_destruction(_: cl_mem, number: *mut c_void) {
    record(number, CL_COMPLETE);
}

extern "C" fn open_gate(_: cl_event, _: cl_int, gate: *mut c_void) {
    record(std::ptr::null_mut(), set_user_event_status(gate, CL_COMPLETE).err().unwrap_or(0));
}

fn watch(event: &Event, number: usize) -> Outcome {
    let number = std::ptr::without_provenance_mut(number);
    event.set_callback(CL_COMPLETE, on_event, number).called("clSetEventCallback")
}

/// The numbers of exactly `count` callbacks since the last look, all of which told of success.
fn callbacks(count: usize) -> Outcome<Vec<usize>> {
    drop(CALLED.wait_timeout_while(locked(&CALLS), CALLBACK_PATIENCE, |calls| calls.len() < count));
    std::thread::sleep(GRACE);
    let calls = std::mem::take(&mut *locked(&CALLS));
    ensure(calls.len() == count, format!("{} callbacks came, expected {count}", calls.len()))?;
    let number = |(number, status)| {
        ensure(status == CL_COMPLETE, format!("a callback had status {status}")).map(|()| number)
    };
    calls.into_iter().map(number).collect()
}

pub fn user_event_holds(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(1, WORDS);
    let data = host.buffer(&start)?;
    let gate = host.gate()?;
    // After this the kernel is compiled, so only the event can be holding the next launch.
    wait(&queue.advance(&kernel, &data, 1, &[])?)?;
    let held = queue.advance(&kernel, &data, 2, &[&gate.0])?;
    queue.flush()?;
    std::thread::sleep(GRACE);
    ensure(status(&held)? > CL_COMPLETE, "a launch ended before its user event was set")?;
    gate.open()?;
    queue.expect(&data, &advanced(&start, [1, 2]), &[])
}

/// An in-order queue keeps its order when its last command is the first to be freed.
pub fn user_events_reversed(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(2, WORDS);
    let data = host.buffer(&start)?;
    let gates = (0..8).map(|_| host.gate()).collect::<Outcome<Vec<_>>>()?;
    for (by, gate) in (0..).zip(&gates) {
        queue.advance(&kernel, &data, by, &[&gate.0])?;
    }
    gates.iter().rev().try_for_each(Gate::open)?;
    queue.expect(&data, &advanced(&start, 0..8), &[])
}

/// A negative status terminates the commands that wait for it. That may spoil their context, so
/// this has its own.
pub fn user_event_fails(host: &Host) -> Outcome {
    let host = Host { session: &host.new_session()?, ..*host };
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let data = host.buffer(&[0; WORDS])?;
    let gate = host.gate()?;
    let held = queue.advance(&kernel, &data, 1, &[&gate.0])?;
    set_user_event_status(gate.0.get(), -1).called("clSetUserEventStatus")?;
    // As in the CTS, any error will do, and any status that the launch has moved on to.
    ensure(held.wait().is_err(), "waiting for a terminated launch gave CL_SUCCESS")?;
    ensure(status(&held)? != CL_QUEUED, "the terminated launch is still queued")
}

/// A driver that holds a lock while it blocks never lets the other thread set the event.
pub fn user_event_from_thread(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(3, WORDS);
    let data = host.buffer(&start)?;
    let gate = host.gate()?;
    queue.advance(&kernel, &data, 1, &[&gate.0])?;
    on_threads(2, |thread| match thread {
        0 => queue.expect(&data, &advanced(&start, [1]), &[]),
        _ => {
            std::thread::sleep(GRACE);
            gate.open()
        }
    })
}

/// Each of two callbacks on each of many launches comes once, and not early.
pub fn callbacks_once(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let data = host.buffer(&[0; WORDS])?;
    let gate = host.gate()?;
    for launch in 0..16 {
        let event = queue.advance(&kernel, &data, 1, &[&gate.0])?;
        watch(&event, 2 * launch).and(watch(&event, 2 * launch + 1))?;
    }
    callbacks(0)?;
    gate.open().and(queue.finish())?;
    let mut numbers = callbacks(32)?;
    numbers.sort_unstable();
    ensure(numbers.iter().copied().eq(0..32), format!("the callbacks that came were {numbers:?}"))
}

pub fn callback_after_completion(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let data = host.buffer(&[0; WORDS])?;
    let event = queue.advance(&kernel, &data, 1, &[])?;
    wait(&event)?;
    watch(&event, 0)?;
    callbacks(1).map(drop)
}

/// A driver that calls back with a lock held deadlocks when the callback frees another command.
pub fn callback_sets_user_event(host: &Host) -> Outcome {
    let queues = [host.queue()?, host.queue()?];
    let kernel = host.kernel("advance")?;
    let start = pattern(4, WORDS);
    let data = host.buffer(&start)?;
    let first_gate = host.gate()?;
    let second_gate = host.gate()?;
    let first = queues[0].advance(&kernel, &data, 1, &[&first_gate.0])?;
    queues[1].advance(&kernel, &data, 2, &[&first, &second_gate.0])?;
    first.set_callback(CL_COMPLETE, open_gate, second_gate.0.get()).called("clSetEventCallback")?;
    let opened = first_gate.open().and(queues[0].finish());
    if let Err(failure) = opened.and_then(|()| callbacks(1)) {
        // The callback may yet come, and use the event.
        drop(second_gate.open());
        std::mem::forget(second_gate);
        return Err(failure);
    }
    queues[1].expect(&data, &advanced(&start, [1, 2]), &[])
}

/// Destructor callbacks come when the buffer is released, last registered first.
pub fn destructor_callbacks(host: &Host) -> Outcome {
    let data = host.buffer(&[0; WORDS])?;
    for number in (0..3).map(std::ptr::without_provenance_mut) {
        // SAFETY: the buffer is live, and the callback does not follow the pointer.
        unsafe { set_mem_object_destructor_callback(data.get(), on_destruction, number) }
            .called("clSetMemObjectDestructorCallback")?;
    }
    callbacks(0)?;
    drop(data);
    let order = callbacks(3)?;
    let told = format!("the callbacks came in the order {order:?}, expected [2, 1, 0]");
    ensure(order == [2, 1, 0], told)
}
