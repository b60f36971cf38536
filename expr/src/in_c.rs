//! An expression as C, on doubles. NaN stands for an error, and `farm_apply` of the exported header
//! does the arithmetic.

use super::tree::{Node, Op};
use super::{Expr, eval};
use crate::value::Value;

#[derive(Clone)]
pub enum Operand {
    Known(Value),
    Code { text: String, is_integer: bool },
}

impl Operand {
    fn failed() -> Self {
        Self::Code { text: "NAN".into(), is_integer: false }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Known(Value::Int(_)) | Self::Code { is_integer: true, .. })
    }

    pub fn text(&self) -> String {
        match self {
            Self::Known(value) => format!("{:?}", value.as_f64().unwrap_or(value.is_true().into())),
            Self::Code { text, .. } => text.clone(),
        }
    }
}

impl Expr {
    /// `operands` line up with the names that it was parsed against.
    pub fn in_c(&self, operands: &[Operand]) -> Operand {
        translate(&self.root, operands)
    }
}

fn translate(node: &Node, operands: &[Operand]) -> Operand {
    let of = |node| translate(node, operands);
    match node {
        Node::Const(value) => Operand::Known(value.clone()),
        Node::Slot(slot) => operands[*slot].clone(),
        Node::Binary(op, pair) => binary(*op, of(&pair[0]), of(&pair[1])),
        Node::Choose(parts) => choose(of(&parts[0]), of(&parts[1]), of(&parts[2])),
        Node::OneOf(parts) => {
            let matches = parts[1..].iter().map(|option| binary(Op::Eq, of(&parts[0]), of(option)));
            matches.fold(Operand::Known(false.into()), |any, one| binary(Op::Max, any, one))
        }
    }
}

fn choose(condition: Operand, then: Operand, otherwise: Operand) -> Operand {
    match condition {
        Operand::Known(value) if value.is_true() => then,
        Operand::Known(_) => otherwise,
        Operand::Code { text, .. } => Operand::Code {
            text: format!("farm_choose({text}, {}, {})", then.text(), otherwise.text()),
            is_integer: then.is_integer() && otherwise.is_integer(),
        },
    }
}

fn binary(op: Op, left: Operand, right: Operand) -> Operand {
    use Op::*;
    let is_word = |operand: &Operand| matches!(operand, Operand::Known(Value::Text(_)));
    match (&left, &right) {
        (Operand::Known(a), Operand::Known(b)) => {
            return eval::apply(op, a.clone(), b.clone()).map_or(Operand::failed(), Operand::Known);
        }
        _ if !is_word(&left) && !is_word(&right) => {}
        _ if matches!(op, Eq | Ne) => return Operand::Known((op == Ne).into()),
        _ => return Operand::failed(),
    }
    let are_integers = left.is_integer() && right.is_integer();
    let op = if op == TruncDiv && !are_integers { TrueDiv } else { op };
    let name = format!("{op:?}").to_uppercase();
    Operand::Code {
        text: format!("farm_apply(FARM_{name}, {}, {})", left.text(), right.text()),
        is_integer: are_integers && op != TrueDiv || matches!(op, Eq | Ne | Lt | Le | Gt | Ge),
    }
}
