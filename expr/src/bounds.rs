//! The least and the greatest value that an expression can take while some names are still open.

use super::eval::apply;
use super::tree::{Node, Op};
use crate::value::Value;

/// Both ends are of one type, and are numbers unless they are equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    low: Value,
    high: Value,
}

impl Bounds {
    pub fn exactly(value: Value) -> Self {
        Self { low: value.clone(), high: value }
    }

    /// Returns `None` for several texts, and for integers mixed with floats, which divide differently.
    pub fn around<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Self> {
        let mut values = values.into_iter();
        values.next().cloned().map(Self::exactly).and_then(|first| values.try_fold(first, widen))
    }

    fn integers(low: i64, high: i64) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    fn is_exact(&self) -> bool {
        self.low == self.high
    }

    /// Whether every value within is true, or every one false.
    pub fn truth(&self) -> Option<bool> {
        if self.is_exact() {
            return Some(self.low.is_true());
        }
        (self.low.as_f64()? > 0.0 || self.high.as_f64()? < 0.0).then_some(true)
    }
}

fn widen(Bounds { low, high }: Bounds, value: &Value) -> Option<Bounds> {
    let (low, high) = match (low, high, value) {
        (Value::Int(low), Value::Int(high), &Value::Int(n)) => {
            (Value::Int(low.min(n)), Value::Int(high.max(n)))
        }
        (Value::Float(low), Value::Float(high), &Value::Float(x)) if !x.is_nan() => {
            (Value::Float(low.min(x)), Value::Float(high.max(x)))
        }
        (low, high, _) if low == *value => (low, high),
        _ => return None,
    };
    Some(Bounds { low, high })
}

/// Returns `None` where nothing is known, which includes every case in which evaluating might fail.
pub(super) fn bounds(node: &Node, of_name: &impl Fn(usize) -> Option<Bounds>) -> Option<Bounds> {
    match node {
        Node::Const(value) => Some(Bounds::exactly(value.clone())),
        Node::Slot(slot) => of_name(*slot),
        Node::Binary(op, pair) => {
            combine(*op, &bounds(&pair[0], of_name)?, &bounds(&pair[1], of_name)?)
        }
        Node::Choose(parts) => match bounds(&parts[0], of_name)?.truth() {
            Some(truth) => bounds(&parts[if truth { 1 } else { 2 }], of_name),
            None => {
                let (one, other) = (bounds(&parts[1], of_name)?, bounds(&parts[2], of_name)?);
                Bounds::around([&one.low, &one.high, &other.low, &other.high])
            }
        },
        Node::OneOf(parts) => {
            let value = bounds(&parts[0], of_name)?;
            parts[1..].iter().try_fold(Bounds::integers(0, 0), |found, option| {
                combine(Op::Max, &found, &combine(Op::Eq, &value, &bounds(option, of_name)?)?)
            })
        }
    }
}

fn combine(op: Op, left: &Bounds, right: &Bounds) -> Option<Bounds> {
    let at = |op, a: &Value, b: &Value| apply(op, a.clone(), b.clone()).ok();
    if left.is_exact() && right.is_exact() {
        return at(op, &left.low, &right.low).map(Bounds::exactly);
    }
    // An operator that only rises or only falls with each operand has its extremes at the corners.
    let corners = || {
        let [low, high] = [&left.low, &left.high];
        let pairs =
            [(low, &right.low), (low, &right.high), (high, &right.low), (high, &right.high)];
        let [a, b, c, d] = pairs.map(|(a, b)| at(op, a, b));
        Bounds::around(&[a?, b?, c?, d?])
    };
    let (least_left, least_right) = (left.low.as_f64()?, right.low.as_f64()?);
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max | Op::Shl | Op::Shr => corners(),
        Op::Lt | Op::Le | Op::Gt | Op::Ge => corners(),
        Op::TruncDiv | Op::TrueDiv | Op::FloorDiv | Op::CeilDiv => {
            corners().filter(|_| right.truth() == Some(true))
        }
        Op::Pow => {
            corners().filter(|power| least_left >= 1.0 && matches!(power.low, Value::Int(_)))
        }
        Op::Eq | Op::Ne => {
            let are_apart = at(Op::Lt, &left.high, &right.low)?.is_true()
                || at(Op::Lt, &right.high, &left.low)?.is_true();
            Some(match are_apart {
                true => Bounds::exactly((op == Op::Ne).into()),
                false => Bounds::integers(0, 1),
            })
        }
        Op::TruncRem | Op::FloorRem => match (&left.high, &right.high) {
            _ if least_left < 0.0 || least_right < 1.0 => None,
            (Value::Int(most), Value::Int(_)) if (*most as f64) < least_right => Some(left.clone()),
            (Value::Int(most), Value::Int(divisor)) => {
                Some(Bounds::integers(0, (divisor - 1).min(*most)))
            }
            _ => None,
        },
        Op::BitAnd | Op::BitOr => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Dialect, Expr};

    fn expression() -> impl Strategy<Value = String> {
        let leaf = "A|B|[0-3]|0\\.5|40";
        leaf.prop_recursive(4, 16, 3, |inner| {
            let operator = "[-+*/%<>&|]|//|<<|>>|\\*\\*|[<>=!]=|&&|\\|\\|";
            prop_oneof![
                8 => (inner.clone(), operator, inner.clone())
                    .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
                1 => [inner.clone(), inner.clone(), inner.clone()]
                    .prop_map(|[a, b, c]| format!("({a} ? {b} : {c})")),
                1 => [inner.clone(), inner.clone(), inner]
                    .prop_map(|[a, b, c]| format!("(ceil_div({a}, {b}) in [min({b}, {c}), 1])")),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::expression::tests::seeded_cases(3000))]

        #[test]
        fn every_value_lies_within_the_bounds(
            text in expression(),
            lists in prop::array::uniform2(prop::collection::vec(-3..6i64, 1..4)),
            dialect in prop::sample::select(vec![Dialect::C, Dialect::Python]),
        ) {
            let expr = Expr::parse(&text, &["A".into(), "B".into()], dialect).unwrap();
            let lists = lists.map(|list| list.into_iter().map(Value::Int).collect::<Vec<_>>());
            let Some(found) = expr.bounds(&|slot| Bounds::around(&lists[slot])) else { return Ok(()) };
            for (a, b) in lists[0].iter().flat_map(|a| lists[1].iter().map(move |b| (a, b))) {
                let value = expr.eval(&[a.clone(), b.clone()]);
                prop_assert_eq!(widen(found.clone(), &value.unwrap()), Some(found.clone()));
            }
        }
    }
}
