//! GEMM on the host, in higher precision than the kernel that it judges.

use std::thread;

use serde::{Deserialize, Serialize};

use super::Element;
use crate::model::Precision;

impl Precision {
    /// The number by which kernels, and CLBlast, know the precision.
    pub fn code(self) -> u32 {
        match self {
            Self::Half => 16,
            Self::Single => 32,
            Self::Double => 64,
            Self::ComplexSingle => 3232,
            Self::ComplexDouble => 6464,
        }
    }

    pub fn element(self) -> Element {
        match self {
            Self::Half => Element::Half,
            Self::Single | Self::ComplexSingle => Element::Float,
            Self::Double | Self::ComplexDouble => Element::Double,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::ComplexSingle | Self::ComplexDouble)
    }

    /// The letter that BLAS puts before `gemm`.
    pub fn letter(self) -> char {
        match self {
            Self::Half => 'H',
            Self::Single => 'S',
            Self::Double => 'D',
            Self::ComplexSingle => 'C',
            Self::ComplexDouble => 'Z',
        }
    }
}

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
}

impl GemmProblem {
    /// How many scalars A, B and C hold.
    pub fn lengths(&self) -> [usize; 3] {
        let (m, n, k) = (self.m, self.n, self.k);
        [(m, k), (k, n), (m, n)].map(|(x, y)| x.saturating_mul(y).saturating_mul(self.parts()))
    }

    fn parts(&self) -> usize {
        1 + usize::from(self.complex)
    }

    /// The right C for these buffers, which have [`Self::lengths`].
    pub fn solve(&self, element: Element, a: &[u8], b: &[u8], c: &[u8]) -> Vec<u8> {
        let (m, n, k, parts, size) = (self.m, self.n, self.k, self.parts(), element.size());
        let offset = |index: usize, part: usize| (index * parts + part) * size;
        let read = |bytes: &[u8], index, part| element.read(&bytes[offset(index, part)..][..size]);
        let stored = |index: usize, columns: usize| match self.column_major {
            true => index % columns * m + index / columns,
            false => index,
        };
        let plane_a = |part| (0..m * k).map(|i| read(a, stored(i, k), part)).collect::<Vec<_>>();
        let plane_b = |part| (0..k * n).map(|i| read(b, i, part)).collect::<Vec<_>>();
        let product = |of_a, of_b| match element {
            Element::Double => self.split_product(&plane_a(of_a), &plane_b(of_b)),
            _ => self.product(&plane_a(of_a), &plane_b(of_b)),
        };

        let real = product(0, 0);
        let cross = self.complex.then(|| [product(1, 1), product(0, 1), product(1, 0)]);
        let times =
            |x: [f64; 2], y: [f64; 2]| [x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]];
        let mut answer = vec![0; c.len()];
        for (i, &real) in real.iter().enumerate() {
            let at = stored(i, n);
            let (sum, old) = match &cross {
                Some([ii, ri, ir]) => {
                    ([real - ii[i], ri[i] + ir[i]], [read(c, at, 0), read(c, at, 1)])
                }
                None => ([real, 0.0], [read(c, at, 0), 0.0]),
            };
            // As in BLAS, a zero beta means that C is not read: it may hold NaN.
            let kept = if self.beta == [0.0; 2] { [0.0; 2] } else { times(self.beta, old) };
            let scaled = times(self.alpha, sum);
            for part in 0..parts {
                element.write(scaled[part] + kept[part], &mut answer[offset(at, part)..][..size]);
            }
        }
        answer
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
        let rows = self.m.div_ceil(thread::available_parallelism().map_or(1, usize::from));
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
