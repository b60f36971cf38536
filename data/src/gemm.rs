//! GEMM on the host, in double precision or better.

use std::thread;

use serde::{Deserialize, Serialize};

use super::{Element, parallel};

/// `C = alpha * A * B + beta * C`, with A of `m` by `k` and B of `k` by `n`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GemmProblem {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// Real and imaginary part.
    pub alpha: [f64; 2],
    pub beta: [f64; 2],
    /// Elements are pairs of a real and an imaginary part.
    pub complex: bool,
    /// A and C are stored by columns. B is always stored by rows.
    pub column_major: bool,
    /// `None` for one product of dense matrices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

/// How A, B and C lie in memory, in elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Whether each is stored by columns.
    pub transposed: [bool; 3],
    /// From one stored row to the next.
    pub pitches: [usize; 3],
    /// From one matrix of the batch to the next.
    pub strides: [usize; 3],
    pub batch: usize,
}

/// Above this many multiplications, a product of doubles is not worth thrice the time. Its error
/// is then like a kernel's, which is far below any useful tolerance.
const MOST_FOR_SPLITTING: usize = 1 << 30;

/// The product of two complex numbers.
#[inline]
pub(super) fn times(x: [f64; 2], y: [f64; 2]) -> [f64; 2] {
    [x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]]
}

impl GemmProblem {
    /// The rows and columns of A, B and C.
    fn extents(&self) -> [(usize, usize); 3] {
        [(self.m, self.k), (self.k, self.n), (self.m, self.n)]
    }

    /// The same as they are stored.
    pub fn stored_extents(&self, transposed: [bool; 3]) -> [(usize, usize); 3] {
        std::array::from_fn(|at| {
            let (rows, columns) = self.extents()[at];
            if transposed[at] { (columns, rows) } else { (rows, columns) }
        })
    }

    /// The layout of one product of matrices without gaps.
    pub(super) fn dense(&self, transposed: [bool; 3]) -> Layout {
        let pitches = self.stored_extents(transposed).map(|(_, columns)| columns);
        Layout { transposed, pitches, strides: [0; 3], batch: 1 }
    }

    fn layout(&self) -> Layout {
        self.layout.clone().unwrap_or(self.dense([self.column_major, false, self.column_major]))
    }

    /// How many scalars A, B and C hold.
    pub fn lengths(&self) -> [usize; 3] {
        let Layout { transposed, pitches, strides, batch } = self.layout();
        std::array::from_fn(|at| {
            let own = self.stored_extents(transposed)[at].0.saturating_mul(pitches[at]);
            let before = strides[at].saturating_mul(batch.saturating_sub(1));
            before.saturating_add(own).saturating_mul(self.parts())
        })
    }

    fn parts(&self) -> usize {
        1 + usize::from(self.complex)
    }

    /// The right C for these buffers, which have [`Self::lengths`]. Its padding stays as it was.
    pub fn solve(&self, element: Element, a: &[u8], b: &[u8], c: &[u8]) -> Vec<u8> {
        let layout = self.layout();
        let mut answer = c.to_vec();
        for index in 0..layout.batch {
            let start = |at: usize| index * layout.strides[at] * self.parts() * element.size();
            let operands = [&a[start(0)..], &b[start(1)..]];
            self.solve_one(element, &layout, operands, &mut answer[start(2)..]);
        }
        answer
    }

    fn solve_one(&self, element: Element, layout: &Layout, operands: [&[u8]; 2], c: &mut [u8]) {
        let size = element.size();
        let item = element.size() * self.parts();
        let plane = |at: usize, part: usize| {
            let (rows, columns) = self.extents()[at];
            let pitch = layout.pitches[at];
            let (down, across) = if layout.transposed[at] { (1, pitch) } else { (pitch, 1) };
            let mut values = vec![0.0; rows * columns];
            parallel::fill(&mut values, columns, |offset, piece| {
                for (row, values) in (offset / columns..).zip(piece.chunks_exact_mut(columns)) {
                    for (column, value) in values.iter_mut().enumerate() {
                        let start = (row * down + column * across) * item + part * size;
                        *value = element.read(&operands[at][start..][..size]);
                    }
                }
            });
            values
        };
        let is_split = element == Element::Double && self.m * self.n * self.k <= MOST_FOR_SPLITTING;
        let product = |of_a, of_b| match is_split {
            true => self.split_product(&plane(0, of_a), &plane(1, of_b)),
            false => self.product(&plane(0, of_a), &plane(1, of_b)),
        };

        let real = product(0, 0);
        let cross = self.complex.then(|| [product(1, 1), product(0, 1), product(1, 0)]);

        let (lines, length) = self.stored_extents(layout.transposed)[2];
        let line_bytes = layout.pitches[2] * item;
        parallel::fill(&mut c[..lines * line_bytes], line_bytes, |offset, piece| {
            for (line, bytes) in (offset / line_bytes..).zip(piece.chunks_exact_mut(line_bytes)) {
                for (along, one) in bytes.chunks_exact_mut(item).take(length).enumerate() {
                    let (row, column) =
                        if layout.transposed[2] { (along, line) } else { (line, along) };
                    let i = row * self.n + column;
                    let (sum, old) = match &cross {
                        Some([ii, ri, ir]) => (
                            [real[i] - ii[i], ri[i] + ir[i]],
                            [element.read(&one[..size]), element.read(&one[size..])],
                        ),
                        None => ([real[i], 0.0], [element.read(one), 0.0]),
                    };
                    // As in BLAS, a zero beta means that C is not read: it may hold NaN.
                    let kept = if self.beta == [0.0; 2] { [0.0; 2] } else { times(self.beta, old) };
                    let scaled = times(self.alpha, sum);
                    for (part, bytes) in one.chunks_exact_mut(size).enumerate() {
                        element.write(scaled[part] + kept[part], bytes);
                    }
                }
            }
        });
    }

