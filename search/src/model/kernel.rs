//! How alike the scores of two configurations are, and learning that from the scores.

use super::cholesky::dot;
use super::features::{self, Feature, gap};
use crate::space::Space;

/// A positive quantity that climbs towards its most probable value, under a log-normal prior.
struct Learned {
    value: f32,
    prior: f32,
    /// In the logarithm. It grows while the slope keeps its sign, and halves when that turns.
    step: f32,
}

impl Learned {
    fn new(prior: f32) -> Self {
        Self { value: prior, prior, step: 0.1 }
    }

    /// `slope` is the derivative of the log likelihood by the value.
    fn climb(&mut self, slope: f32) {
        let slope = slope * self.value - (self.value / self.prior).ln();
        let change = if slope * self.step > 0.0 { 1.3 } else { 0.5 };
        self.step = (self.step.abs() * change).clamp(0.05, 0.4).copysign(slope);
        self.value = (self.value * self.step.exp()).clamp(self.prior / 50.0, self.prior * 50.0);
    }
}

/// A rational quadratic kernel over a weighted sum of the features' gaps.
pub struct Kernel {
    features: Vec<Feature>,
    weights: Vec<Learned>,
    noise: Learned,
}

/// Points as one column of coordinates for each feature, which vectorises.
pub struct Columns {
    columns: Vec<Vec<f32>>,
    count: usize,
}

impl Kernel {
    pub fn new(space: &Space) -> Self {
        let features = features::describe(space);
        let weights = features.iter().map(|feature| Learned::new(feature.prior_weight)).collect();
        Self { features, weights, noise: Learned::new(0.01) }
    }

    /// The variance that no feature explains, relative to the variance that they do.
    pub fn noise(&self) -> f32 {
        self.noise.value
    }

    pub fn columns(&self) -> Columns {
        Columns { columns: vec![Vec::new(); self.features.len()], count: 0 }
    }

    pub fn append(&self, known: &mut Columns, point: &[u16]) {
        known.columns.iter_mut().zip(&self.features).for_each(|(c, f)| c.push(f.at(point)));
        known.count += 1;
    }

    /// The correlation of `point` with each known point.
    pub fn correlations(&self, known: &Columns, point: &[u16]) -> Vec<f32> {
        let mut row = self.distances(known, known.count, self.features.iter().map(|f| f.at(point)));
        row.iter_mut().for_each(|distance| *distance = closeness(*distance).powi(4));
        row
    }

    fn distances(&self, known: &Columns, count: usize, at: impl Iterator<Item = f32>) -> Vec<f32> {
        let mut sums = vec![0.0; count];
        for ((column, weight), here) in known.columns.iter().zip(&self.weights).zip(at) {
            let terms = sums.iter_mut().zip(column);
            terms.for_each(|(sum, &there)| *sum += weight.value * gap(here, there));
        }
        sums
    }

    /// Takes one step up the marginal likelihood of a process that was fitted with this kernel.
    /// Steps carry over from fit to fit, so that no single fit has to converge.
    pub fn learn(&mut self, known: &Columns, likelihood_slopes: Vec<Vec<f32>>) {
        let mut slopes = vec![0.0; self.weights.len()];
        let mut noise_slope = 0.0;
        let mut gaps = Vec::new();
        for (i, mut row) in likelihood_slopes.into_iter().enumerate() {
            noise_slope += row[i] / 2.0;
            let distances = self.distances(known, i, known.columns.iter().map(|c| c[i]));
            row.iter_mut().zip(distances).for_each(|(slope, d)| *slope *= -closeness(d).powi(5));
            for (slope, column) in slopes.iter_mut().zip(&known.columns) {
                gaps.clear();
                gaps.extend(column[..i].iter().map(|&there| gap(column[i], there)));
                *slope += dot(&row, &gaps);
            }
        }
        self.weights.iter_mut().zip(slopes).for_each(|(weight, slope)| weight.climb(slope));
        self.noise.climb(noise_slope);
    }
}

/// Its fourth power is the correlation at `distance`, and its fifth is how fast that falls.
fn closeness(distance: f32) -> f32 {
    (1.0 + distance / 4.0).recip()
}
