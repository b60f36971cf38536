//! From raw run times to a median, and from medians to "faster" or "a tie".

mod contention;

use farm_model::{StepTime, Timing};
use serde::{Deserialize, Serialize};

pub use self::contention::{ThreadTimes, drop_held_up, leave_out_waits, seems_held_up};

/// Finalists are told apart once none can be faster than the leader by more than this share.
const RESOLUTION: f64 = 0.015;
/// Or by more than this, which is less than any launch varies.
const LEAST_GAP_MS: f64 = 0.002;

/// One run of a launch, or of all timed steps, by both clocks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    /// The time by the driver's events, or zero if the driver gave none.
    pub event_ms: f64,
    pub host_ms: f64,
    /// Each timed step's own time. Their shares are not worked out yet.
    pub steps: Vec<StepTime>,
    /// What the driver's threads did on a CPU device. All zero on other devices.
    pub threads: ThreadTimes,
}

impl Sample {
    /// Adds the times of a further part of the same run.
    pub fn add(&mut self, part: &Self) {
        self.event_ms += part.event_ms;
        self.host_ms += part.host_ms;
        self.threads.ran_ms += part.threads.ran_ms;
        self.threads.busiest_ms += part.threads.busiest_ms;
        self.threads.waited_ms += part.threads.waited_ms;
    }

    pub fn ms(&self, by_host_clock: bool) -> f64 {
        if by_host_clock { self.host_ms } else { self.event_ms }
    }

    /// A kernel takes some time, and less than the host spent waiting for it.
    pub fn is_possible(&self) -> bool {
        self.event_ms > 0.0 && self.event_ms <= self.host_ms * 1.1 + 0.01
    }
}

/// Whether a series of event times can be believed. Besides being possible, they must explain
/// most of at least one wait: launch overhead and a busy host account for only so much.
pub fn events_are_believable(samples: &[Sample]) -> bool {
    let explains_wait = |sample: &Sample| sample.host_ms < 20.0 * sample.event_ms + 0.25;
    samples.iter().all(Sample::is_possible) && samples.iter().any(explains_wait)
}

/// Summarises each series of at least one sample. All use one clock, so that they compare.
pub fn summarise(series: &[Vec<Sample>]) -> Vec<Timing> {
    let host_clock = !series.iter().all(|samples| events_are_believable(samples));
    let summary = |samples: &Vec<Sample>| {
        let quantile = quantiles(samples.iter().map(|sample| sample.ms(host_clock)));
        Timing {
            median_ms: quantile(0.5),
            spread_ms: quantile(0.75) - quantile(0.25),
            runs: samples.len() as u32,
            host_clock,
            steps: if host_clock { Vec::new() } else { step_times(samples) },
            ..Timing::default()
        }
    };
    series.iter().map(summary).collect()
}

/// By what share another series may be faster than the one that seems fastest, if that matters.
pub fn doubt_about_fastest(series: &[Vec<Sample>]) -> Option<f64> {
    let host_clock = !series.iter().all(|samples| events_are_believable(samples));
    // The median, and its 95% interval by rank, which holds for any distribution.
    let interval = |samples: &Vec<Sample>| {
        let quantile = quantiles(samples.iter().map(|sample| sample.ms(host_clock)));
        let reach = (0.98 / (samples.len() as f64).sqrt()).min(0.5);
        [0.5 - reach, 0.5, 0.5 + reach].map(quantile)
    };
    let mut intervals: Vec<_> = series.iter().map(interval).collect();
    intervals.sort_by(|a, b| a[1].total_cmp(&b[1]));
    let ([_, _, highest], others) = intervals.split_first()?;
    let lowest = others.iter().map(|[low, ..]| *low).min_by(f64::total_cmp)?;
    (*highest > lowest * (1.0 + RESOLUTION) + LEAST_GAP_MS).then(|| highest / lowest - 1.0)
}

/// The distance between the quartiles, as a share of the median.
pub fn relative_spread(samples: &[Sample]) -> f64 {
    let quantile = quantiles(samples.iter().map(|sample| sample.event_ms));
    (quantile(0.75) - quantile(0.25)) / quantile(0.5).max(f64::MIN_POSITIVE)
}

fn quantiles(times: impl Iterator<Item = f64>) -> impl Fn(f64) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort_by(f64::total_cmp);
    move |share| {
        let at = share * (times.len() - 1) as f64;
        let (below, above) = (times[at.floor() as usize], times[at.ceil() as usize]);
        below + (above - below) * at.fract()
    }
}

/// Every run has the same steps.
fn step_times(samples: &[Sample]) -> Vec<StepTime> {
    let mut steps = samples[0].steps.clone();
    for (index, step) in steps.iter_mut().enumerate() {
        let own = samples.iter().filter_map(|sample| sample.steps.get(index));
        step.time_ms = quantiles(own.map(|step| step.time_ms))(0.5);
    }
    let total_ms = steps.iter().map(|step| step.time_ms).sum::<f64>().max(f64::MIN_POSITIVE);
    steps.iter_mut().for_each(|step| step.share = step.time_ms / total_ms);
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(events: &[f64], host_ms: f64) -> Vec<Sample> {
        events.iter().map(|&event_ms| Sample { event_ms, host_ms, ..Sample::default() }).collect()
    }

    #[test]
    fn median_ignores_an_outlier() {
        let timing = summarise(&[series(&[2.0, 9.0, 1.0, 3.0, 4.0], 10.0)]).remove(0);
        assert_eq!(timing, Timing { median_ms: 3.0, spread_ms: 2.0, runs: 5, ..Timing::default() });
    }

    #[test]
    fn steps_share_the_sum_of_their_medians() {
        let run = |times: [f64; 2]| {
            let steps = times.map(|time_ms| StepTime { time_ms, ..StepTime::default() }).into();
            Sample { event_ms: 90.0, host_ms: 91.0, steps, ..Sample::default() }
        };
        let timing = summarise(&[[[1.0, 3.0], [80.0, 2.0], [1.0, 4.0]].map(run).into()]).remove(0);
        let seen: Vec<_> = timing.steps.iter().map(|step| (step.time_ms, step.share)).collect();
        assert_eq!(seen, [(1.0, 0.25), (3.0, 0.75)]);
    }

    #[test]
    fn one_absurd_series_moves_all_to_the_host_clock() {
        for absurd in [0.0, 1e-6, 1e9] {
            let timings = summarise(&[series(&[4.0], 5.0), series(&[absurd], 7.0)]);
            let seen: Vec<_> = timings.iter().map(|t| (t.median_ms, t.host_clock)).collect();
            assert_eq!(seen, [(5.0, true), (7.0, true)]);
        }
    }

    #[test]
    fn an_erratic_finalist_keeps_the_doubt_until_it_has_run_often() {
        let erratic = |rounds| [0.8, 1.2, 3.0, 1.2, 3.0].repeat(rounds);
        let doubt = |rounds| {
            doubt_about_fastest(
                &[erratic(rounds), vec![1.0; 5 * rounds]].map(|times| series(&times, 4.0)),
            )
        };
        assert!(doubt(1).is_some());
        assert_eq!(doubt(6), None);
    }

    #[test]
    fn a_gap_within_the_noise_is_a_tie() {
        let timing =
            |median_ms, spread_ms| Timing { median_ms, spread_ms, runs: 16, ..Timing::default() };
        assert!(timing(10.0, 1.0).ties_with(&timing(10.4, 1.0)));
        assert!(!timing(10.0, 0.1).ties_with(&timing(10.4, 0.1)));
        assert!(timing(10.0, 0.0).ties_with(&timing(10.04, 0.0)));
    }
}
