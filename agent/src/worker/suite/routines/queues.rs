//! The order in which commands run. Most are held back until all are enqueued, so that a driver
//! that ignores a dependency has every chance to show it.

use opencl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use opencl3::types::CL_NON_BLOCKING;

use crate::worker::errors::Called;
use crate::worker::suite::host::*;

pub fn out_of_order_chain(host: &Host) -> Outcome {
    let queue = host.out_of_order_queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(1, WORDS);
    let data = host.buffer(&start)?;
    let gate = host.gate()?;
    let mut last = queue.advance(&kernel, &data, 0, &[&gate.0])?;
    for by in 1..64 {
        last = queue.advance(&kernel, &data, by, &[&last])?;
    }
    gate.open()?;
    queue.expect(&data, &advanced(&start, 0..64), &[&last])
}

/// One command feeds two, and a fourth needs both.
pub fn out_of_order_diamond(host: &Host) -> Outcome {
    let queue = host.out_of_order_queue()?;
    let program = host.build()?;
    let advance = host.session.kernel(&program, "advance")?;
    let subtract = host.session.kernel(&program, "subtract")?;
    // A driver that compiles at the first launch would be too late to show that it does not wait.
    let spare = [host.buffer(&[0_u32; WORDS])?, host.buffer(&[0_u32; WORDS])?];
    bind(&subtract, &[&spare[0], &spare[1]])?;
    queue.launch(&subtract, &[WORDS], &[])?;
    queue.finish()?;
    let start = pattern(2, WORDS);
    let left = host.buffer(&start)?;
    let mut right = host.buffer(&[0; WORDS])?;
    let gate = host.gate()?;
    // SAFETY: both buffers have this size.
    let top =
        unsafe { queue.0.enqueue_copy_buffer(&left, &mut right, 0, 0, 4 * WORDS, &[gate.0.get()]) };
    let top = top.called("clEnqueueCopyBuffer")?;
    let sides = [
        queue.advance(&advance, &left, 50, &[&top])?,
        queue.advance(&advance, &right, 8, &[&top])?,
    ];
    bind(&subtract, &[&left, &right])?;
    let bottom = queue.launch(&subtract, &[WORDS], &[&sides[0], &sides[1]])?;
    std::thread::sleep(GRACE);
    gate.open()?;
    queue.expect(&left, &[42; WORDS], &[&bottom])
}

/// Only barriers order the launches, and only the first launch is held back.
pub fn out_of_order_barrier(host: &Host) -> Outcome {
    let queue = host.out_of_order_queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(3, WORDS);
    let data = host.buffer(&start)?;
    let gate = host.gate()?;
    queue.advance(&kernel, &data, 0, &[&gate.0])?;
    for by in 1..16 {
        // SAFETY: there are no events to be invalid.
        unsafe { queue.0.enqueue_barrier_with_wait_list(&[]) }
            .called("clEnqueueBarrierWithWaitList")?;
        queue.advance(&kernel, &data, by, &[])?;
    }
    gate.open()?;
    queue.finish()?;
    queue.expect(&data, &advanced(&start, 0..16), &[])
}

/// A marker with no wait list stands for everything before it.
pub fn out_of_order_marker(host: &Host) -> Outcome {
    let queue = host.out_of_order_queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(4, WORDS);
    let buffers = (0..8).map(|_| host.buffer(&start)).collect::<Outcome<Vec<_>>>()?;
    let gate = host.gate()?;
    for (by, data) in (0..).zip(&buffers) {
        queue.advance(&kernel, data, by, &[&gate.0])?;
    }
    // SAFETY: there are no events to be invalid.
    let marker = unsafe { queue.0.enqueue_marker_with_wait_list(&[]) };
    let marker = marker.called("clEnqueueMarkerWithWaitList")?;
    queue.flush()?;
    ensure(status(&marker)? > 0, "the marker ended before the commands in front of it")?;
    gate.open()?;
    (0..)
        .zip(&buffers)
        .try_for_each(|(by, data)| queue.expect(data, &advanced(&start, [by]), &[&marker]))
}

/// Two queues take turns, each waiting for the other's event.
pub fn two_queues(host: &Host) -> Outcome {
    let queues = [host.queue()?, host.queue()?];
    let kernel = host.kernel("advance")?;
    let start = pattern(5, WORDS);
    let data = host.buffer(&start)?;
    let gate = host.gate()?;
    let mut last = queues[0].advance(&kernel, &data, 0, &[&gate.0])?;
    for by in 1..32 {
        last = queues[by as usize % 2].advance(&kernel, &data, by, &[&last])?;
    }
    gate.open()?;
    queues.iter().try_for_each(Queue::flush)?;
    queues[0].expect(&data, &advanced(&start, 0..32), &[&last])
}

pub fn non_blocking_transfers(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let mut data = host.buffer(&[0; WORDS])?;
    let gate = host.gate()?;
    // Leaked, since after a failure nothing says when the driver is done with them.
    let (sent, received) = (pattern(6, WORDS).leak(), vec![UNWRITTEN; WORDS].leak());
    // SAFETY: `sent` is never changed or freed.
    unsafe { queue.0.enqueue_write_buffer(&mut data, CL_NON_BLOCKING, 0, sent, &[gate.0.get()]) }
        .called("clEnqueueWriteBuffer")?;
    queue.advance(&kernel, &data, 9, &[])?;
    // SAFETY: `received` is never freed, and not looked at until the read is complete.
    let read = unsafe { queue.0.enqueue_read_buffer(&data, CL_NON_BLOCKING, 0, received, &[]) };
    gate.open()?;
    wait(&read.called("clEnqueueReadBuffer")?)?;
    same("received", received, &advanced(sent, [9]))
}

/// A launch keeps the arguments that it was enqueued with, and its kernel, whatever happens next.
pub fn arguments_at_enqueue(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let start = pattern(7, WORDS);
    let first = host.buffer(&start)?;
    let second = host.buffer(&start)?;
    let gate = host.gate()?;
    queue.advance(&kernel, &first, 1, &[&gate.0])?;
    queue.advance(&kernel, &second, 2, &[])?;
    drop(kernel);
    gate.open()?;
    queue.expect(&first, &advanced(&start, [1]), &[])?;
    queue.expect(&second, &advanced(&start, [2]), &[])
}

pub fn profiling_order(host: &Host) -> Outcome {
    let queue = host.queue_with(CL_QUEUE_PROFILING_ENABLE)?;
    let kernel = host.kernel("advance")?;
    let data = host.buffer(&[0; WORDS])?;
    let events = [queue.advance(&kernel, &data, 1, &[])?, queue.advance(&kernel, &data, 2, &[])?];
    queue.finish()?;
    for event in events {
        let times = [
            event.profiling_command_queued(),
            event.profiling_command_submit(),
            event.profiling_command_start(),
            event.profiling_command_end(),
        ];
        let times =
            times.into_iter().collect::<Result<Vec<_>, _>>().called("clGetEventProfilingInfo")?;
        let told = format!("a launch was queued, submitted, started and ended at {times:?} ns");
        // The CTS asks no more, since a coarse clock may give all four the same time.
        ensure(times.is_sorted() && times[3] > 0, told)?;
    }
    Ok(())
}
