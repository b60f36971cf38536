//! Calls from several host threads at once, which is where drivers deadlock.

use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE};

use crate::worker::suite::host::*;

const THREADS: usize = 4;
const ROUNDS: u32 = 100;

/// Changes a buffer of the thread's own through a map, again and again.
fn map_rounds(host: &Host, queue: &Queue, thread: usize) -> Outcome {
    let mut expected = pattern(thread as u32, WORDS);
    let data = host.buffer(&expected)?;
    for round in 0..ROUNDS {
        queue.mapped(&data, CL_MAP_READ | CL_MAP_WRITE, 0..WORDS, |words| {
            same("mapped", words, &expected)?;
            expected = advanced(&expected, [round]);
            words.copy_from_slice(&expected);
            Ok(())
        })?;
    }
    queue.expect(&data, &expected, &[])
}

pub fn map_on_shared_queue(host: &Host) -> Outcome {
    let queue = host.queue()?;
    on_threads(THREADS, |thread| map_rounds(host, &queue, thread))
}

/// The threads share one buffer, which they map for reading in overlapping ranges.
pub fn map_on_own_queues(host: &Host) -> Outcome {
    let contents = pattern(1, WORDS);
    let data = host.buffer(&contents)?;
    on_threads(THREADS, |thread| {
        let queue = host.queue()?;
        (0..ROUNDS as usize).try_for_each(|round| {
            let range = 32 * thread..WORDS - round;
            queue.mapped(&data, CL_MAP_READ, range.clone(), |words| {
                same("mapped", words, &contents[range])
            })
        })
    })
}

pub fn map_out_of_order(host: &Host) -> Outcome {
    let queue = host.out_of_order_queue()?;
    on_threads(THREADS, |thread| map_rounds(host, &queue, thread))
}

/// Each thread has a kernel object of its own, since setting arguments is not thread-safe.
pub fn launch_from_threads(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let program = host.build()?;
    on_threads(THREADS, |thread| {
        let kernel = host.session.kernel(&program, "advance")?;
        let start = pattern(thread as u32, WORDS);
        let data = host.buffer(&start)?;
        (0..ROUNDS / 4).try_for_each(|round| {
            queue.advance(&kernel, &data, round, &[])?;
            let expected = advanced(&start, 0..=round);
            queue.mapped(&data, CL_MAP_READ, 0..WORDS, |words| same("mapped", words, &expected))
        })
    })
}

/// Each thread's program differs in a macro, so one that gets another's code shows.
pub fn build_from_threads(host: &Host) -> Outcome {
    on_threads(3, |thread| {
        let mut program = host.program.clone();
        program.options += &format!(" -DEXTRA={}", thread + 1);
        let kernel = Host { program: &program, ..*host }.kernel("advance")?;
        let queue = host.queue()?;
        let data = host.buffer(&[0; WORDS])?;
        queue.advance(&kernel, &data, 10, &[])?;
        queue.expect(&data, &[11 + thread as u32; WORDS], &[])
    })
}
