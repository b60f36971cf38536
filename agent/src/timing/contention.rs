//! Runs on a CPU device whose threads had to wait for a core.

use serde::{Deserialize, Serialize};

use super::{Sample, quantiles};

/// A shorter run fits between two turns of the scheduler, so none can have fallen into it.
const SHORTEST_HELD_UP_MS: f64 = 0.25;
const TOLERATED_SHARE: f64 = 0.05;
/// What waking the threads takes on an idle host.
const WAKING_MS: f64 = 0.05;

/// What a driver's threads did during one run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ThreadTimes {
    /// Time on a core: of all threads together, and of the busiest one.
    pub ran_ms: f64,
    pub busiest_ms: f64,
    /// Time that threads were ready to run, and without a core.
    pub waited_ms: f64,
}

impl Sample {
    pub fn was_held_up(&self) -> bool {
        let ThreadTimes { ran_ms, waited_ms, .. } = self.threads;
        // Otherwise the time went somewhere else, as with a driver that hands its kernels on.
        let is_explained = ran_ms + waited_ms > self.event_ms / 2.0;
        is_explained
            && self.event_ms > SHORTEST_HELD_UP_MS
            && waited_ms > TOLERATED_SHARE * ran_ms.max(self.event_ms) + WAKING_MS
    }
}

/// Whether too many runs were held up to leave them out. That would favour an erratic kernel's
/// short runs, which are less often hit.
pub fn seems_held_up(samples: &[Sample]) -> bool {
    let varies =
        samples.len() == 1 || samples.iter().any(|sample| sample.event_ms != samples[0].event_ms);
    varies && 4 * samples.iter().filter(|sample| sample.was_held_up()).count() > samples.len()
}

pub fn drop_held_up(samples: &mut Vec<Sample>) {
    if !seems_held_up(samples) && !samples.iter().all(Sample::was_held_up) {
        samples.retain(|sample| !sample.was_held_up());
    }
}

/// Puts in place of each run's time its threads' own, shared among as many as the kernel can keep
/// busy. On a loaded host that tells kernels apart where the clock cannot.
///
/// The kernel's work-groups allow for `most_threads`.
pub fn leave_out_waits(samples: &mut [Sample], most_threads: f64) {
    let running = samples.iter().map(|sample| sample.threads.ran_ms / sample.threads.busiest_ms);
    // A short run may end before a second thread has had its turn.
    let ready = samples
        .iter()
        .map(|sample| (sample.threads.ran_ms + sample.threads.waited_ms) / sample.event_ms);
    let seen = running.fold(quantiles(ready)(0.5), f64::max).min(most_threads).max(1.0);
    // Under load no run is quite balanced, and an idle thread still wakes.
    let threads = if (seen / seen.round() - 1.0).abs() < 0.15 { seen.round() } else { seen };
    for sample in samples.iter_mut().filter(|sample| sample.threads.ran_ms > 0.0) {
        let ThreadTimes { ran_ms, busiest_ms, .. } = sample.threads;
        let own_ms = if threads == 1.0 { busiest_ms } else { ran_ms / threads };
        let share = (own_ms / sample.event_ms).min(1.0);
        sample.event_ms *= share;
        sample.host_ms *= share;
        sample.steps.iter_mut().for_each(|step| step.time_ms *= share);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(event_ms: f64, [ran_ms, busiest_ms, waited_ms]: [f64; 3]) -> Sample {
        let threads = ThreadTimes { ran_ms, busiest_ms, waited_ms };
        Sample { event_ms, host_ms: event_ms, threads, steps: Vec::new() }
    }

    #[test]
    fn a_few_held_up_runs_are_dropped_and_many_are_not() {
        let (clean, held_up) = (run(4.0, [8.0, 4.0, 0.1]), run(7.0, [8.0, 5.0, 6.0]));
        for (clean_runs, left) in [(3, 3), (2, 3)] {
            let mut samples = [vec![clean.clone(); clean_runs], vec![held_up.clone()]].concat();
            drop_held_up(&mut samples);
            assert_eq!(samples.len(), left);
        }
    }

    #[test]
    fn without_its_waits_a_kernel_keeps_its_own_parallelism() {
        let mut serial = [run(9.0, [4.02, 4.0, 5.0])];
        let mut parallel = [run(8.0, [8.0, 8.0, 8.0]), run(8.0, [8.0, 4.2, 8.0])];
        let mut starved = [run(8.0, [8.0, 8.0, 8.0])];
        leave_out_waits(&mut serial, 2.0);
        leave_out_waits(&mut parallel, 4.0);
        leave_out_waits(&mut starved, 2.0);
        assert!(
            serial
                .iter()
                .chain(&parallel)
                .chain(&starved)
                .all(|sample| (sample.event_ms - 4.0).abs() < 1e-9)
        );
    }
}
