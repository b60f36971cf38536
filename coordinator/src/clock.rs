//! The time of day.

use std::time::SystemTime;

/// Milliseconds since 1970.
pub fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
