//! When a change in speed is more than noise.

use farm_workload::model::Timing;

/// Clocks, heat and neighbours move a time this much between jobs, unseen within either.
const LEAST_CHANGE: f64 = 0.08;
/// The host's clock includes the launch, which takes less than this.
const LAUNCH_MS: f64 = 1.0;
const DEVIATIONS: f64 = 4.0;

/// The later time over the earlier, if they differ by more than all of: a floor, both jobs' own
/// spreads together, and the usual step from one job to the next in `history`.
pub fn real_change(before: &Timing, after: &Timing, history: &[f64]) -> Option<f64> {
    let ratio = after.median_ms / before.median_ms;
    let spreads = before.spread_ms / before.median_ms + after.spread_ms / after.median_ms;
    let mut steps: Vec<_> = history.windows(2).map(|pair| (pair[1] / pair[0]).ln().abs()).collect();
    steps.sort_by(f64::total_cmp);
    // 1.48 times the median size of a normal variable is its standard deviation.
    let scatter = steps.get(steps.len() / 2).map_or(0.0, |step| DEVIATIONS * 1.48 * step);
    let is_comparable = before.host_clock == after.host_clock
        || (after.median_ms - before.median_ms).abs() > LAUNCH_MS;
    let is_real = is_comparable && ratio.ln().abs() > LEAST_CHANGE.max(spreads).max(scatter);
    is_real.then_some(ratio)
}
