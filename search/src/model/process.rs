//! Gaussian process regression: a predicted score for any point, and how unsure that is.

use super::cholesky::{Cholesky, add_scaled, dot};
use super::kernel::{Columns, Kernel};
use crate::space::Point;

pub struct Process {
    /// The measured points, then the pending ones.
    known: Columns,
    factor: Cholesky,
    /// For each measured point, its share in a prediction, for each unit of correlation.
    shares: Vec<f32>,
    /// The mean and variance of scores far from every known point.
    mean: f32,
    variance: f32,
    /// The score to improve on.
    best: f32,
}

impl Process {
    /// Higher scores are better. There is at least one.
    pub fn fit(kernel: &Kernel, scored: &[(&Point, f32)]) -> Self {
        let mut process = Self {
            known: kernel.columns(),
            factor: Cholesky::default(),
            shares: scored.iter().map(|(_, score)| *score).collect(),
            mean: 0.0,
            variance: 0.0,
            best: scored.iter().map(|(_, score)| *score).fold(f32::MIN, f32::max),
        };
        scored.iter().for_each(|(point, _)| process.add(kernel, point));

        // A plain average would count the crowd of points around the best many times over.
        let (factor, shares) = (&process.factor, &mut process.shares);
        let mut ones = vec![1.0; scored.len()];
        factor.solve(&mut ones);
        factor.solve(shares);
        process.mean = dot(&ones, shares) / dot(&ones, &ones);
        add_scaled(shares, -process.mean, &ones);
        process.variance = (dot(shares, shares) / scored.len() as f32).max(1e-12);
        factor.solve_transposed(shares);
        process
    }

    fn add(&mut self, kernel: &Kernel, point: &[u16]) {
        let row = kernel.correlations(&self.known, point);
        self.factor.push(row, 1.0 + kernel.noise(), kernel.noise());
        kernel.append(&mut self.known, point);
    }

    /// Supposes that a pending point scores as predicted. That moves no prediction, but takes
    /// away the doubt around the point, so the next proposal goes elsewhere.
    pub fn suppose(&mut self, kernel: &Kernel, point: &[u16]) {
        let predicted = self.mean + dot(&kernel.correlations(&self.known, point), &self.shares);
        self.best = self.best.max(predicted);
        self.add(kernel, point);
    }

    /// The logarithm of how much `point` is expected to beat the best score by. Late in a search
    /// the amount itself is too small for a float.
    pub fn promise(&self, kernel: &Kernel, point: &[u16]) -> f32 {
        let mut row = kernel.correlations(&self.known, point);
        let lead = self.mean + dot(&row, &self.shares) - self.best;
        self.factor.solve(&mut row);
        let deviation = (self.variance * (1.0 - dot(&row, &row)).max(1e-6)).sqrt();
        // Exact for a logistic error. Its tails are heavier than normal ones, as a kernel's
        // surprises are, and it needs no erf.
        let scale = 0.7 * deviation;
        scale.ln() + log_softplus(lead / scale)
    }

    pub fn known(&self) -> &Columns {
        &self.known
    }

    /// Twice the derivative of the log likelihood by each entry of the correlation matrix, as a
    /// lower triangle. Only for a process with no pending points.
    pub fn likelihood_slopes(&self) -> Vec<Vec<f32>> {
        let mut rows = self.factor.inverse();
        for (row, share) in rows.iter_mut().zip(&self.shares) {
            row.iter_mut().for_each(|entry| *entry = -*entry);
            add_scaled(row, share / self.variance, &self.shares);
        }
        rows
    }
}

/// `ln(ln(1 + eˣ))`, without overflow or underflow.
fn log_softplus(x: f32) -> f32 {
    match x {
        ..-15.0 => x,
        15.0.. => x.ln(),
        _ => x.exp().ln_1p().ln(),
    }
}
