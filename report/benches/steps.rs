//! How soon a step in a benchmark's times is named, and how often one is named that is not there.

use farm_model::Timing;
use farm_report::speed::{Reading, Trend};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SERIES: u64 = 1000;
const NIGHTS: usize = 100;
/// A sweep looks this far back.
const WINDOW: usize = 90;

/// The nights, counted from zero, on which a slowdown is named. `level` gives each one's true time.
fn alarms(seed: u64, noise: f64, nights: usize, level: impl Fn(usize) -> f64) -> Vec<usize> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut normal = || {
        (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt()
            * (std::f64::consts::TAU * random.random::<f64>()).cos()
    };
    let reading = |job| {
        let timing =
            Timing { median_ms: level(job) * (noise * normal()).exp(), ..Timing::default() };
        Reading { job, timing, has_cause: false }
    };
    let (readings, mut trend): (Vec<_>, _) = ((0..nights).map(reading).collect(), Trend::default());
    let is_alarm = |night: &usize| {
        match night.checked_sub(WINDOW) {
            Some(first) => trend = Trend::of(readings[first..=*night].to_vec()),
            None => trend.add(readings[*night].clone()),
        }
        trend.new_step.is_some_and(|step| step.is_slower())
    };
    (0..nights).filter(is_alarm).collect()
}

fn main() {
    println!("Of {SERIES} series:");
    for noise in [0.01, 0.03, 0.1] {
        let last_alarms: Vec<_> =
            (0..SERIES).filter_map(|seed| alarms(seed, noise, NIGHTS, |_| 10.0).pop()).collect();
        println!(
            "{:.0}% noise: {} have a false alarm in {NIGHTS} nights, {} after the tenth",
            noise * 100.0,
            last_alarms.len(),
            last_alarms.iter().filter(|night| **night >= 10).count()
        );
        for (step, before) in [(1.05, 5), (1.05, 30), (1.2, 5), (1.2, 30)] {
            let delay = |seed| {
                let found = alarms(seed, noise, before + 12, |night| {
                    if night < before { 10.0 } else { 10.0 * step }
                });
                found.into_iter().find_map(|night| night.checked_sub(before))
            };
            let delays: Vec<_> = (0..SERIES).filter_map(delay).collect();
            let [first, third, twelfth] =
                [1, 3, 12].map(|nights| delays.iter().filter(|delay| **delay < nights).count());
            println!(
                "  a step of {:.0}% after {before} nights: {first} at once, {third} within 3 nights, {twelfth} within 12",
                (step - 1.0) * 100.0
            );
        }
    }
}
