//! Calls of BLAS routines, and the operands that they take.

mod solve;

use farm_model::Precision;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::gemm::GemmProblem;
use super::{Buffer, Element, Fill, Tolerance};

/// The side of a convolution's filters.
pub const FILTER: usize = 3;
/// The problems in one batched call.
pub const BATCH: usize = 4;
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
    strum::VariantArray,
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

    // The host has no answer for the rest, which are only timed. Their matrices are square.
    // These take only vectors:
    Copy,
    Scal,
    Swap,
    Had,
    AxpyBatched,
    Dotc,
    Nrm2,
    Asum,
    Sum,
    Amax,
    Amin,
    Max,
    Min,
    // These take matrices:
    Gbmv,
    Symv,
    Sbmv,
    Spmv,
    Hemv,
    Hbmv,
    Hpmv,
    Trmv,
    Tbmv,
    Tpmv,
    Gerc,
    Syr,
    Spr,
    Syr2,
    Spr2,
    Her,
    Hpr,
    Her2,
    Hpr2,
    Symm,
    Hemm,
    Trmm,
    Syrk,
    Syr2k,
    Herk,
    Her2k,
    GemmBatched,
    GemmStridedBatched,
    Im2col,
    Col2im,
}

impl Routine {
    /// Whether the host can work out the right output.
    pub fn has_answer(self) -> bool {
        self <= Self::InverseStep
    }

    pub fn takes_only_vectors(self) -> bool {
        matches!(self, Self::Axpy | Self::Dot) || (Self::Copy..=Self::Min).contains(&self)
    }

    /// The names of its sizes, in order.
    pub fn sizes(self) -> &'static [&'static str] {
        match self {
            Self::Gemv | Self::Ger | Self::Omatcopy | Self::Trsm => &["m", "n"],
            Self::Gemm => &["m", "n", "k"],
            Self::Convgemm => &["channels", "height", "width", "filters", "batch"],
            _ => &["n"],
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
            Self::Convgemm => &["images", "filters", "results"],
            _ => &["a", "b", "c"],
        }
    }

    /// Whether the routine reads its output first.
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

impl BlasCall {
    /// The call's sizes, with ones after them.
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
            Routine::AxpyBatched => &[&[BATCH, m], &[BATCH, m], &[1]],
            Routine::GemmBatched | Routine::GemmStridedBatched => {
                &[&[BATCH, m, m], &[BATCH, m, m], &[BATCH, m, m]]
            }
            Routine::Im2col | Routine::Col2im => &[&[m, m], &[m, m, FILTER, FILTER], &[1]],
            other if other.takes_only_vectors() => &[&[m], &[m], &[m]],
            // That is room for a vector, and for a packed or banded matrix too.
            _ => &[&[m, m], &[m, m], &[m, m]],
        };
        let length =
            |sides: &&[usize]| sides.iter().copied().fold(self.parts(), usize::saturating_mul);
        extents.iter().map(length).collect()
    }

    /// Returns `None` for a routine that only moves data, or has no answer.
    pub fn flops(&self) -> Option<f64> {
        let outputs = (self.lengths().last()? / self.parts()) as f64;
        let per_term = if self.complex { 8.0 } else { 2.0 };
        let share = if matches!(self.routine, Routine::Trsv | Routine::Trsm) { 0.5 } else { 1.0 };
        (self.routine != Routine::Omatcopy && self.routine.has_answer())
            .then(|| per_term * share * outputs * self.terms() as f64)
    }

    /// How many products make one element of the output, at most.
    fn terms(&self) -> usize {
        let [m, n, k, ..] = self.padded_sizes();
        match self.routine {
            Routine::Gemv if !self.transposed[0] => n,
            Routine::Dot | Routine::Gemv | Routine::Trsv | Routine::Trsm => m,
            Routine::Gemm => k,
            Routine::Convgemm => m * FILTER * FILTER,
            Routine::InverseStep => QUARTER,
            _ => 1,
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
        let epsilon = element.epsilon();
        let size = |number: Number| number[0].hypot(number[1]).max(1.0);
        let slack = self.parts() as f64 * if element == Element::Half { 1.0 } else { 4.0 };
        let absolute = epsilon * (slack * terms * size(self.alpha) + 4.0 * size(self.beta));
        Tolerance { absolute, relative: 4.0 * epsilon, ..Tolerance::default() }
    }

    /// The call's operands, with random inputs.
    pub fn buffers(&self, element: Element) -> Vec<Buffer> {
        let names = self.routine.operands();
        let buffer = |(at, length): (usize, usize)| {
            let output = at + 1 == names.len() && self.routine.has_answer();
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
            buffers.iter().position(|buffer| buffer.name == *name && buffer.length == length)
        };
        self.routine.operands().iter().zip(self.lengths()).map(find).collect()
    }
}

/// The call for one product of dense matrices that are stored by rows.
impl From<&GemmProblem> for BlasCall {
    fn from(&GemmProblem { m, n, k, alpha, beta, complex, .. }: &GemmProblem) -> Self {
        let routine = Routine::Gemm;
        let sizes = vec![m, n, k];
        Self { routine, sizes, alpha, beta, complex, by_rows: true, transposed: [false; 2] }
    }
}

impl BlasCall {
    /// The routine's name in a C interface, such as Sgemm, iDamax or SaxpyBatched.
    pub fn function(&self, precision: Precision) -> String {
        use Routine::*;
        let letter = precision.letter();
        let mut stem = format!("{:?}", self.routine);
        stem[..1].make_ascii_lowercase();
        match (self.routine, precision) {
            (Amax | Amin | Max | Min, _) => format!("i{letter}{stem}"),
            (Nrm2 | Asum | Sum, Precision::ComplexSingle) => format!("Sc{stem}"),
            (Nrm2 | Asum | Sum, Precision::ComplexDouble) => format!("Dz{stem}"),
            (Dot | Ger, _) if self.complex => format!("{letter}{stem}u"),
            _ => format!("{letter}{stem}"),
        }
    }

    /// The routine's name in BLAS, such as SGEMM.
    pub fn name(&self, precision: Precision) -> String {
        self.function(precision).to_uppercase()
    }

    /// The call's sizes, and how its matrices are stored.
    pub fn describe(&self) -> String {
        let mut text = self.sizes.iter().join("x");
        if !self.routine.takes_only_vectors() && self.routine != Routine::Convgemm {
            text += if self.by_rows { " by rows" } else { " by columns" };
        }
        let transposed =
            ["A", "B"].into_iter().zip(self.transposed).filter(|(_, is_transposed)| *is_transposed);
        text + &transposed.map(|(name, _)| format!(", {name} transposed")).collect::<String>()
    }
}
