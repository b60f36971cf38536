//! What can be done with numbers, and the types that it takes and gives.

use itertools::Itertools;
use strum::{Display, VariantArray};

use crate::number::{Number, Scalar};

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Unary(Unary),
    Binary(Binary),
    /// `?:`
    Conditional,
    Cast(Scalar),
    Convert(Conversion),
    /// `as_type`. It keeps the width, since anything else is up to the implementation.
    Reinterpret(Scalar),
    /// A vector from its parts, or from one scalar.
    Compose(Number),
    Swizzle(Vec<usize>),
    Builtin(Builtin),
}

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
pub enum Unary {
    #[strum(to_string = "-")]
    Negate,
    #[strum(to_string = "~")]
    Complement,
    #[strum(to_string = "!")]
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
pub enum Binary {
    #[strum(to_string = "+")]
    Add,
    #[strum(to_string = "-")]
    Subtract,
    #[strum(to_string = "*")]
    Multiply,
    #[strum(to_string = "/")]
    Divide,
    #[strum(to_string = "%")]
    Remainder,
    #[strum(to_string = "&")]
    And,
    #[strum(to_string = "|")]
    Or,
    #[strum(to_string = "^")]
    Xor,
    #[strum(to_string = "<<")]
    ShiftLeft,
    #[strum(to_string = ">>")]
    ShiftRight,
    #[strum(to_string = "<")]
    Less,
    #[strum(to_string = "<=")]
    LessOrEqual,
    #[strum(to_string = ">")]
    Greater,
    #[strum(to_string = ">=")]
    GreaterOrEqual,
    #[strum(to_string = "==")]
    Equal,
    #[strum(to_string = "!=")]
    NotEqual,
    #[strum(to_string = "&&")]
    Both,
    #[strum(to_string = "||")]
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    pub to: Scalar,
    pub saturates: bool,
    pub rounding: Option<Rounding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
pub enum Rounding {
    #[strum(to_string = "_rte")]
    NearestEven,
    #[strum(to_string = "_rtz")]
    TowardZero,
    #[strum(to_string = "_rtp")]
    Up,
    #[strum(to_string = "_rtn")]
    Down,
}

/// The built-in functions whose results OpenCL fixes exactly.
#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Builtin {
    Abs,
    AbsDiff,
    AddSat,
    SubSat,
    Hadd,
    Rhadd,
    Clamp,
    Clz,
    Popcount,
    MadHi,
    MadSat,
    MulHi,
    Max,
    Min,
    Rotate,
    Upsample,
    Mul24,
    Mad24,
    Any,
    All,
    Bitselect,
    Select,
    Shuffle,
    Shuffle2,
    Fabs,
    Floor,
    Ceil,
    Trunc,
    Rint,
    Round,
    Sign,
    Sqrt,
    Fmin,
    Fmax,
    Copysign,
    Fdim,
    Fmod,
    Nextafter,
    Step,
    Fma,
    Ldexp,
    Isnan,
    Isinf,
    Isfinite,
    Isnormal,
    Signbit,
    Isless,
    Isgreaterequal,
    Isnotequal,
    Islessgreater,
    Isunordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "lowercase", prefix = "atomic_")]
pub enum Atomic {
    Add,
    Sub,
    Inc,
    Dec,
    Min,
    Max,
    And,
    Or,
    Xor,
    Xchg,
    Cmpxchg,
}

impl Binary {
    pub const COMPARISONS: [Self; 6] = [
        Self::Less,
        Self::LessOrEqual,
        Self::Greater,
        Self::GreaterOrEqual,
        Self::Equal,
        Self::NotEqual,
    ];

    pub fn is_comparison(self) -> bool {
        Self::COMPARISONS.contains(&self)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::Both | Self::Either)
    }

    pub fn gives_truth(self) -> bool {
        self.is_comparison() || self.is_logical()
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight)
    }

    /// The type that it computes in. `None` if it does not take these operands.
    pub fn working_type(self, left: Number, right: Number) -> Option<Number> {
        let common = if left.is_scalar_integer() && right.is_scalar_integer() {
            let rank = |own: &Number| (own.scalar.bytes(), !own.scalar.is_signed());
            let right = if self.is_shift() { left } else { right };
            std::cmp::max_by_key(left.promoted(), right.promoted(), rank)
        } else {
            let is_widened = right == left.scalar.times(1) && !self.is_logical();
            (left == right || is_widened).then_some(left)?
        };
        let is_exact = match self {
            Self::Add | Self::Subtract | Self::Multiply => true,
            // Floats may be divided with an error of 2.5 units in the last place.
            Self::Divide => common.scalar != Scalar::Float,
            _ => self.is_comparison() || !common.scalar.is_real(),
        };
        is_exact.then_some(common)
    }
}

impl Atomic {
    /// How many follow the pointer.
    pub fn operands(self) -> usize {
        match self {
            Self::Inc | Self::Dec => 0,
            Self::Cmpxchg => 2,
            _ => 1,
        }
    }

