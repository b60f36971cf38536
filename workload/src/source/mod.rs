//! What can be learnt from OpenCL C by reading it, without a compiler.

pub(crate) mod declarations;
pub(crate) mod macros;
pub(crate) mod preprocess;
mod reach;
mod text;
pub(crate) mod usage;

pub(crate) use self::reach::compiles_alike;
pub(crate) use self::text::Signatures;
pub use self::text::{Signature, signature, without_comments};
