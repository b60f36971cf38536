//! A model of one kernel's time on any call, fitted to measured times. A library picks the kernel
//! with the least. `farm_gemm_estimate` in the exported header must work it out alike.

use std::iter::zip;

use farm_expr::{Bindings, Value};
use farm_model::GemmRule;

use super::builtin::Geometry;

const TERMS: usize = 10;
/// The terms from here on grow with K, and depend on how A and B lie in memory.
const FIRST_OF_LOOP: usize = 5;
/// Each layout, with aligned rows and without.
const VARIANTS: usize = 8;
const RESIDENT_GROUPS: [u32; 8] = [1, 2, 3, 4, 6, 8, 12, 16];
/// As how many measurements a factor of 1 counts, for a variant that has few of its own.
const WEIGHT_OF_NO_FACTOR: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub m: u64,
    pub n: u64,
    pub k: u64,
    pub batch: u64,
    /// NN, NT, TN or TT, from 0 to 3.
    pub layout: usize,
    /// The leading dimensions of A and B.
    pitches: [u64; 2],
}

impl Call {
    pub fn of(problem: &Bindings) -> Self {
        let value = |name: &str| problem.get(name).and_then(Value::as_i64).unwrap_or(0) as u64;
        let [m, n, k, a, b] = ["M", "N", "K", "TRANS_A", "TRANS_B"].map(value);
        let pitches = [
            value("LDA").max(if a == 1 { m } else { k }),
            value("LDB").max(if b == 1 { k } else { n }),
        ];
        Self { m, n, k, batch: value("BATCH").max(1), layout: (2 * a + b) as usize, pitches }
    }

    pub fn flops(&self) -> f64 {
        [2, self.m, self.n, self.k, self.batch].map(|size| size as f64).iter().product()
    }

    fn variant(&self, kernel: &Geometry) -> usize {
        let is_aligned =
            self.pitches.iter().all(|pitch| pitch.is_multiple_of(kernel.alignment as u64));
        self.layout + if is_aligned { 0 } else { VARIANTS / 2 }
    }

    fn terms(&self, kernel: &Geometry, units: u64, resident: u32) -> [f64; TERMS] {
        let [block_m, block_n, block_k] = kernel.block.map(|side| side as u64);
        let (down, across) = (self.m.div_ceil(block_m), self.n.div_ceil(block_n));
        let (blocks, slabs) = (down * across * self.batch, self.k.div_ceil(block_k));
        // How many slabs each group has, and how many groups have any.
        let (each, groups) = match kernel.split {
            0 => (slabs, blocks),
            1 => {
                let each = slabs.div_ceil((kernel.groups as u64 / blocks).max(1));
                (each, blocks * slabs.div_ceil(each))
            }
            _ => {
                let each = (blocks * slabs).div_ceil(kernel.groups as u64);
                (each, (blocks * slabs).div_ceil(each))
            }
        };
        let on_a_unit = groups.div_ceil(units);
        let turns = on_a_unit.div_ceil(resident.into()) as f64;
        let share = self.batch as f64 / groups.min(units) as f64;
        let packed = (self.m * across + self.n * down) as f64;
        let [each, groups, on_a_unit, k] = [each, groups, on_a_unit, self.k].map(|own| own as f64);
        let outputs = (self.m * self.n) as f64 * share;
        [
            1.0,
            on_a_unit,
            groups,
            blocks as f64,
            outputs,
            turns * each,
            on_a_unit * each,
            groups * each,
            outputs * k,
            packed * k * share,
        ]
    }
}

/// The time that does not grow with K, and that which does, before its factor.
fn parts(terms: &[f64; TERMS], weights: &[f64]) -> (f64, f64) {
    let sum = |range: std::ops::Range<usize>| range.map(|at| terms[at] * weights[at]).sum();
    (sum(0..FIRST_OF_LOOP), sum(FIRST_OF_LOOP..TERMS))
}

pub fn estimate_ms(rule: &GemmRule, kernel: &Geometry, units: u64, call: &Call) -> f64 {
    let (fixed, of_loop) = parts(&call.terms(kernel, units, rule.resident), &rule.weights);
    fixed + rule.factors[call.variant(kernel)] * of_loop
}

/// The rule with the least relative errors. Its `shape` is left to the caller.
pub fn fit(kernel: &Geometry, units: u64, times_ms: &[(Call, f64)]) -> GemmRule {
    let with_error = |resident| {
        let rule = fit_for(kernel, units, times_ms, resident);
        let error = |(call, time): &(Call, f64)| {
            (estimate_ms(&rule, kernel, units, call) / time - 1.0).powi(2)
        };
        (times_ms.iter().map(error).sum::<f64>(), rule)
    };
    let all = RESIDENT_GROUPS.into_iter().map(with_error);
    all.min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, rule)| rule).unwrap_or_default()
}

/// Fits the weights and the factors by turns.
fn fit_for(kernel: &Geometry, units: u64, times_ms: &[(Call, f64)], resident: u32) -> GemmRule {
    // Divided by its time, each call's terms should add up to 1.
    let relative = |(call, time): &(Call, f64)| {
        (call.variant(kernel), call.terms(kernel, units, resident).map(|term| term / time))
    };
    let calls = Vec::from_iter(times_ms.iter().map(relative));
    let mut weights = [0.0; TERMS];
    let mut factors = [1.0; VARIANTS];
    for _ in 0..6 {
        let scaled = |(variant, terms): &(usize, [f64; TERMS])| {
            std::array::from_fn(|at| {
                terms[at] * if at < FIRST_OF_LOOP { 1.0 } else { factors[*variant] }
            })
        };
        improve(&mut weights, &Vec::from_iter(calls.iter().map(scaled)));
        let mut sums = [(WEIGHT_OF_NO_FACTOR, WEIGHT_OF_NO_FACTOR); VARIANTS];
        for (variant, terms) in &calls {
            let (fixed, of_loop) = parts(terms, &weights);
            sums[*variant].0 += of_loop * (1.0 - fixed).max(0.0);
            sums[*variant].1 += of_loop * of_loop;
        }
        factors = sums.map(|(wanted, given)| wanted / given);
    }
    GemmRule { shape: 0, resident, weights: weights.into(), factors: factors.into() }
}

/// Brings each row's weighted sum nearer to 1, by least squares. No weight is below zero, so that
/// the model stays sensible far from what was measured.
fn improve(weights: &mut [f64; TERMS], rows: &[[f64; TERMS]]) {
    let sum = |term: &dyn Fn(&[f64; TERMS]) -> f64| rows.iter().map(term).sum::<f64>();
    let products: [[f64; TERMS]; TERMS] =
        std::array::from_fn(|i| std::array::from_fn(|j| sum(&|row| row[i] * row[j])));
    let sums: [f64; TERMS] = std::array::from_fn(|at| sum(&|row| row[at]));
    for at in (0..TERMS).cycle().take(100 * TERMS).filter(|at| products[*at][*at] > 0.0) {
        let reached: f64 =
            zip(products[at], *weights).map(|(product, weight)| product * weight).sum();
        weights[at] = (weights[at] + (sums[at] - reached) / products[at][at]).max(0.0);
    }
}
