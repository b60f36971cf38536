//! Values, and the expression language of specs and of `#if`: sizes, constraints and conditions.

mod bounds;
mod element;
mod eval;
mod expression;
mod in_c;
mod parse;
mod tree;
mod value;

pub use self::bounds::Bounds;
pub use self::element::Element;
pub use self::expression::Expr;
pub use self::in_c::Operand;
pub use self::tree::{Dialect, ExprError, MAX_DEPTH, MAX_LENGTH};
pub use self::value::*;
