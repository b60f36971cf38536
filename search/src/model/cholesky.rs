//! The Cholesky factor `L` of a positive definite matrix `L Lᵀ` that grows a row at a time.

#[derive(Default)]
pub struct Cholesky {
    /// Row `i` has `i + 1` entries.
    rows: Vec<Vec<f32>>,
}

impl Cholesky {
    /// Adds a row, given up to its diagonal. Its pivot is known to be at least `floor`, which
    /// keeps rounding from making it negative.
    pub fn push(&mut self, mut row: Vec<f32>, diagonal: f32, floor: f32) {
        self.solve(&mut row);
        row.push((diagonal - dot(&row, &row)).max(floor).sqrt());
        self.rows.push(row);
    }

    /// Replaces `vector` by `L⁻¹ vector`.
    pub fn solve(&self, vector: &mut [f32]) {
        for (i, row) in self.rows.iter().enumerate() {
            vector[i] = (vector[i] - dot(&row[..i], &vector[..i])) / row[i];
        }
    }

    /// Replaces `vector` by `L⁻ᵀ vector`.
    pub fn solve_transposed(&self, vector: &mut [f32]) {
        for (i, row) in self.rows.iter().enumerate().rev() {
            vector[i] /= row[i];
            let solved = vector[i];
            add_scaled(&mut vector[..i], -solved, row);
        }
    }

    /// The lower triangle of `(L Lᵀ)⁻¹`, by rows.
    pub fn inverse(&self) -> Vec<Vec<f32>> {
        let mut inverted: Vec<Vec<f32>> = Vec::new();
        for (i, row) in self.rows.iter().enumerate() {
            let mut next = vec![0.0; i + 1];
            for (earlier, entry) in inverted.iter().zip(row) {
                add_scaled(&mut next, -entry / row[i], earlier);
            }
            next[i] = row[i].recip();
            inverted.push(next);
        }
        let product_row = |i: usize| {
            let mut sum = vec![0.0; i + 1];
            inverted[i..].iter().for_each(|row| add_scaled(&mut sum, row[i], row));
            sum
        };
        (0..inverted.len()).map(product_row).collect()
    }
}

/// Sums in separate lanes, since the compiler may not reorder one sum to vectorise it.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let length = a.len().min(b.len());
    let (a, a_rest) = a[..length].as_chunks::<8>();
    let (b, b_rest) = b[..length].as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|lane| lanes[lane] + a[lane] * b[lane]);
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

pub fn add_scaled(sum: &mut [f32], factor: f32, terms: &[f32]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverse_and_solves_undo_the_matrix() {
        let entry = |i: usize, j: usize| 0.7_f32.powi(i.abs_diff(j) as i32);
        let mut factor = Cholesky::default();
        (0..20).for_each(|i| factor.push((0..i).map(|j| entry(i, j)).collect(), 1.0, 0.0));
        let inverse = factor.inverse();
        for j in 0..20 {
            let column: Vec<_> = (0..20).map(|i| entry(i, j)).collect();
            let mut solved = column.clone();
            factor.solve(&mut solved);
            factor.solve_transposed(&mut solved);
            for (i, solved) in solved.iter().enumerate() {
                let row: Vec<_> = (0..20).map(|k| inverse[i.max(k)][i.min(k)]).collect();
                let identity = f32::from(i == j);
                assert!((solved - identity).abs() < 1e-4);
                assert!((dot(&row, &column) - identity).abs() < 1e-4);
            }
        }
    }
}
