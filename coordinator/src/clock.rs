//! The time of day, and waiting for one.

use std::time::{Duration, SystemTime};

/// Timers run on the steady clock, which misses a suspend and any jump of the wall clock.
const READ_EVERY_MS: u64 = 2000;

/// Milliseconds since 1970.
pub fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Returns once the wall clock has reached `time`, and with `None` never. It also returns once the
/// clock is behind `planned_at`, the reading that `time` was worked out from.
pub async fn wait_until(time: Option<u64>, planned_at: u64) {
    let Some(time) = time else { return std::future::pending().await };
    loop {
        let now = wall_clock();
        if !(planned_at..time).contains(&now) {
            return;
        }
        // All who wait read the clock at the same instants, so that they share a wake-up.
        let next_reading = time.min((now + 1).next_multiple_of(READ_EVERY_MS));
        tokio::time::sleep(Duration::from_millis(next_reading - now)).await;
    }
}

/// The time to wait for, once all `times` up to `now` have been dealt with. Those still keep the
/// wait going, since they come again if the clock is set back.
pub fn next_of(times: impl Iterator<Item = u64>, now: u64) -> Option<u64> {
    times.map(|time| if time > now { time } else { u64::MAX }).min()
}
