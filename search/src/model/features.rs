//! The respects in which two configurations can differ.

use farm_expr::Value;

use crate::space::{Parameter, Space};

/// One view of one parameter. Two values differ in it by the [`gap`] between their coordinates.
pub struct Feature {
    parameter: usize,
    /// One for each of the parameter's values.
    coordinates: Vec<f32>,
    /// How much a gap of 1 is expected to matter, before anything is measured.
    pub prior_weight: f32,
}

impl Feature {
    pub fn at(&self, point: &[u16]) -> f32 {
        self.coordinates[usize::from(point[self.parameter])]
    }
}

/// Capped, so that whole-number coordinates act as categories: equal or not.
pub fn gap(a: f32, b: f32) -> f32 {
    let square = (a - b) * (a - b);
    if square < 1.0 { square } else { 1.0 }
}

pub fn describe(space: &Space) -> Vec<Feature> {
    let varying = || space.parameters().iter().enumerate().filter(|(_, p)| p.values.len() > 1);
    // Two random points are then about as far apart whatever the number of parameters.
    let scale = 2.0 / varying().count() as f32;
    let features = varying().flat_map(|(parameter, values)| {
        views(values).into_iter().map(move |(coordinates, weight)| Feature {
            parameter,
            coordinates,
            prior_weight: weight * scale,
        })
    });
    features.collect()
}

/// Coordinates for the values, with a weight each. The weights suit the spaces in docs/search.md.
fn views(parameter: &Parameter) -> Vec<(Vec<f32>, f32)> {
    let values = &parameter.values;
    let identity = (0..values.len()).map(|index| index as f32).collect();
    let numbers: Option<Vec<f64>> =
        values.iter().map(|value| value.as_f64().filter(|x| x.is_finite())).collect();
    let Some(numbers) = numbers.filter(|numbers| numbers.len() > 2) else {
        return vec![(identity, 0.5)];
    };
    let mut views = vec![(magnitudes(&numbers), 1.5), (identity, 0.08)];
    // Hardware favours powers of two: 64 can be more like 128 than like 48.
    let round = |value: &Value| value.as_i64().is_some_and(|n| n.count_ones() <= 1);
    if values.iter().any(round) && !values.iter().all(round) {
        views.push((values.iter().map(|value| f32::from(round(value))).collect(), 0.3));
    }
    views
}

/// Places numbers between 0 and 1. Sizes act through their ratios, so the scale is logarithmic.
fn magnitudes(numbers: &[f64]) -> Vec<f32> {
    let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let most = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log = |x: f64| if least > 0.0 { (x / least).ln() } else { (x - least).ln_1p() };
    numbers.iter().map(|&x| (log(x) / log(most).max(f64::MIN_POSITIVE)) as f32).collect()
}
