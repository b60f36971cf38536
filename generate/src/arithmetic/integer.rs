//! Operators and built-in functions on one component of integers.

use crate::number::Scalar;
use crate::operation::{Atomic, Binary, Builtin};

/// Unsigned results wrap around, and signed ones must fit.
pub fn exactly(scalar: Scalar, number: i128) -> Option<u64> {
    (!scalar.is_signed() || scalar.holds(number)).then(|| scalar.wrap(number))
}

pub fn binary(operator: Binary, scalar: Scalar, left: i128, right: i128) -> Option<u64> {
    // Unlike C, OpenCL takes only the lowest bits of a shift's count.
    let count = right as u32 % scalar.bits();
    let result = match operator {
        Binary::Add => left + right,
        Binary::Subtract => left - right,
        Binary::Multiply => left.wrapping_mul(right),
        Binary::Divide => left.checked_div(right)?,
        Binary::Remainder => scalar.holds(left.checked_div(right)?).then(|| left % right)?,
        Binary::And => left & right,
        Binary::Or => left | right,
        Binary::Xor => left ^ right,
        Binary::ShiftLeft => (left >= 0).then(|| left << count)?,
        Binary::ShiftRight => left >> count,
        _ => return None,
    };
    exactly(scalar, result)
}

/// `scalar` is the first operand's type.
pub fn call(builtin: Builtin, scalar: Scalar, [x, y, z]: [i128; 3]) -> Option<u64> {
    let bits = scalar.bits();
    // The product of two `ulong` fits only without a sign.
    let high_half = || match scalar.is_signed() {
        true => (x * y) >> bits,
        false => ((x as u128 * y as u128) >> bits) as i128,
    };
    let product_of_24_bits = || {
        let fits = |number: i128| scalar.holds(number << 8);
        (fits(x) && fits(y) && scalar.holds(x * y)).then(|| x * y)
    };
    let result = match builtin {
        Builtin::Abs => x.abs(),
        Builtin::AbsDiff => (x - y).abs(),
        Builtin::AddSat => return Some(scalar.saturate(x + y)),
        Builtin::SubSat => return Some(scalar.saturate(x - y)),
        Builtin::MadSat => return Some(scalar.saturate(x.saturating_mul(y).saturating_add(z))),
        Builtin::Hadd => (x + y) >> 1,
        Builtin::Rhadd => (x + y + 1) >> 1,
        Builtin::Clamp => (y <= z).then(|| x.clamp(y, z))?,
        Builtin::Clz => (scalar.wrap(x).leading_zeros() - (64 - bits)).into(),
        Builtin::Popcount => scalar.wrap(x).count_ones().into(),
        Builtin::MulHi => high_half(),
        Builtin::MadHi => return exactly(scalar, high_half() + z),
        Builtin::Max => x.max(y),
        Builtin::Min => x.min(y),
        Builtin::Rotate => {
            let moved = u128::from(scalar.wrap(x)) << (y as u32 % bits);
            (moved | moved >> bits) as i128
        }
        Builtin::Upsample => return Some(scalar.wrap(x) << bits | y as u64),
        Builtin::Mul24 => product_of_24_bits()?,
        Builtin::Mad24 => return exactly(scalar, product_of_24_bits()? + z),
        Builtin::Bitselect => x & !z | y & z,
        _ => return None,
    };
    Some(scalar.wrap(result))
}

/// What the operation leaves in memory that held `old`, before it is cut to size.
pub fn atomic(operation: Atomic, old: i128, [first, second]: [i128; 2]) -> i128 {
    match operation {
        Atomic::Add => old + first,
        Atomic::Sub => old - first,
        Atomic::Inc => old + 1,
        Atomic::Dec => old - 1,
        Atomic::Min => old.min(first),
        Atomic::Max => old.max(first),
        Atomic::And => old & first,
        Atomic::Or => old | first,
        Atomic::Xor => old ^ first,
        Atomic::Xchg => first,
        Atomic::Cmpxchg if old == first => second,
        Atomic::Cmpxchg => old,
    }
}
