//! Contexts and queues that come and go, as they do in a library's callers.

use opencl3::memory::CL_MAP_READ;

use super::programs::advances;
use crate::worker::session::Session;
use crate::worker::suite::host::*;

fn build_and_run(host: &Host, session: &Session) -> Outcome {
    let host = Host { session, ..*host };
    advances(&host, &host.kernel("advance")?)
}

pub fn contexts_in_turn(host: &Host) -> Outcome {
    (0..8).try_for_each(|_| build_and_run(host, &host.new_session()?))
}

/// Releasing one context leaves the others, made before and after it, working.
pub fn contexts_at_once(host: &Host) -> Outcome {
    let mut sessions = (0..3).map(|_| host.new_session()).collect::<Outcome<Vec<_>>>()?;
    let kernel = |session| Host { session, ..*host }.kernel("advance");
    let mut kernels = sessions.iter().map(kernel).collect::<Outcome<Vec<_>>>()?;
    drop((kernels.remove(1), sessions.remove(1)));
    let mut left = sessions.iter().zip(&kernels);
    left.try_for_each(|(session, kernel)| advances(&Host { session, ..*host }, kernel))
}

pub fn contexts_from_threads(host: &Host) -> Outcome {
    on_threads(3, |thread| {
        (0..2).try_for_each(|_| {
            let host = Host { session: &host.new_session()?, ..*host };
            let queue = host.queue()?;
            let contents = pattern(thread as u32, WORDS);
            let data = host.buffer(&contents)?;
            queue.mapped(&data, CL_MAP_READ, 0..WORDS, |words| same("mapped", words, &contents))
        })
    })
}

/// A context lives on until the objects that are attached to it are released.
pub fn context_released_first(host: &Host) -> Outcome {
    let session = host.new_session()?;
    let start = pattern(1, WORDS);
    let host = Host { session: &session, ..*host };
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let data = host.buffer(&start)?;
    drop(session);
    queue.advance(&kernel, &data, 3, &[])?;
    queue.expect(&data, &advanced(&start, [3]), &[])
}

/// Releasing a queue flushes it, so its last launch still ends.
pub fn queues_in_turn(host: &Host) -> Outcome {
    let kernel = host.kernel("advance")?;
    let start = pattern(2, WORDS);
    let data = host.buffer(&start)?;
    for by in 0..50 {
        let launch = host.queue()?.advance(&kernel, &data, by, &[])?;
        wait(&launch)?;
    }
    host.queue()?.expect(&data, &advanced(&start, 0..50), &[])
}
