//! Whether a device is quarantined, and when it is next probed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use farm_model::DeviceId;
use tokio::sync::Notify;

use super::pool::Pools;
use crate::machine::Machine;
use crate::mutex::locked;
use crate::protocol::{Cause, Failure};

const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// Between the probes of a quarantined device.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

pub struct Health {
    device: DeviceId,
    machine: Arc<Machine>,
    /// A quarantine empties them, since their workers may share whatever went wrong.
    pools: Pools,
    /// Has the driver listed again.
    stale: Arc<Notify>,
    state: Mutex<State>,
}

struct State {
    quarantine_reason: Option<String>,
    next_probe: Instant,
    /// The pauses between probes grow until a trial succeeds, not just a probe, so that a device
    /// that passes its probe and fails all real work does not flap for ever.
    pauses: ExponentialBackoff,
    probe_interval: Duration,
}

impl Health {
    pub fn new(device: DeviceId, machine: Arc<Machine>, pools: Pools, stale: Arc<Notify>) -> Self {
        let state = Mutex::new(State::new(machine.config.probe_interval, Instant::now()));
        Self { device, machine, pools, stale, state }
    }

    pub fn quarantine_reason(&self) -> Option<String> {
        locked(&self.state).quarantine_reason.clone()
    }

    pub fn is_quarantined(&self) -> bool {
        locked(&self.state).quarantine_reason.is_some()
    }

    pub fn is_probe_due(&self) -> bool {
        locked(&self.state).next_probe <= Instant::now()
    }

    pub fn quarantine(&self, failure: &Failure) {
        if failure.cause == Cause::Changed {
            self.stale.notify_one();
        }
        let reason = failure.detail_and_end_of_log();
        let mut state = locked(&self.state);
        if state.quarantine_reason.as_ref() != Some(&reason) {
            tracing::warn!(device = %self.device, "quarantined: {reason}");
            self.machine.changed.notify_one();
        }
        state.quarantine(reason, Instant::now());
        self.pools.runners.clear();
        self.pools.compilers.clear();
    }

    pub fn record_passed_probe(&self) {
        let was_quarantined = locked(&self.state).pass_probe(Instant::now());
        if was_quarantined {
            tracing::info!(device = %self.device, "passed its probe, and is back in service");
            self.machine.changed.notify_one();
        }
    }

    /// The trial that just ended shows that the device works, as well as a probe would.
    pub fn record_good_trial(&self) {
        locked(&self.state).pass_trial(Instant::now());
    }
}

impl State {
    fn new(probe_interval: Duration, now: Instant) -> Self {
        Self { quarantine_reason: None, next_probe: now, pauses: PAUSES.build(), probe_interval }
    }

    fn quarantine(&mut self, reason: String, now: Instant) {
        if self.quarantine_reason.replace(reason).is_none() || self.next_probe <= now {
            self.next_probe = now + self.pauses.next().unwrap_or(LONGEST_PAUSE);
        }
    }

    /// Returns whether the passed probe ends a quarantine.
    fn pass_probe(&mut self, now: Instant) -> bool {
        self.next_probe = now + self.probe_interval;
        self.quarantine_reason.take().is_some()
    }

    fn pass_trial(&mut self, now: Instant) {
        if self.quarantine_reason.is_none() {
            self.pauses = PAUSES.build();
            self.next_probe = now + self.probe_interval;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn healthy() -> State {
        State::new(Duration::from_secs(300), Instant::now())
    }

    /// Fails the probe that is due, and gives the seconds until the next.
    fn fail_probe(state: &mut State) -> u64 {
        let now = state.next_probe;
        state.quarantine("broken".into(), now);
        (state.next_probe - now).as_secs()
    }

    #[test]
    fn the_pause_between_failed_probes_doubles_up_to_two_minutes() {
        let mut state = healthy();
        assert_eq!([(); 9].map(|()| fail_probe(&mut state)), [1, 2, 4, 8, 16, 32, 64, 120, 120]);
    }

    #[test]
    fn trials_that_end_during_a_quarantine_neither_end_it_nor_move_its_probe() {
        let mut state = healthy();
        let now = state.next_probe;
        state.quarantine("one".into(), now);
        state.quarantine("another".into(), now);
        state.pass_trial(now);
        assert_eq!(state.next_probe - now, Duration::from_secs(1));
        assert_eq!(state.quarantine_reason.as_deref(), Some("another"));
    }

    #[test]
    fn only_a_good_trial_makes_the_pause_short_again() {
        let mut state = healthy();
        fail_probe(&mut state);
        assert!(state.pass_probe(state.next_probe));
        assert_eq!(fail_probe(&mut state), 2);
        state.pass_probe(state.next_probe);
        state.pass_trial(state.next_probe);
        assert_eq!(fail_probe(&mut state), 1);
    }
}
