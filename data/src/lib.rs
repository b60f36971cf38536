//! Buffer contents: generated inputs, and comparison with the right answer.

pub mod blas;
mod buffer;
mod compare;
mod evidence;
mod fill;
pub mod gemm;
mod guard;
pub mod image;
pub mod layout;
pub mod npy;
pub mod parallel;
mod record;
mod tolerance;

pub use farm_expr::Element;

pub use self::buffer::{Buffer, Role, View};
pub use self::compare::{compare, is_blank, second_poison};
pub use self::evidence::{Answer, remark_on_answers};
pub use self::fill::{Fill, INDEX, IndexFormula, random};
pub use self::guard::{Guard, SCRUB_SOURCE};
pub use self::image::{Image, Sampler};
pub use self::record::{Field, Record};
pub use self::tolerance::{Tolerance, size_at, sorted};
