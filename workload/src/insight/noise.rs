//! When a change in speed is more than noise.

use crate::model::Timing;

/// Clocks, heat and neighbours move a time this much between jobs, unseen within either.
const LEAST_CHANGE: f64 = 0.08;
/// Fewer earlier jobs than this say nothing about how times scatter.
const LEAST_HISTORY: usize = 4;
const DEVIATIONS: f64 = 4.0;

/// The later time over the earlier, if they differ by more than all of: a floor, both jobs' own
/// spreads together, and the usual step from one job to the next in `history`.
pub fn real_change(before: &Timing, after: &Timing, history: &[f64]) -> Option<f64> {
    let ratio = after.median_ms / before.median_ms;
    let spreads = before.spread_ms / before.median_ms + after.spread_ms / after.median_ms;
    let mut steps: Vec<_> = history.windows(2).map(|pair| (pair[1] / pair[0]).ln().abs()).collect();
    steps.sort_by(f64::total_cmp);
    // 1.48 times the median size of a normal variable is its standard deviation.
    let scatter = if history.len() < LEAST_HISTORY {
        0.0
    } else {
        DEVIATIONS * 1.48 * steps[steps.len() / 2]
    };
    // The host's clock includes the launch, so its times do not compare with a device's.
    let is_real = before.host_clock == after.host_clock
        && ratio.ln().abs() > LEAST_CHANGE.max(spreads).max(scatter);
    is_real.then_some(ratio)
}
