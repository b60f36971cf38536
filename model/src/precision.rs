//! The precisions of BLAS routines.

use farm_expr::{Bindings, Element};

use super::api_enum;

api_enum!(Precision { Single, Double, Half, ComplexSingle, ComplexDouble });

impl Precision {
    pub const ALL: [Self; 5] =
        [Self::Single, Self::Double, Self::Half, Self::ComplexSingle, Self::ComplexDouble];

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

    /// The one whose code is the problem's `PRECISION`.
    pub fn of_problem(problem: &Bindings) -> Option<Self> {
        let code = problem.get("PRECISION")?.as_i64()?;
        Self::ALL.into_iter().find(|known| i64::from(known.code()) == code)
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
