//! How soon a step in a benchmark's times is named, and how often one is named that is not there.
//! Each night takes the further measurements that the rule asks for, as a sweep does.

use farm_model::Timing;
use farm_report::speed::{Reading, Round, Trend, combine, next_round};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SERIES: u64 = 2000;
const NIGHTS: usize = 100;
const NIGHTS_BEFORE_STEP: usize = 30;
const NIGHTS_AFTER_STEP: usize = 12;
const EARLY_NIGHTS: usize = 10;

#[derive(Clone, Copy)]
struct Case {
    /// Standard deviations: of each measurement by itself, and of what all of a night's share.
    within: f64,
    between: f64,
    /// Each night has a new build, so an earlier one can be its control.
    has_builds: bool,
}

#[derive(Default)]
struct Series {
    /// The nights, counted from zero, on which a slowdown is named.
    alarms: Vec<usize>,
    measurements: usize,
}

fn normal(random: &mut ChaCha8Rng) -> f64 {
    let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
    radius * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

/// `level` gives the true time of each night's build.
fn simulate(case: Case, seed: u64, nights: usize, level: impl Fn(usize) -> f64) -> Series {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut series = Series::default();
    let mut past = Trend::default();
    for night in 0..nights {
        let shared = case.between * normal(&mut random);
        let mut measure = |build: usize| {
            let median_ms = level(build) * (shared + case.within * normal(&mut random)).exp();
            // The runs within one measurement scatter at least as much as measurements do.
            Timing { median_ms, spread_ms: 1.35 * case.within * median_ms, ..Timing::default() }
        };
        let mut own = vec![measure(night)];
        let mut controls = Vec::new();
        past = loop {
            let timing = combine(&Vec::from_iter(&own), &Vec::from_iter(&controls));
            let timing = timing.expect("the night has measured");
            let mut trend = past.clone();
            trend.add(Reading { job: night, timing, has_cause: case.has_builds });
            let control = trend.control_job().filter(|_| case.has_builds);
            let round = next_round(&trend, control.is_some());
            if round == Round::default() {
                break trend;
            }
            own.extend((0..round.own).map(|_| measure(night)));
            controls.extend((0..round.of_control).filter_map(|_| control.map(&mut measure)));
        };
        series.measurements += own.len() + controls.len();
        series.alarms.extend(past.new_step.filter(|step| step.is_slower()).map(|_| night));
    }
    series
}

fn percent(count: usize) -> String {
    format!("{:.1}%", 100.0 * count as f64 / SERIES as f64)
}

/// For each series in which a step of this ratio is named, how many nights that took.
fn delays(case: Case, ratio: f64) -> Vec<usize> {
    let level = |night| if night < NIGHTS_BEFORE_STEP { 10.0 } else { 10.0 * ratio };
    let delay = |seed| {
        let series = simulate(case, seed, NIGHTS_BEFORE_STEP + NIGHTS_AFTER_STEP, level);
        series.alarms.iter().find_map(|night| Some(night.checked_sub(NIGHTS_BEFORE_STEP)? + 1))
    };
    (0..SERIES).filter_map(delay).collect()
}

fn row(case: Case, step: f64) -> [String; 9] {
    let steady: Vec<_> = (0..SERIES).map(|seed| simulate(case, seed, NIGHTS, |_| 10.0)).collect();
    let last_alarms: Vec<_> = steady.iter().filter_map(|series| series.alarms.last()).collect();
    let measurements = steady.iter().map(|series| series.measurements).sum::<usize>();
    let delays = delays(case, 1.0 + step);
    [
        format!("{:.1}%", case.within * 100.0),
        format!("{:.1}%", case.between * 100.0),
        if case.has_builds { "yes" } else { "no" }.into(),
        percent(last_alarms.len()),
        percent(last_alarms.iter().filter(|night| ***night >= EARLY_NIGHTS).count()),
        format!("{:.0}%", step * 100.0),
        percent(delays.iter().filter(|nights| **nights <= 3).count()),
        percent(delays.len()),
        format!("{:.1}", measurements as f64 / (SERIES as f64 * NIGHTS as f64)),
    ]
}

fn main() {
    println!(
        "| Within | Between | Control | False alarm | After night {EARLY_NIGHTS} | Step | \
         Named in 3 nights | In {NIGHTS_AFTER_STEP} | Measurements a night |"
    );
    let noises = [
        (0.002, 0.002, 0.02),
        (0.01, 0.0, 0.02),
        (0.007, 0.007, 0.02),
        (0.0, 0.01, 0.02),
        (0.03, 0.0, 0.05),
        (0.028, 0.01, 0.05),
        (0.021, 0.021, 0.05),
        (0.0, 0.03, 0.05),
        (0.1, 0.0, 0.2),
        (0.07, 0.07, 0.2),
        (0.0, 0.1, 0.2),
        (0.3, 0.0, 1.0),
    ];
    for has_builds in [false, true] {
        for (within, between, step) in noises {
            println!("| {} |", row(Case { within, between, has_builds }, step).join(" | "));
        }
    }
}