    /// Operations with the same family leave the same value in any order.
    pub fn family(self) -> Option<Self> {
        match self {
            Self::Add | Self::Sub | Self::Inc | Self::Dec => Some(Self::Add),
            Self::Xchg | Self::Cmpxchg => None,
            own => Some(own),
        }
    }
}

impl Builtin {
    /// Its parameters and its result, where the first parameter has the type `first`.
    pub fn signature(self, first: Number) -> Option<(Vec<Number>, Number)> {
        use Builtin::*;
        let scalar = first.scalar;
        let unsigned = first.of(scalar.unsigned());
        let alike = |count: usize, result: Number| Some((vec![first; count], result));
        let can_shuffle = first.is_vector() && first.width != 3;
        match (self, scalar.is_real()) {
            (Abs, false) => alike(1, unsigned),
            (AbsDiff, false) => alike(2, unsigned),
            (Clz | Popcount, false) => alike(1, first),
            (AddSat | SubSat | Hadd | Rhadd | MulHi | Max | Min | Rotate, false) => alike(2, first),
            (Clamp | MadHi | MadSat | Bitselect, false) => alike(3, first),
            (Mul24, false) if scalar.bytes() == 4 => alike(2, first),
            (Mad24, false) if scalar.bytes() == 4 => alike(3, first),
            (Upsample, false) => {
                let wider = Scalar::integer(2 * scalar.bytes(), scalar.is_signed())?;
                Some((vec![first, unsigned], first.of(wider)))
            }
            (Any | All, false) if scalar.is_signed() => alike(1, Number::INT),
            (Select, _) => Some((vec![first, first, first.of(scalar.signed())], first)),
            (Shuffle, _) if can_shuffle => Some((vec![first, unsigned], first)),
            (Shuffle2, _) if can_shuffle => Some((vec![first, first, unsigned], first)),
            (Fabs | Floor | Ceil | Trunc | Rint | Round | Sign, true) => alike(1, first),
            (Sqrt, true) if scalar == Scalar::Double => alike(1, first),
            (Fmin | Fmax | Copysign | Fdim | Fmod | Nextafter | Step, true) => alike(2, first),
            (Fma, true) => alike(3, first),
            (Ldexp, true) => Some((vec![first, first.of(Scalar::Int)], first)),
            (Isnan | Isinf | Isfinite | Isnormal | Signbit, true) => alike(1, first.truth()),
            (Isless | Isgreaterequal | Isnotequal | Islessgreater | Isunordered, true) => {
                alike(2, first.truth())
            }
            _ => None,
        }
    }
}

impl Operation {
    /// `None` if it does not take these operands.
    pub fn result(&self, operands: &[Number]) -> Option<Number> {
        match (self, operands) {
            (Self::Unary(Unary::Negate), [only]) => Some(only.promoted()),
            (Self::Unary(_), [only]) if only.scalar.is_real() => None,
            (Self::Unary(Unary::Complement), [only]) => Some(only.promoted()),
            (Self::Unary(Unary::Not), [only]) => Some(only.truth()),
            (Self::Binary(operator), [left, right]) => {
                let working = operator.working_type(*left, *right)?;
                Some(if operator.gives_truth() { working.truth() } else { working })
            }
            (Self::Conditional, [condition, one, other]) if one == other => {
                (condition.is_scalar_integer() || *condition == one.truth()).then(|| one.promoted())
            }
            (Self::Cast(to), [only]) if !only.is_vector() => Some(to.times(1)),
            (Self::Convert(Conversion { to, saturates, .. }), [only]) => {
                (!saturates || !to.is_real()).then(|| only.of(*to))
            }
            (Self::Reinterpret(to), [only]) => {
                (to.bytes() == only.scalar.bytes()).then(|| only.of(*to))
            }
            (Self::Compose(vector), parts) if vector.is_vector() => {
                let width: usize = parts.iter().map(|part| part.width).sum();
                let are_alike = parts.iter().all(|part| part.scalar == vector.scalar);
                (are_alike && [1, vector.width].contains(&width)).then_some(*vector)
            }
            (Self::Swizzle(lanes), [only]) if only.is_vector() => {
                let is_within = lanes.iter().all(|lane| *lane < only.width);
                let has_type = Number::WIDTHS.contains(&lanes.len());
                (is_within && has_type).then(|| only.scalar.times(lanes.len()))
            }
            (Self::Builtin(builtin), [first, ..]) => {
                let (parameters, result) = builtin.signature(*first)?;
                (parameters == operands).then_some(result)
            }
            _ => None,
        }
    }

    /// Whether it is a swizzle that can be assigned to.
    pub fn selects_distinct_lanes(&self) -> bool {
        matches!(self, Self::Swizzle(lanes) if lanes.iter().all_unique())
    }
}
