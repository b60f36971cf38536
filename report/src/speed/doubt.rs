//! How many more measurements a night takes of a time that leaves doubt.

use super::trend::Trend;

/// A noisy time is measured until its night's mean has this standard error, or so often.
const WANTED_ERROR: f64 = 0.003;
const MOST_MEASUREMENTS: f64 = 12.0;
/// Likewise for both sides, where it is held against a control.
const WANTED_ERROR_BESIDE_CONTROL: f64 = 0.002;
const MOST_BESIDE_CONTROL: f64 = 24.0;
/// So many show roughly how much they scatter.
const FOR_SCATTER: u32 = 4;
/// A time that has moved by less raises no doubt.
const LEAST_DOUBT: f64 = 0.005;
/// Nor does a rise of fewer standard errors.
const ERRORS_OF_DOUBT: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Round {
    pub own: u32,
    pub of_control: u32,
}

/// What to measure next for the trend's last reading. A round at most doubles what there is, since
/// its results may settle the doubt.
pub fn next_round(trend: &Trend, has_control: bool) -> Round {
    let Some(latest) = trend.latest() else { return Round::default() };
    let taken = latest.measurements().taken;
    if latest.timing.is_disturbed() {
        let seems_slower = trend.new_step.or(trend.doubtful_slowdown()).is_some();
        return Round { own: u32::from(seems_slower && taken == 1), of_control: 0 };
    }
    let controls = latest.control().map_or(0, |control| control.taken);
    let pairs = if has_control { pairs_wanted(trend, controls) } else { 0 };
    let pairs = pairs.min(2 * controls.max(1));
    let wanted = measurements_wanted(trend).min(2 * taken).max(pairs);
    Round { own: wanted.saturating_sub(taken), of_control: pairs.saturating_sub(controls) }
}

fn measurements_wanted(trend: &Trend) -> u32 {
    let noise = trend.noise_within();
    let is_slower = trend.new_step.is_some_and(|step| step.is_slower());
    let has_moved = trend.latest_offset().is_some_and(|offset| offset.abs() > LEAST_DOUBT);
    let own = trend.latest().map(|latest| latest.measurements()).unwrap_or_default();
    let least = match () {
        () if is_slower && !noise.is_known() => MOST_MEASUREMENTS as u32,
        () if own.kept < own.taken => FOR_SCATTER,
        () => 1 + u32::from(is_slower || has_moved),
    };
    least.max(count_for(noise.deviation, WANTED_ERROR, MOST_MEASUREMENTS))
}

/// `controls` have been taken so far.
fn pairs_wanted(trend: &Trend, controls: u32) -> u32 {
    let is_in_doubt = match trend.beside_control() {
        None => controls == 0 && trend.has_risen_since_control(LEAST_DOUBT, ERRORS_OF_DOUBT),
        Some(beside) if beside.is_slower => false,
        Some(beside) => {
            controls < FOR_SCATTER || beside.size > LEAST_DOUBT.max(ERRORS_OF_DOUBT * beside.error)
        }
    };
    let noise = trend.noise_within().deviation;
    let wanted = count_for(noise, WANTED_ERROR_BESIDE_CONTROL, MOST_BESIDE_CONTROL);
    if is_in_doubt { wanted.max(FOR_SCATTER) } else { 0 }
}

fn count_for(deviation: f64, error: f64, most: f64) -> u32 {
    (deviation / error).powi(2).ceil().min(most) as u32
}
