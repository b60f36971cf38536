//! BLAS routines on the host, and the operands that they take.

use serde::{Deserialize, Serialize};

use super::gemm::{GemmProblem, Layout};
use super::{Buffer, Element, Fill, Tolerance};
use crate::model::Precision;

/// The side of a convolution's filters.
pub const FILTER: usize = 3;
/// The sides of a block of an inverse, and of the quarters of its diagonal pages.
const BLOCK: usize = 64;
const QUARTER: usize = 16;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Routine {
    Axpy,
    Dot,
    Gemv,
    Ger,
    /// A is lower triangular, with ones on its diagonal.
    Trsv,
    Omatcopy,
    Gemm,
    /// A is on the left, and as for `Trsv`.
    Trsm,
    /// A cross-correlation with 3 by 3 filters, without padding.
    Convgemm,
    /// One step of inverting a lower triangle's diagonal blocks: `B21 = A21 * B11` in each page.
    InverseStep,
}

impl Routine {
    /// The names of its sizes, in order.
    pub fn sizes(self) -> &'static [&'static str] {
        match self {
            Self::Axpy | Self::Dot | Self::Trsv | Self::InverseStep => &["n"],
            Self::Gemv | Self::Ger | Self::Omatcopy | Self::Trsm => &["m", "n"],
            Self::Gemm => &["m", "n", "k"],
            Self::Convgemm => &["channels", "height", "width", "filters", "batch"],
        }
    }

    /// The names of its buffers. The last is the output.
    pub fn operands(self) -> &'static [&'static str] {
        match self {
            Self::Axpy => &["x", "y"],
            Self::Dot => &["x", "y", "dot"],
            Self::Gemv => &["a", "x", "y"],
            Self::Ger => &["x", "y", "a"],
            Self::Trsv => &["a", "x"],
            Self::Omatcopy | Self::Trsm | Self::InverseStep => &["a", "b"],
            Self::Gemm => &["a", "b", "c"],
            Self::Convgemm => &["images", "filters", "results"],
        }
    }

    /// Whether it reads its output first.
    pub fn updates(self) -> bool {
        !matches!(self, Self::Dot | Self::Omatcopy | Self::Convgemm)
    }
}

/// One call of a routine, on dense operands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlasCall {
    pub routine: Routine,
    pub sizes: Vec<usize>,
    /// Real and imaginary part.
    pub alpha: [f64; 2],
    pub beta: [f64; 2],
    pub complex: bool,
    pub by_rows: bool,
    /// Whether A, and GEMM's B, are to be transposed.
    pub transposed: [bool; 2],
}

type Number = [f64; 2];

fn times(x: Number, y: Number) -> Number {
    [x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]]
}

fn plus(x: Number, y: Number) -> Number {
    [x[0] + y[0], x[1] + y[1]]
}

impl BlasCall {
    /// Its sizes, with ones after them.
    pub fn padded_sizes(&self) -> [usize; 5] {
        std::array::from_fn(|at| self.sizes.get(at).copied().unwrap_or(1))
    }

    fn parts(&self) -> usize {
        1 + usize::from(self.complex)
    }

    /// How many scalars each operand holds.
    pub fn lengths(&self) -> Vec<usize> {
        let [m, n, k, filters, batch] = self.padded_sizes();
        let [height, width] = [n, k].map(|side| side.saturating_sub(FILTER - 1));
        let extents: &[&[usize]] = match self.routine {
            Routine::Axpy => &[&[m], &[m]],
            Routine::Dot => &[&[m], &[m], &[1]],
            Routine::Gemv if self.transposed[0] => &[&[m, n], &[m], &[n]],
            Routine::Gemv => &[&[m, n], &[n], &[m]],
            Routine::Ger => &[&[m], &[n], &[m, n]],
            Routine::Trsv | Routine::Trsm => &[&[m, m], &[m, n]],
            Routine::Omatcopy => &[&[m, n], &[m, n]],
            Routine::Gemm => &[&[m, k], &[k, n], &[m, n]],
            Routine::Convgemm => &[
                &[batch, m, n, k],
                &[filters, m, FILTER, FILTER],
                &[batch, filters, height, width],
            ],
            Routine::InverseStep => &[&[m, m], &[m.div_ceil(BLOCK), BLOCK, BLOCK]],
        };
        let length =
            |sides: &&[usize]| sides.iter().copied().fold(self.parts(), usize::saturating_mul);
        extents.iter().map(length).collect()
    }

