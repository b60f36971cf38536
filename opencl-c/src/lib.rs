//! What can be learnt from OpenCL C and SPIR-V by reading them, without a compiler, and rewrites
//! of a kernel that keep its answers.

pub mod declarations;
mod expansion;
pub mod macros;
pub mod packing;
pub mod preprocess;
mod reach;
pub mod rewrite;
pub mod spirv;
mod syntax;
mod text;
pub mod tokens;
pub mod usage;

pub use self::reach::{code_of, compiles_alike, reached_from};
pub use self::text::{Signature, Signatures, signature, without_comments};
