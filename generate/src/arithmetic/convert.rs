//! Conversions between types, in each rounding mode.

use std::cmp::Ordering;

use half::f16;

use super::real::{neighbour, rounded};
use crate::number::{Scalar, Value};
use crate::operation::{Conversion, Rounding};

pub fn convert(value: &Value, lane: usize, conversion: Conversion) -> Option<u64> {
    let Conversion { to, saturates, rounding } = conversion;
    let directed = |nearest: f64, error: Option<Ordering>| {
        correction(rounding, nearest, error).map_or(nearest, |is_up| neighbour(to, nearest, is_up))
    };
    match (value.ty.scalar.is_real(), to.is_real()) {
        (false, false) if saturates => Some(to.saturate(value.integer(lane))),
        (false, false) => Some(to.wrap(value.integer(lane))),
        (false, true) => {
            let exact = value.integer(lane);
            let nearest = if to == Scalar::Float { (exact as f32).into() } else { exact as f64 };
            Some(to.round(directed(nearest, Some((nearest as i128).cmp(&exact)))))
        }
        (true, true) => {
            let exact = value.real(lane);
            let nearest = to.read_real(rounded(to, exact, exact == 0.0)?);
            Some(to.round(directed(nearest, nearest.partial_cmp(&exact))))
        }
        (true, false) => {
            let real = Some(value.real(lane)).filter(|real| !real.is_nan())?;
            let whole = match rounding.unwrap_or(Rounding::TowardZero) {
                Rounding::NearestEven => real.round_ties_even(),
                Rounding::TowardZero => real.trunc(),
                Rounding::Up => real.ceil(),
                Rounding::Down => real.floor(),
            } as i128;
            // It is the operand that must be in range, however it is rounded.
            let is_in_range = to.holds(real.floor() as i128) && to.holds(real.ceil() as i128);
            (saturates || is_in_range).then(|| to.saturate(whole))
        }
    }
}

/// Whether the mode takes the real above the nearest one, or the one below. `None` if it takes the
/// nearest. `error` compares the nearest with the exact number.
fn correction(rounding: Option<Rounding>, nearest: f64, error: Option<Ordering>) -> Option<bool> {
    let is_up = match rounding? {
        Rounding::NearestEven => return None,
        Rounding::TowardZero => nearest < 0.0,
        Rounding::Up => true,
        Rounding::Down => false,
    };
    (error? == if is_up { Ordering::Less } else { Ordering::Greater }).then_some(is_up)
}

pub fn from_half(bits: u16) -> Option<Value> {
    let half = f16::from_bits(bits);
    let is_fixed = half.is_normal() || half.is_infinite() || half == f16::ZERO;
    is_fixed.then(|| Value::from_lanes(Scalar::Float.times(1), |_| half.to_f32().to_bits().into()))
}

pub fn to_half(value: &Value, rounding: Option<Rounding>) -> Option<Value> {
    let exact = value.real(0);
    (exact == 0.0 || exact.abs() >= f16::MIN_POSITIVE.to_f64()).then_some(())?;
    let nearest = f16::from_f32(exact as f32);
    let step = match correction(rounding, nearest.to_f64(), nearest.to_f64().partial_cmp(&exact)) {
        None => 0,
        Some(is_up) if is_up == (exact > 0.0) => 1,
        Some(_) => -1,
    };
    Some(Value::splat(Scalar::Ushort.times(1), i128::from(nearest.to_bits()) + step))
}
