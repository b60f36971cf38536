//! What the driver does under `farm capture`.

mod kernels;
mod launches;
mod process;
mod queues;
mod recorder;
mod recording;
mod waits;

use super::mode::Mode;

/// Returns `None` if there is no recorder.
pub fn mode() -> Option<Mode> {
    recorder::folder().map(|_| Mode {
        hooks: &[launches::HOOKS, queues::HOOKS, waits::HOOKS],
        answer: recorder::ask,
    })
}
