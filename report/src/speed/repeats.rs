//! One time from all of a night's measurements of a configuration.

use farm_model::{Measurements, Repeats, Timing};

/// A time that is this many deviations from the others is left out, unless it is within 5%.
const OUTLIER_DEVIATIONS: f64 = 6.0;
const LEAST_OUTLIER: f64 = 0.05;

/// `controls` are of the same configuration on an earlier build. Returns `None` if `own` is empty.
pub fn combine(own: &[&Timing], controls: &[&Timing]) -> Option<Timing> {
    let (measurements, typical) = summarize(own)?;
    let control = summarize(controls).filter(|(_, typical)| !typical.is_disturbed());
    let none_kept = Measurements { taken: controls.len() as u32, ..Measurements::default() };
    let control = control.map(|(control, _)| control).or(controls.first().map(|_| none_kept));
    let repeats = Some(Repeats { own: measurements, control });
    Some(Timing { median_ms: measurements.time_ms, repeats, ..typical.clone() })
}

/// With the one among them that is most typical.
fn summarize<'a>(all: &[&'a Timing]) -> Option<(Measurements, &'a Timing)> {
    let mut usable = all.to_vec();
    usable.sort_by(|a, b| a.median_ms.total_cmp(&b.median_ms));
    match usable.iter().all(|timing| timing.is_disturbed()) {
        // A disturbance only adds time.
        true => usable.truncate(1),
        false => usable.retain(|timing| !timing.is_disturbed()),
    }
    let middle = usable.len().checked_sub(1)? / 2;
    let typical = usable[middle];
    let mut offsets: Vec<_> =
        usable.iter().map(|timing| (timing.median_ms / typical.median_ms).ln()).collect();
    offsets.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    // Half of a normal variable's values are within 0.67 standard deviations.
    let limit = LEAST_OUTLIER.max(OUTLIER_DEVIATIONS * offsets[middle].abs() / 0.67);
    offsets.retain(|offset| offset.abs() <= limit);
    let count = (offsets.len() as f64).max(1.0);
    let mean = offsets.iter().sum::<f64>() / count;
    let squares = offsets.iter().map(|offset| (offset - mean).powi(2)).sum::<f64>();
    let measurements = Measurements {
        taken: all.len() as u32,
        kept: count as u32,
        time_ms: typical.median_ms * mean.exp(),
        deviation: (squares / (count - 1.0).max(1.0)).sqrt(),
    };
    Some((measurements, typical))
}
