//! The result of each operation. It is `None` wherever OpenCL does not fix the result exactly.

mod convert;
mod integer;
mod real;

pub use self::convert::{from_half, to_half};
pub use self::integer::atomic;
use crate::number::{Number, Value};
use crate::operation::{Binary, Builtin, Conversion, Operation, Unary};

pub fn apply(operation: &Operation, operands: &[Value]) -> Option<Value> {
    let mut types = [Number::INT; 16];
    types.iter_mut().zip(operands).for_each(|(ty, operand)| *ty = operand.ty);
    let ty = operation.result(&types[..operands.len()])?;
    let first = &operands[0];
    let from = first.ty.scalar;
    let result = Value::try_from_lanes(ty, |lane| match operation {
        Operation::Unary(Unary::Negate) if from.is_real() => Some(from.round(-first.real(lane))),
        Operation::Unary(Unary::Negate) => integer::exactly(ty.scalar, -first.integer(lane)),
        Operation::Unary(Unary::Complement) => Some(ty.scalar.wrap(!first.integer(lane))),
        Operation::Unary(Unary::Not) => Some(truth(ty, first.bits(lane) == 0)),
        Operation::Binary(operator) => binary(*operator, ty, operands, lane),
        Operation::Conditional => {
            let chosen = &operands[if is_selected(first, lane) { 1 } else { 2 }];
            convert::convert(chosen, lane, plainly(ty))
        }
        Operation::Cast(_) => convert::convert(first, lane, plainly(ty)),
        Operation::Convert(conversion) => convert::convert(first, lane, *conversion),
        Operation::Reinterpret(_) => Some(first.bits(lane)),
        Operation::Compose(_) => operands.iter().flat_map(Value::lanes).cycle().nth(lane).copied(),
        Operation::Swizzle(lanes) => Some(first.bits(lanes[lane])),
        Operation::Builtin(builtin) => call(*builtin, ty, operands, lane),
    })?;
    // A NaN's bits are up to the device.
    let shows_bits = matches!(operation, Operation::Reinterpret(_));
    let is_open =
        shows_bits && (first.has_nan() || result.has_nan()) || real::may_be_flushed(&result);
    (!is_open).then_some(result)
}

/// What assigning `value` to something of the type gives.
pub fn assigned(value: Value, ty: Number) -> Value {
    if value.ty == ty { value } else { Value::splat(ty, value.integer(0)) }
}

fn plainly(ty: Number) -> Conversion {
    Conversion { to: ty.scalar, saturates: false, rounding: None }
}

/// True is 1 in a scalar, and has all bits set in a vector.
fn truth(ty: Number, is_true: bool) -> u64 {
    ty.scalar.wrap(i128::from(is_true) * if ty.is_vector() { -1 } else { 1 })
}

fn is_selected(condition: &Value, lane: usize) -> bool {
    match condition.ty.is_vector() {
        true => condition.ty.scalar.top_bit(condition.bits(lane)),
        false => condition.is_true(),
    }
}

fn binary(operator: Binary, ty: Number, operands: &[Value], lane: usize) -> Option<u64> {
    let [left, right] = operands else { return None };
    let working = operator.working_type(left.ty, right.ty)?.scalar;
    let converted = |value: &Value| working.read_integer(working.wrap(value.integer(lane)));
    let order = match working.is_real() {
        true => left.real(lane).partial_cmp(&right.real(lane)),
        false => Some(converted(left).cmp(&converted(right))),
    };
    let is_true = match operator {
        Binary::Less => order.is_some_and(|order| order.is_lt()),
        Binary::LessOrEqual => order.is_some_and(|order| order.is_le()),
        Binary::Greater => order.is_some_and(|order| order.is_gt()),
        Binary::GreaterOrEqual => order.is_some_and(|order| order.is_ge()),
        Binary::Equal => order.is_some_and(|order| order.is_eq()),
        Binary::NotEqual => order.is_none_or(|order| order.is_ne()),
        Binary::Both => left.bits(lane) != 0 && right.bits(lane) != 0,
        Binary::Either => left.bits(lane) != 0 || right.bits(lane) != 0,
        _ if working.is_real() => {
            return real::binary(operator, working, left.real(lane), right.real(lane));
        }
        _ => return integer::binary(operator, working, converted(left), converted(right)),
    };
    Some(truth(ty, is_true))
}

fn call(builtin: Builtin, ty: Number, operands: &[Value], lane: usize) -> Option<u64> {
    let first = &operands[0];
    let last = operands.last()?;
    let scalar = first.ty.scalar;
    let mut top_bits = first.lanes().iter().map(|bits| scalar.top_bit(*bits));
    match builtin {
        Builtin::Any => Some(top_bits.any(|bit| bit).into()),
        Builtin::All => Some(top_bits.all(|bit| bit).into()),
        Builtin::Select => Some(operands[usize::from(is_selected(last, lane))].bits(lane)),
        Builtin::Shuffle | Builtin::Shuffle2 => {
            let chosen = last.bits(lane) as usize % (ty.width * (operands.len() - 1));
            Some(operands[chosen / ty.width].bits(chosen % ty.width))
        }
        _ if !scalar.is_real() => {
            let numbers = [0, 1, 2].map(|at| operands.get(at).map_or(0, |own| own.integer(lane)));
            integer::call(builtin, scalar, numbers)
        }
        Builtin::Ldexp => real::ldexp(scalar, first.real(lane), last.integer(lane)),
        _ => {
            let reals = [0, 1, 2].map(|at| operands.get(at).map_or(0.0, |own| own.real(lane)));
            match ty.scalar.is_real() {
                true => real::call(builtin, scalar, reals),
                false => Some(truth(ty, real::test(builtin, reals[0], reals[1])?)),
            }
        }
    }
}
