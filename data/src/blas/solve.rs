//! The right answers of BLAS routines, worked out on the host.

use super::{BLOCK, BlasCall, FILTER, Number, QUARTER, Routine};
use crate::Element;
use crate::gemm::{GemmProblem, times};

fn plus(x: Number, y: Number) -> Number {
    [x[0] + y[0], x[1] + y[1]]
}

impl BlasCall {
    /// The right output for these operands, which have [`Self::lengths`], if the routine has an answer.
    pub fn solve(&self, element: Element, operands: &[&[u8]]) -> Option<Vec<u8>> {
        let [m, n, k, ..] = self.padded_sizes();
        let [first, second] = self.transposed;
        let one = [1.0, 0.0];
        let zero = [0.0; 2];
        let by_columns = !self.by_rows;
        let product = |sizes, scales, transposed| {
            let problem = self.product(sizes, scales, transposed);
            Some(problem.solve(element, operands[0], operands[1], operands[2]))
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
                let transposed = [by_columns != first, by_columns != second, by_columns];
                return product([m, n, k], scales, transposed);
            }
            Routine::Convgemm => return Some(self.convolve(element, operands)),
            Routine::Axpy => {
                let [x, y] = numbers();
                x.into_iter().zip(y).map(|(x, y)| plus(times(self.alpha, x), y)).collect()
            }
            Routine::Omatcopy => {
                let a = self.numbers(element, operands[0]);
                let (lines, length) = if self.by_rows { (m, n) } else { (n, m) };
                let from = |at: usize| if first { at % lines * length + at / lines } else { at };
                (0..m * n).map(|at| times(self.alpha, a[from(at)])).collect()
            }
            Routine::Trsv => self.substitute(one, numbers()),
            Routine::Trsm => self.substitute(self.alpha, numbers()),
            Routine::InverseStep => inverse_step(m, numbers()),
            _ => return None,
        };
        let mut bytes = operands[1].to_vec();
        let scalars = answer.iter().flat_map(|number| &number[..self.parts()]);
        for (to, number) in bytes.chunks_exact_mut(element.size()).zip(scalars) {
            element.write(*number, to);
        }
        Some(bytes)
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
        let complex = self.complex;
        let plain =
            GemmProblem { m, n, k, alpha, beta, complex, column_major: false, layout: None };
        GemmProblem { layout: Some(plain.dense(transposed)), ..plain }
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
        let item = self.parts() * element.size();
        let [rows, columns] = [height, width].map(|side| side + 1 - FILTER);
        let sizes = [filters, rows * columns, self.terms()];
        let product = self.product(sizes, [[1.0, 0.0], [0.0; 2]], [false; 3]);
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
        assert_eq!(
            call.lengths(),
            operands.iter().map(|operand| operand.len()).collect::<Vec<_>>()
        );
        let operands: Vec<&[u8]> = operands.iter().map(|operand| cast_slice(operand)).collect();
        pod_collect_to_vec(&call.solve(Element::Double, &operands).unwrap())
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