    /// A product that is more exact than double arithmetic. Cut to 16 binary places, values of
    /// size 1 multiply and add without any rounding, and what was cut off is so small that its
    /// own rounding errors vanish.
    fn split_product(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let split = |values: &[f64]| -> (Vec<_>, Vec<_>) {
            let high = |x: f64| (x * 65536.0).round() / 65536.0;
            values.iter().map(|&x| (high(x), x - high(x))).unzip()
        };
        let ((a_high, a_low), (b_high, b_low)) = (split(a), split(b));
        let small = self.product(&a_high, &b_low).into_iter().zip(self.product(&a_low, b));
        let exact = self.product(&a_high, &b_high);
        exact.into_iter().zip(small).map(|(exact, (x, y))| exact + (x + y)).collect()
    }

    /// `a * b`, all stored by rows, on every core.
    fn product(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let (n, k) = (self.n, self.k);
        let rows =
            if self.m * n * k < 1 << 22 { self.m } else { self.m.div_ceil(parallel::threads()) };
        let mut c = vec![0.0; self.m * n];
        let b = ndarray::ArrayView2::from_shape((k, n), b).expect("B is k by n");
        thread::scope(|scope| {
            for (a, c) in a.chunks(rows * k).zip(c.chunks_mut(rows * n)) {
                let rows = a.len() / k;
                let a = ndarray::ArrayView2::from_shape((rows, k), a).expect("whole rows of A");
                let mut c =
                    ndarray::ArrayViewMut2::from_shape((rows, n), c).expect("whole rows of C");
                scope.spawn(move || ndarray::linalg::general_mat_mul(1.0, &a, &b, 0.0, &mut c));
            }
        });
        c
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::{cast_slice, pod_collect_to_vec};

    use super::*;

    fn problem(m: usize, n: usize, k: usize) -> GemmProblem {
        GemmProblem {
            m,
            n,
            k,
            alpha: [1.0, 0.0],
            beta: [0.0; 2],
            complex: false,
            column_major: false,
            layout: None,
        }
    }

    fn solve(problem: GemmProblem, a: &[f64], b: &[f64], c: &[f64]) -> Vec<f64> {
        pod_collect_to_vec(&problem.solve(
            Element::Double,
            cast_slice(a),
            cast_slice(b),
            cast_slice(c),
        ))
    }

    #[test]
    fn both_layouts_give_the_textbook_product() {
        let by_rows = GemmProblem { alpha: [2.0, 0.0], beta: [-1.0, 0.0], ..problem(2, 3, 2) };
        let by_columns = GemmProblem { column_major: true, ..by_rows.clone() };
        let b = [1., 0., 2., 0., 1., 3.];
        assert_eq!(solve(by_rows, &[1., 2., 3., 4.], &b, &[1.; 6]), [1., 3., 15., 5., 7., 35.]);
        assert_eq!(solve(by_columns, &[1., 3., 2., 4.], &b, &[1.; 6]), [1., 5., 3., 7., 15., 35.]);
    }

    #[test]
    fn a_batch_with_a_shared_transposed_operand_leaves_the_padding() {
        let layout = Layout {
            transposed: [true, false, false],
            pitches: [3, 1, 2],
            strides: [0, 2, 5],
            batch: 2,
        };
        let batched = GemmProblem { layout: Some(layout), ..problem(2, 1, 2) };
        assert_eq!(batched.lengths(), [6, 4, 9]);
        let answer = solve(batched, &[1., 3., 0., 2., 4., 0.], &[1., 0., 1., 1.], &[9.; 9]);
        assert_eq!(answer, [1., 9., 3., 9., 9., 3., 9., 7., 9.]);
    }

    #[test]
    fn complex_parts_multiply_crosswise() {
        let complex = GemmProblem { complex: true, beta: [0.0, 1.0], ..problem(1, 1, 1) };
        assert_eq!(solve(complex, &[1., 2.], &[3., 4.], &[5., 6.]), [-11., 15.]);
    }

    #[test]
    fn double_reference_keeps_what_double_sums_lose() {
        let tiny = 2f64.powi(-60);
        assert_eq!(solve(problem(1, 1, 3), &[1., tiny, -1.], &[1.; 3], &[f64::NAN]), [tiny]);
    }
}