    /// `None` for a routine that only moves data.
    pub fn flops(&self) -> Option<f64> {
        let outputs = (self.lengths().last()? / self.parts()) as f64;
        let per_term = if self.complex { 8.0 } else { 2.0 };
        let share = if matches!(self.routine, Routine::Trsv | Routine::Trsm) { 0.5 } else { 1.0 };
        (self.routine != Routine::Omatcopy)
            .then(|| per_term * share * outputs * self.terms() as f64)
    }

    /// How many products make one element of the output, at most.
    fn terms(&self) -> usize {
        let [m, n, k, ..] = self.padded_sizes();
        match self.routine {
            Routine::Axpy | Routine::Ger | Routine::Omatcopy => 1,
            Routine::Gemv if !self.transposed[0] => n,
            Routine::Dot | Routine::Gemv | Routine::Trsv | Routine::Trsm => m,
            Routine::Gemm => k,
            Routine::Convgemm => m * FILTER * FILTER,
            Routine::InverseStep => QUARTER,
        }
    }

    /// For inputs of size 1 at most. Rounding errors of a sum stay far below its terms times epsilon,
    /// while a wrong term does not. The slack is dropped for half sums, where the gap is narrow.
    pub fn tolerance(&self, element: Element) -> Tolerance {
        let terms = self.terms() as f64;
        let terms = match self.routine {
            // Devices add these up in thousands of short sums.
            Routine::Dot => terms.min(64.0 * terms.sqrt()),
            // The triangle's elements are small.
            Routine::Trsv | Routine::Trsm => 4.0 * terms.sqrt(),
            _ => terms,
        };
        let (epsilon, size) = (element.epsilon(), |it: Number| it[0].hypot(it[1]).max(1.0));
        let slack = self.parts() as f64 * if element == Element::Half { 1.0 } else { 4.0 };
        let absolute = epsilon * (slack * terms * size(self.alpha) + 4.0 * size(self.beta));
        Tolerance { absolute, relative: 4.0 * epsilon, ulp: 0 }
    }

    /// Its operands, with random inputs.
    pub fn buffers(&self, element: Element) -> Vec<Buffer> {
        let names = self.routine.operands();
        let buffer = |(at, length): (usize, usize)| {
            let output = at + 1 == names.len();
            let high = match self.routine {
                // Larger elements would make the solution grow without bound.
                Routine::Trsv | Routine::Trsm if !output => (self.terms() as f64).sqrt().recip(),
                _ => 1.0,
            };
            let is_input = !output || self.routine.updates();
            let fill = if is_input { Fill::Random { low: -high, high } } else { Fill::Poison };
            let tolerance = output.then(|| self.tolerance(element));
            Buffer { output, tolerance, ..Buffer::new(names[at], element, length, fill) }
        };
        self.lengths().into_iter().enumerate().map(buffer).collect()
    }

    /// Where each operand is among `buffers`, if they all are, with the right lengths.
    pub fn find_operands(&self, buffers: &[Buffer]) -> Option<Vec<usize>> {
        let find = |(name, length): (&&str, usize)| {
            buffers.iter().position(|it| it.name == *name && it.length == length)
        };
        self.routine.operands().iter().zip(self.lengths()).map(find).collect()
    }

    /// The right output for these operands, which have [`Self::lengths`].
    pub fn solve(&self, element: Element, operands: &[&[u8]]) -> Vec<u8> {
        let ([m, n, k, ..], [first, second]) = (self.padded_sizes(), self.transposed);
        let (one, zero, by_columns) = ([1.0, 0.0], [0.0; 2], !self.by_rows);
        let product = |sizes, scales, transposed| {
            self.product(sizes, scales, transposed).solve(
                element,
                operands[0],
                operands[1],
                operands[2],
            )
        };
        let numbers = || [0, 1].map(|at| self.numbers(element, operands[at]));
        let scales = [self.alpha, self.beta];
        let answer = match self.routine {
            Routine::Dot => return product([1, 1, m], [one, zero], [false; 3]),
            Routine::Gemv => {
                let sizes = if first { [n, 1, m] } else { [m, 1, n] };
                return product(sizes, scales, [by_columns != first, false, false]);
            }
            Routine::Ger => {
                return product([m, n, 1], [self.alpha, one], [false, false, by_columns]);
            }
            Routine::Gemm => {
                return product(
                    [m, n, k],
                    scales,
                    [by_columns != first, by_columns != second, by_columns],
                );
            }
            Routine::Convgemm => return self.convolve(element, operands),
            Routine::Axpy => {
                let [x, y] = numbers();
                x.into_iter().zip(y).map(|(x, y)| plus(times(self.alpha, x), y)).collect()
            }
            Routine::Omatcopy => {
                let (a, (lines, length)) = (
                    self.numbers(element, operands[0]),
                    if self.by_rows { (m, n) } else { (n, m) },
                );
                let from = |at: usize| if first { at % lines * length + at / lines } else { at };
                (0..m * n).map(|at| times(self.alpha, a[from(at)])).collect()
            }
            Routine::Trsv => self.substitute(one, numbers()),
            Routine::Trsm => self.substitute(self.alpha, numbers()),
            Routine::InverseStep => inverse_step(m, numbers()),
        };
        let mut bytes = operands[1].to_vec();
        let scalars = answer.iter().flat_map(|number| &number[..self.parts()]);
        bytes
            .chunks_exact_mut(element.size())
            .zip(scalars)
            .for_each(|(to, it)| element.write(*it, to));
        bytes
    }

