//! How many leases a distant agent prefetches, so that it never waits for one.

use std::time::{Duration, Instant};

/// A shorter trip may as well be a busy coordinator's, and the usual slots cover it.
const LONG_TRIP: Duration = Duration::from_millis(40);
const LEAST_TRIPS: u32 = 3;
const WINDOW: Duration = Duration::from_millis(300);
const MOST: u32 = 64;

pub struct Prefetch {
    shortest_trip: Duration,
    trips: u32,
    window_began: Instant,
    trips_in_window: u32,
    leases: u32,
}

impl Prefetch {
    pub fn new(now: Instant) -> Self {
        Self {
            shortest_trip: Duration::MAX,
            trips: 0,
            window_began: now,
            trips_in_window: 0,
            leases: 0,
        }
    }

    /// Notes how long a report took to be acknowledged, and returns how many leases to prefetch.
    pub fn add_round_trip(&mut self, took: Duration, now: Instant) -> u32 {
        self.shortest_trip = self.shortest_trip.min(took);
        self.trips = self.trips.saturating_add(1);
        self.trips_in_window += 1;
        let window = now - self.window_began;
        if self.shortest_trip < LONG_TRIP {
            self.leases = 0;
        } else if window >= WINDOW && self.trips >= LEAST_TRIPS {
            // Twice what is in flight, so that the prefetch grows until the device is what limits the rate.
            let needed =
                2.0 * f64::from(self.trips_in_window) * self.shortest_trip.div_duration_f64(window);
            let needed = (needed as u32).min(MOST);
            // Each change is a message, and a commit.
            if needed > self.leases || needed < self.leases / 4 {
                self.leases = needed;
            }
            self.window_began = now;
            self.trips_in_window = 0;
        }
        self.leases
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_trip_at_a_high_rate_asks_for_more() {
        let leases = |trip_ms, every_ms: u64| {
            let start = Instant::now();
            let mut prefetch = Prefetch::new(start);
            let times = (1..=100).map(|count| start + Duration::from_millis(count * every_ms));
            times.fold(0, |_, now| prefetch.add_round_trip(Duration::from_millis(trip_ms), now))
        };
        assert_eq!([leases(105, 20), leases(5, 20), leases(105, 5000)], [10, 0, 0]);
    }
}
