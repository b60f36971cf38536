//! Hooks on the calls with which a program waits, and so learns that launches have ended.

use super::process;
use crate::driver::real::{Handle, Pointer, SUCCESS, hooks, items, locked};

hooks! {
    47 clFinish(queue: Handle) -> i32, |pass_on| wait(queue, true, pass_on);
    48 clEnqueueReadBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, into: Pointer,
        waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| wait(queue, blocking != 0, pass_on);
    51 clEnqueueReadImage(
        queue: Handle, image: Handle, blocking: u32, origin: Pointer, region: Pointer, row_pitch: usize,
        slice_pitch: usize, into: Pointer, waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| wait(queue, blocking != 0, pass_on);
    41 clWaitForEvents(count: u32, events: *const Handle) -> i32, |pass_on| {
        let status = pass_on();
        if let Some(process) = process::if_started().filter(|_| status == SUCCESS) {
            let mut running = locked(&process.running);
            items(events, count as usize).iter().for_each(|event| running.end_through_event(event.0));
        }
        status
    };
}

fn wait(queue: Handle, is_blocking: bool, pass_on: impl FnOnce() -> i32) -> i32 {
    // Another thread may launch more meanwhile.
    let before = process::if_started().map(|process| (process, process.last_launch()));
    let status = pass_on();
    if let Some((process, number)) = before.filter(|_| is_blocking && status == SUCCESS) {
        locked(&process.running).end_unwatched(queue.0, number);
    }
    status
}
