//! An expression as it is parsed, and what can go wrong with one.

use crate::value::{IntegerTooLarge, Value};

/// Longest expression accepted, in bytes.
pub const MAX_LENGTH: usize = 4096;
/// Deepest expression tree accepted. Evaluation recurses, so this bounds its stack.
pub const MAX_DEPTH: usize = 64;

/// What `/` means between integers. Everything else is accepted in both spellings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// `7 / 2` is 3, as in the kernel.
    #[default]
    C,
    /// `7 / 2` is 3.5, as in T1 problem files.
    Python,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExprError {
    #[error("{0}")]
    Syntax(String),
    #[error("undefined name `{name}` (known names: {known})")]
    Undefined { name: String, known: String },
    #[error("the expression is past the limit of {MAX_LENGTH} bytes and {MAX_DEPTH} levels")]
    TooLarge,
    #[error("division by zero")]
    DivisionByZero,
    #[error("the result does not fit in 64 bits")]
    Overflow,
    #[error(transparent)]
    Literal(#[from] IntegerTooLarge),
    #[error("{0} is past the limit of 2^63 - 1 for arithmetic")]
    Wide(u64),
    #[error("`{0}` is not a number")]
    NotANumber(Value),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Add,
    Sub,
    Mul,
    TruncDiv,
    TrueDiv,
    FloorDiv,
    CeilDiv,
    TruncRem,
    FloorRem,
    Pow,
    Shl,
    Shr,
    BitAnd,
    BitOr,
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Const(Value),
    Slot(usize),
    Binary(Op, Box<[Node; 2]>),
    /// Condition, then, else. Also stands for `&&`, `||` and `!`, which it short-circuits.
    Choose(Box<[Node; 3]>),
    /// A value followed by the options it is compared with.
    OneOf(Vec<Node>),
}

impl Node {
    pub(crate) fn children(&self) -> &[Node] {
        match self {
            Self::Const(_) | Self::Slot(_) => &[],
            Self::Binary(_, pair) => &pair[..],
            Self::Choose(parts) => &parts[..],
            Self::OneOf(parts) => parts,
        }
    }

    /// The number of nodes in the tree, and its height.
    pub(crate) fn measure(&self) -> (usize, usize) {
        let children = self.children().iter().map(Self::measure);
        children.fold((1, 1), |(size, height), child| (size + child.0, height.max(child.1 + 1)))
    }

    pub(crate) fn collect_slots(&self, slots: &mut Vec<usize>) {
        if let Self::Slot(slot) = self {
            slots.push(*slot);
        }
        self.children().iter().for_each(|child| child.collect_slots(slots));
    }
}
