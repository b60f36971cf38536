//! Operators and built-in functions on one component of reals.
//!
//! Floats are computed as doubles and then rounded. For these operations that rounds no differently.

use crate::number::{Scalar, Value};
use crate::operation::{Binary, Builtin};

/// A device may flush denormals to zero, also before rounding, and give that zero either sign.
pub fn may_be_flushed(value: &Value) -> bool {
    let least = match value.ty.scalar {
        Scalar::Float => f32::MIN_POSITIVE.into(),
        Scalar::Double => f64::MIN_POSITIVE,
        _ => return false,
    };
    (0..value.ty.width).any(|lane| value.real(lane) != 0.0 && value.real(lane).abs() <= least)
}

/// Rounds a result, unless it has underflowed. `may_be_zero` says whether the exact result can be zero.
pub fn rounded(scalar: Scalar, result: f64, may_be_zero: bool) -> Option<u64> {
    let bits = scalar.round(result);
    (may_be_zero || scalar.read_real(bits) != 0.0).then_some(bits)
}

pub fn binary(operator: Binary, scalar: Scalar, left: f64, right: f64) -> Option<u64> {
    match operator {
        Binary::Add => rounded(scalar, left + right, true),
        Binary::Subtract => rounded(scalar, left - right, true),
        Binary::Multiply => rounded(scalar, left * right, left == 0.0 || right == 0.0),
        Binary::Divide if right != 0.0 => rounded(scalar, left / right, left == 0.0),
        _ => None,
    }
}

pub fn ldexp(scalar: Scalar, x: f64, exponent: i128) -> Option<u64> {
    let power =
        (exponent.abs() < 1000).then(|| f64::from_bits(((1023 + exponent) as u64) << 52))?;
    rounded(scalar, x * power, x == 0.0)
}

pub fn call(builtin: Builtin, scalar: Scalar, [x, y, z]: [f64; 3]) -> Option<u64> {
    let has_nan = x.is_nan() || y.is_nan();
    let result = match builtin {
        Builtin::Fabs => x.abs(),
        Builtin::Floor => x.floor(),
        Builtin::Ceil => x.ceil(),
        Builtin::Trunc => x.trunc(),
        Builtin::Rint => x.round_ties_even(),
        Builtin::Round => x.round(),
        Builtin::Sqrt => x.sqrt(),
        Builtin::Sign if has_nan => 0.0,
        Builtin::Sign if x == 0.0 => x,
        Builtin::Sign => x.signum(),
        // Of two zeros with different signs, either may be the result.
        Builtin::Fmin | Builtin::Fmax if x == y && x.to_bits() != y.to_bits() => return None,
        Builtin::Fmin => x.min(y),
        Builtin::Fmax => x.max(y),
        Builtin::Copysign if !y.is_nan() => x.copysign(y),
        Builtin::Fdim if has_nan => f64::NAN,
        Builtin::Fdim if x > y => x - y,
        Builtin::Fdim => 0.0,
        Builtin::Fmod => x % y,
        Builtin::Nextafter if has_nan => f64::NAN,
        Builtin::Nextafter if x == y => y,
        Builtin::Nextafter => neighbour(scalar, x, y > x),
        Builtin::Step if !has_nan => f64::from(u8::from(y >= x)),
        Builtin::Fma => {
            let fused = match scalar {
                Scalar::Float => (x as f32).mul_add(y as f32, z as f32).into(),
                _ => x.mul_add(y, z),
            };
            return rounded(scalar, fused, x == 0.0 || y == 0.0 || z.abs() > 1e-20);
        }
        _ => return None,
    };
    Some(scalar.round(result))
}

pub fn neighbour(scalar: Scalar, x: f64, is_above: bool) -> f64 {
    match (scalar, is_above) {
        (Scalar::Float, true) => (x as f32).next_up().into(),
        (Scalar::Float, false) => (x as f32).next_down().into(),
        (_, true) => x.next_up(),
        (_, false) => x.next_down(),
    }
}

pub fn test(builtin: Builtin, x: f64, y: f64) -> Option<bool> {
    Some(match builtin {
        Builtin::Isnan => x.is_nan(),
        Builtin::Isinf => x.is_infinite(),
        Builtin::Isfinite => x.is_finite(),
        Builtin::Isnormal => x.is_normal(),
        Builtin::Signbit if !x.is_nan() => x.is_sign_negative(),
        Builtin::Isless => x < y,
        Builtin::Isgreaterequal => x >= y,
        Builtin::Isnotequal => x != y,
        Builtin::Islessgreater => x.partial_cmp(&y).is_some_and(|order| order.is_ne()),
        Builtin::Isunordered => x.is_nan() || y.is_nan(),
        _ => return None,
    })
}