    fn numbers(&self, element: Element, bytes: &[u8]) -> Vec<Number> {
        let number = |both: &[u8]| {
            let (real, imaginary) = both.split_at(element.size());
            [element.read(real), if self.complex { element.read(imaginary) } else { 0.0 }]
        };
        bytes.chunks_exact(self.parts() * element.size()).map(number).collect()
    }

    /// `transposed` says which of A, B and C are stored by columns.
    fn product(
        &self,
        [m, n, k]: [usize; 3],
        [alpha, beta]: [Number; 2],
        transposed: [bool; 3],
    ) -> GemmProblem {
        let dense = GemmProblem {
            m,
            n,
            k,
            alpha,
            beta,
            complex: self.complex,
            column_major: false,
            layout: None,
        };
        let pitches = dense.stored_extents(transposed).map(|(_, columns)| columns);
        GemmProblem {
            layout: Some(Layout { transposed, pitches, strides: [0; 3], batch: 1 }),
            ..dense
        }
    }

    fn substitute(&self, scale: Number, [a, mut b]: [Vec<Number>; 2]) -> Vec<Number> {
        let [m, n, ..] = self.padded_sizes();
        let at = |row: usize, column: usize, columns: usize| {
            if self.by_rows { row * columns + column } else { column * m + row }
        };
        for (column, row) in (0..n).flat_map(|column| (0..m).map(move |row| (column, row))) {
            let known = (0..row).map(|k| times(a[at(row, k, m)], b[at(k, column, n)]));
            let [real, imaginary] = known.fold([0.0; 2], plus);
            b[at(row, column, n)] = plus(times(scale, b[at(row, column, n)]), [-real, -imaginary]);
        }
        b
    }

    /// For each image, the filters times the matrix of its patches.
    fn convolve(&self, element: Element, operands: &[&[u8]]) -> Vec<u8> {
        let [channels, height, width, filters, _] = self.padded_sizes();
        let (item, [rows, columns]) =
            (self.parts() * element.size(), [height, width].map(|side| side + 1 - FILTER));
        let product = self.product(
            [filters, rows * columns, self.terms()],
            [[1.0, 0.0], [0.0; 2]],
            [false; 3],
        );
        let of_image = |image: &[u8]| {
            let mut patches = Vec::new();
            for tap in 0..channels * FILTER * FILTER {
                let top = tap / (FILTER * FILTER) * height + tap / FILTER % FILTER;
                for row in top..top + rows {
                    patches.extend(&image[(row * width + tap % FILTER) * item..][..columns * item]);
                }
            }
            product.solve(element, operands[1], &patches, &vec![0; filters * rows * columns * item])
        };
        operands[0].chunks_exact(channels * height * width * item).flat_map(of_image).collect()
    }
}

/// For one product of dense matrices that are stored by rows.
impl From<&GemmProblem> for BlasCall {
    fn from(&GemmProblem { m, n, k, alpha, beta, complex, .. }: &GemmProblem) -> Self {
        Self {
            routine: Routine::Gemm,
            sizes: vec![m, n, k],
            alpha,
            beta,
            complex,
            by_rows: true,
            transposed: [false; 2],
        }
    }
}

