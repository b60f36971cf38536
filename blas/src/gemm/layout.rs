//! How `tune-xgemm`'s matrices lie in memory, as expressions of a spec.

use farm_expr::{Bindings, Value};
use farm_model::GemmLayout;
use farm_spec::SpecError;

/// One of A, B and C, as it is stored.
pub struct Matrix {
    /// In capitals.
    pub letter: char,
    rows: &'static str,
    columns: &'static str,
    pitch: Option<u64>,
    stride: Option<u64>,
}

impl Matrix {
    /// A winner's checks have other sizes, which must not make rows overlap.
    pub fn pitch(&self) -> String {
        let Self { letter, columns, .. } = self;
        self.pitch.map_or((*columns).into(), |_| format!("max(LD{letter}, {columns})"))
    }

    pub fn stride(&self) -> String {
        let tight = format!("{} * {}", self.rows, self.pitch());
        match self.stride {
            None => tight,
            Some(0) => "0".into(),
            Some(_) => format!("max(STRIDE_{}, {tight})", self.letter),
        }
    }
}

/// A layout as parts of a spec.
pub trait Layout {
    fn matrices(&self) -> [Matrix; 3];

    /// Whether the kernels take leading dimensions and a batch.
    fn is_strided(&self) -> bool;

    /// Those that are part of the problem.
    fn values(&self) -> Vec<(String, u64)>;

    fn batch(&self) -> &'static str;

    fn length_of(&self, matrix: &Matrix) -> String;

    /// Refuses rows or matrices that would overlap.
    fn check(&self, problem: &Bindings) -> Result<(), SpecError>;
}

impl Layout for GemmLayout {
    fn matrices(&self) -> [Matrix; 3] {
        let matrix = |letter, (rows, columns), is_transposed, pitch, stride| match is_transposed {
            true => Matrix { letter, rows: columns, columns: rows, pitch, stride },
            false => Matrix { letter, rows, columns, pitch, stride },
        };
        [
            matrix('A', ("M", "K"), self.transpose_a, self.lda, self.stride_a),
            matrix('B', ("K", "N"), self.transpose_b, self.ldb, self.stride_b),
            matrix('C', ("M", "N"), false, self.ldc, self.stride_c),
        ]
    }

    fn is_strided(&self) -> bool {
        !self.values().is_empty()
    }

    fn values(&self) -> Vec<(String, u64)> {
        let own = |Matrix { letter, pitch, stride, .. }| {
            [(format!("LD{letter}"), pitch), (format!("STRIDE_{letter}"), stride)]
        };
        let all = self.matrices().into_iter().flat_map(own).chain([("BATCH".into(), self.batch)]);
        all.filter_map(|(name, value)| Some((name, value?))).collect()
    }

    fn batch(&self) -> &'static str {
        self.batch.map_or("1", |_| "BATCH")
    }

    fn length_of(&self, matrix: &Matrix) -> String {
        let others = self.batch.map(|_| format!("(BATCH - 1) * {} + ", matrix.stride()));
        format!("{}{} * {}", others.unwrap_or_default(), matrix.rows, matrix.pitch())
    }

    fn check(&self, problem: &Bindings) -> Result<(), SpecError> {
        let value = |name: &str| problem.get(name).and_then(Value::as_i64);
        for Matrix { letter, rows, columns, .. } in self.matrices() {
            let small = letter.to_ascii_lowercase();
            let row = value(columns).unwrap_or(0);
            let pitch = value(&format!("LD{letter}")).unwrap_or(row);
            if pitch < row {
                let cause = format!(
                    "{pitch} is less than a row of {letter}, which has {columns}={row} elements"
                );
                return Err(SpecError::new(format!("--ld{small}"), cause));
            }
            let least = pitch.saturating_mul(value(rows).unwrap_or(0));
            let is_too_small = |stride: &i64| *stride < least && (*stride != 0 || letter == 'C');
            if let Some(stride) = value(&format!("STRIDE_{letter}")).filter(is_too_small) {
                let cause =
                    format!("{stride} is less than one {letter}, which takes {least} elements");
                return Err(SpecError::new(format!("--stride-{small}"), cause));
            }
        }
        Ok(())
    }
}
