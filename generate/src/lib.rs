//! Random OpenCL C kernels with their right answers, and the shrinking of those that a driver gets wrong.
//!
//! A kernel is a typed tree. It becomes a [`Case`] only if `check` accepts its text and `interpret`
//! runs it without meeting anything that OpenCL leaves open. Drawing and shrinking both end at that gate.

mod arithmetic;
mod batch;
mod case;
mod check;
mod draw;
mod interpret;
mod mix;
mod number;
mod operation;
mod print;
mod repair;
mod shape;
mod shrink;
mod traits;
mod tree;
mod types;

pub use self::batch::{CASES_IN_BATCH, Campaign};
pub use self::case::{Argument, ArgumentKind, Case, program};
pub use self::mix::{Feature, Support};
pub use self::number::Scalar;
pub use self::shape::Shape;
pub use self::shrink::Shrinker;
pub use self::traits::Traits;
