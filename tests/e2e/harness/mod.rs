//! A sandbox for each test, and the processes that it starts.

pub mod browser;
mod cluster;
mod output;
mod reaper;
mod relay;
mod sandbox;
mod stream;

use std::time::{Duration, Instant};

pub use self::cluster::{Cluster, Service, children_of, is_alive, secret_of, signal};
pub use self::output::{Output, by_parameter, statuses};
pub use self::reaper::Reaper;
pub use self::relay::Relay;
pub use self::sandbox::{Sandbox, fixture};
pub use self::stream::Stream;

pub const FARM: &str = env!("CARGO_BIN_EXE_farm");

/// Only there to turn a hang into a failure, so it is far beyond what any test needs.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until `look` finds something. It looks ever less often, since a look may start a process.
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        let pause = began.elapsed() / 4;
        std::thread::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
