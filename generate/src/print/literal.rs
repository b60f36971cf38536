//! Values as OpenCL C.

use itertools::Itertools;

use crate::number::{Scalar, Value};
use crate::shape::Shape;
use crate::types::Type;

/// With the value's own type.
pub fn literal(value: &Value) -> String {
    let ty = value.ty;
    let mut lanes = value.lanes().iter().map(|bits| component(ty.scalar, *bits));
    match ty.width {
        1 if ty.scalar.bytes() < 4 => format!("({ty}){}", lanes.join("")),
        1 => lanes.join(""),
        _ if value.lanes().iter().all_equal() => format!("({ty})({})", lanes.take(1).join("")),
        _ => format!("({ty})({})", lanes.join(", ")),
    }
}

pub fn initialiser(ty: &Type, bytes: &[u8], shape: &Shape) -> String {
    let part = |(ty, offset): (&Type, usize)| initialiser(ty, &bytes[offset..], shape);
    match ty.number() {
        Some(number) => literal(&Value::from_bytes(number, bytes)),
        None => format!("{{{}}}", ty.parts(shape).into_iter().map(part).join(", ")),
    }
}

fn component(scalar: Scalar, bits: u64) -> String {
    let suffix = match scalar {
        Scalar::Float | Scalar::Double => return real(scalar, scalar.read_real(bits)),
        Scalar::Uint => "u",
        Scalar::Long => "L",
        Scalar::Ulong => "UL",
        _ => "",
    };
    match scalar.read_integer(bits) {
        // Its magnitude does not fit the type.
        least if least < -0x8000 && least == scalar.least() => {
            format!("({}{suffix} - 1)", least + 1)
        }
        large if large > 0xffff => format!("{large:#x}{suffix}"),
        number => format!("{number}{suffix}"),
    }
}

/// A compiler may round a decimal either way, so only short and exact ones are written as decimals.
fn real(scalar: Scalar, real: f64) -> String {
    let (cast, suffix) = if scalar == Scalar::Float { ("", "f") } else { ("(double)", "") };
    let sign = if real.is_sign_negative() { "-" } else { "" };
    if real.is_nan() {
        format!("{cast}NAN")
    } else if real.is_infinite() {
        format!("{sign}{cast}INFINITY")
    } else if real.abs() < 4096.0 && (real * 16.0).fract() == 0.0 {
        format!("{real:?}{suffix}")
    } else {
        let fraction = format!("{:013x}", real.to_bits() << 12 >> 12);
        let exponent = (real.to_bits() << 1 >> 53) as i32 - 1023;
        format!("{sign}0x1.{:0<1}p{exponent}{suffix}", fraction.trim_end_matches('0'))
    }
}
