//! Times loaded kernels, interleaved, and takes a disturbed measurement again.

use std::time::{Duration, Instant};

use farm_data::Guard;

use super::cache_flush::CacheFlush;
use super::channel::send;
use super::disturbance::{LEAST_WATCH, Watcher};
use super::kernels::Loaded;
use super::recheck::with_guard;
use super::session::Session;
use crate::protocol::{Failure, Measured, Message, Schedule};
use crate::timing::{Sample, doubt_about_fastest, events_are_believable};

/// A shorter kernel is run once, untimed, after another kernel has had the caches.
const WARM_UP_BELOW_MS: f64 = 5.0;
/// The minimum number of rounds yields to this many budgets, for very slow kernels.
const BUDGET_OVERRUN: f64 = 8.0;
/// Finalists that cannot be told apart get this many times their rounds and their budget.
const DOUBT_OVERRUN: usize = 4;

#[derive(Default)]
pub struct Timer {
    pub watcher: Watcher,
    flush: CacheFlush,
}

impl Timer {
    pub fn time(
        &mut self,
        session: &Session,
        loaded: &[Loaded],
        schedule: Schedule,
    ) -> Result<Measured, Failure> {
        let first = &loaded[0].first;
        let is_ruled_out = first.event_ms > schedule.first_run_cutoff_ms
            && events_are_believable(std::slice::from_ref(first));
        let most_threads =
            |cores| loaded.iter().map(|kernel| kernel.run.most_threads(cores)).collect();
        self.watcher.measure(session, most_threads, |is_second_try| {
            if is_ruled_out && !is_second_try {
                return Ok(vec![vec![first.clone()]]);
            }
            let least = if is_second_try { LEAST_WATCH } else { Duration::ZERO };
            let mut rounds = || rounds(session, loaded, schedule, least, &mut self.flush);
            // A search checks only its last run, which may as well show a stray read.
            match schedule.check_each {
                true => rounds(),
                false => with_guard(session, &loaded[0], Guard::Lowest, rounds),
            }
        })
    }
}

/// The rounds last for at least `least`.
fn rounds(
    session: &Session,
    loaded: &[Loaded],
    schedule: Schedule,
    least: Duration,
    caches: &mut CacheFlush,
) -> Result<Vec<Vec<Sample>>, Failure> {
    let count = loaded.len();
    let started = Instant::now();
    let mut series = vec![Vec::new(); count];
    for round in 1.. {
        // Each round starts with another kernel, so that none always follows the same one.
        for index in (0..count).map(|turn| (turn + round) % count) {
            let kernel = &loaded[index];
            send(&Message::Candidate(index as u32));
            if count > 1 && kernel.first.event_ms < WARM_UP_BELOW_MS {
                kernel.run(session)?;
            }
            let flush = || if schedule.cold_caches { caches.run(session) } else { Ok(()) };
            let sample = kernel.run.back_to_back(session, &mut kernel.buffers.borrow_mut(), flush);
            series[index].push(sample?);
            if schedule.check_each && round <= schedule.max_rounds {
                kernel.check(session)?;
            }
        }
        if round >= schedule.required_rounds
            && started.elapsed() >= least
            && has_enough(&series, schedule, started.elapsed())
        {
            break;
        }
    }
    Ok(series)
}

fn has_enough(series: &[Vec<Sample>], schedule: Schedule, spent: Duration) -> bool {
    let rounds = series[0].len();
    let budgets = spent.as_secs_f64() * 1e3 / schedule.budget_ms;
    // A doubtful clock gets every round, since a busy host can look like one for a while.
    let is_settled = series.iter().all(|samples| events_are_believable(samples));
    let has_usual = rounds >= schedule.max_rounds
        || is_settled && rounds >= schedule.min_rounds && budgets >= 1.0;
    let has_most = rounds >= DOUBT_OVERRUN * schedule.max_rounds || budgets >= DOUBT_OVERRUN as f64;
    is_settled && is_clearly_slow(&series[0], schedule.cutoff_ms)
        || budgets >= BUDGET_OVERRUN
        || has_usual && (has_most || doubt_about_fastest(series).is_none())
}

/// One sample of a very short kernel is too easily disturbed to rule it out.
fn is_clearly_slow(samples: &[Sample], cutoff_ms: f64) -> bool {
    let total_ms: f64 = samples.iter().map(|sample| sample.event_ms).sum();
    samples.iter().all(|sample| sample.event_ms > cutoff_ms)
        && (samples.len() >= 3 || total_ms >= 20.0)
}
