//! How `tune-xgemm`'s matrices lie in memory, as expressions of a spec.

use farm_expr::{Bindings, Value};
use farm_model::GemmLayout;
use farm_spec::SpecError;

/// One of A, B and C, as it is stored.
pub struct Matrix {
    /// In capitals.
    pub letter: char,
    rows: String,
    columns: String,
    pitch: Option<u64>,
    stride: Option<u64>,
}

impl Matrix {
    /// A winner's checks have other sizes, which must not make rows overlap.
    pub fn pitch(&self) -> String {
        let Self { letter, columns, .. } = self;
        self.pitch.map_or(columns.clone(), |_| format!("max(LD{letter}, {columns})"))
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

/// Whether an operand is stored transposed.
#[derive(Clone, Copy, PartialEq)]
pub enum Transposed {
    Always(bool),
    /// As the problem's value of this name says.
    AsIn(&'static str),
}

impl Transposed {
    /// An expression for one of two others.
    fn either(self, then: &str, otherwise: &str) -> String {
        match self {
            Self::Always(is_transposed) => if is_transposed { then } else { otherwise }.into(),
            Self::AsIn(name) => format!("({name} ? {then} : {otherwise})"),
        }
    }

    pub fn formula(self) -> String {
        self.either("1", "0")
    }

    pub fn may_be(self, is_transposed: bool) -> bool {
        self != Self::Always(!is_transposed)
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    given: GemmLayout,
    /// A's and B's.
    pub transposed: [Transposed; 2],
}

impl From<GemmLayout> for Layout {
    fn from(given: GemmLayout) -> Self {
        Self { given, transposed: [given.transpose_a, given.transpose_b].map(Transposed::Always) }
    }
}

impl Layout {
    /// A library's, which the problem decides. Its matrices are dense unless the problem says otherwise.
    pub const GENERAL: Self = Self {
        given: GemmLayout {
            transpose_a: false,
            transpose_b: false,
            lda: Some(1),
            ldb: Some(1),
            ldc: Some(1),
            batch: Some(1),
            stride_a: Some(1),
            stride_b: Some(1),
            stride_c: Some(1),
        },
        transposed: [Transposed::AsIn("TRANS_A"), Transposed::AsIn("TRANS_B")],
    };

    pub fn is_general(&self) -> bool {
        self.transposed == Self::GENERAL.transposed
    }

    pub fn matrices(&self) -> [Matrix; 3] {
        let matrix = |letter, (rows, columns), transposed: Transposed, pitch, stride| Matrix {
            letter,
            rows: transposed.either(columns, rows),
            columns: transposed.either(rows, columns),
            pitch,
            stride,
        };
        let (given, [a, b]) = (self.given, self.transposed);
        [
            matrix('A', ("M", "K"), a, given.lda, given.stride_a),
            matrix('B', ("K", "N"), b, given.ldb, given.stride_b),
            matrix('C', ("M", "N"), Transposed::Always(false), given.ldc, given.stride_c),
        ]
    }

    /// Whether the kernels take leading dimensions and a batch.
    pub fn is_strided(&self) -> bool {
        !self.values().is_empty()
    }

    /// The distances and the batch that are part of the problem.
    pub fn values(&self) -> Vec<(String, u64)> {
        let own = |Matrix { letter, pitch, stride, .. }| {
            [(format!("LD{letter}"), pitch), (format!("STRIDE_{letter}"), stride)]
        };
        let batch = ("BATCH".into(), self.given.batch);
        let all = self.matrices().into_iter().flat_map(own).chain([batch]);
        all.filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn batch(&self) -> &'static str {
        self.given.batch.map_or("1", |_| "BATCH")
    }

    /// Multiplies an expression before it by the size of the batch.
    pub fn times_batch(&self) -> &'static str {
        self.given.batch.map_or("", |_| " * BATCH")
    }

    pub fn length_of(&self, matrix: &Matrix) -> String {
        let others = self.given.batch.map(|_| format!("(BATCH - 1) * {} + ", matrix.stride()));
        format!("{}{} * {}", others.unwrap_or_default(), matrix.rows, matrix.pitch())
    }

    /// Refuses rows or matrices that would overlap.
    pub fn check(&self, problem: &Bindings) -> Result<(), SpecError> {
        let value = |name: &str| problem.get(name).and_then(Value::as_i64);
        for Matrix { letter, rows, columns, .. } in self.matrices() {
            let small = letter.to_ascii_lowercase();
            let row = value(&columns).unwrap_or(0);
            let pitch = value(&format!("LD{letter}")).unwrap_or(row);
            if pitch < row {
                let cause = format!(
                    "{pitch} is less than a row of {letter}, which has {columns}={row} elements"
                );
                return Err(SpecError::new(format!("--ld{small}"), cause));
            }
            let least = pitch.saturating_mul(value(&rows).unwrap_or(0));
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