impl BlasCall {
    /// As BLAS names it, such as SGEMM.
    pub fn name(&self, precision: Precision) -> String {
        let is_unconjugated = self.complex && matches!(self.routine, Routine::Dot | Routine::Ger);
        format!("{}{}{}", precision.letter(), self.routine, if is_unconjugated { "u" } else { "" })
            .to_uppercase()
    }

    /// Its sizes, and how its matrices are stored.
    pub fn describe(&self) -> String {
        let mut text = self.sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        if !matches!(self.routine, Routine::Axpy | Routine::Dot | Routine::Convgemm) {
            text += if self.by_rows { " by rows" } else { " by columns" };
        }
        let transposed = ["A", "B"].into_iter().zip(self.transposed).filter(|(_, it)| *it);
        text + &transposed.map(|(name, _)| format!(", {name} transposed")).collect::<String>()
    }
}

/// Both are stored by columns, and `b` as square blocks, one after the other.
fn inverse_step(n: usize, [a, mut b]: [Vec<Number>; 2]) -> Vec<Number> {
    for corner in (0..n / (2 * QUARTER)).map(|page| page * 2 * QUARTER) {
        let in_b = |row: usize, column: usize| (corner + column) * BLOCK + corner % BLOCK + row;
        for (row, column) in (0..QUARTER * QUARTER).map(|at| (QUARTER + at % QUARTER, at / QUARTER))
        {
            let terms =
                (0..QUARTER).map(|k| times(a[(corner + k) * n + corner + row], b[in_b(k, column)]));
            b[in_b(row, column)] = terms.fold([0.0; 2], plus);
        }
    }
    b
}

#[cfg(test)]
mod tests {
    use bytemuck::{cast_slice, pod_collect_to_vec};

    use super::Routine::*;
    use super::*;

    fn call(routine: Routine, sizes: &[usize]) -> BlasCall {
        let (alpha, beta, sizes) = ([2.0, 0.0], [-1.0, 0.0], sizes.into());
        BlasCall {
            routine,
            sizes,
            alpha,
            beta,
            complex: false,
            by_rows: true,
            transposed: [false; 2],
        }
    }

    fn solve(call: BlasCall, operands: &[&[f64]]) -> Vec<f64> {
        assert_eq!(call.lengths(), operands.iter().map(|it| it.len()).collect::<Vec<_>>());
        let operands: Vec<&[u8]> = operands.iter().map(|it| cast_slice(it)).collect();
        pod_collect_to_vec(&call.solve(Element::Double, &operands))
    }

    #[test]
    fn each_routine_gives_what_was_worked_out_on_paper() {
        let (a, transposed) = (&[1., 2., 3., 4., 5., 6.][..], [true, false]);
        assert_eq!(solve(call(Axpy, &[2]), &[&[1., 2.], &[5., 7.]]), [7., 11.]);
        assert_eq!(solve(call(Dot, &[2]), &[&[1., 2.], &[5., 7.], &[f64::NAN]]), [19.]);
        assert_eq!(solve(call(Gemv, &[2, 3]), &[a, &[1., 0., 1.], &[1., 2.]]), [7., 18.]);
        let turned = BlasCall { transposed, ..call(Gemv, &[2, 3]) };
        assert_eq!(solve(turned, &[a, &[1., 1.], &[0., 0., 1.]]), [10., 14., 17.]);
        assert_eq!(
            solve(call(Ger, &[2, 3]), &[&[1., 0.], &[1., 2., 3.], a]),
            [3., 6., 9., 4., 5., 6.]
        );
        let turned = BlasCall { transposed, ..call(Omatcopy, &[2, 3]) };
        assert_eq!(solve(turned, &[a, &[0.; 6]]), [2., 8., 4., 10., 6., 12.]);
        assert_eq!(solve(call(Trsv, &[2]), &[&[9., 9., 3., 9.], &[1., 5.]]), [1., 2.]);
        assert_eq!(solve(call(Trsm, &[2, 1]), &[&[9., 9., 3., 9.], &[1., 5.]]), [2., 4.]);
        let (image, mut filter) = (Vec::from_iter((0..12).map(f64::from)), [0.; 9]);
        (filter[0], filter[5]) = (1., 10.);
        assert_eq!(
            solve(call(Convgemm, &[1, 3, 4, 1, 1]), &[&image, &filter, &[0.; 2]]),
            [60., 71.]
        );
        let complex = BlasCall { complex: true, alpha: [0., 1.], ..call(Axpy, &[1]) };
        assert_eq!(solve(complex, &[&[1., 2.], &[5., 7.]]), [3., 8.]);
    }
}
