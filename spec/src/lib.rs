//! What users write (specs, suites, T1 problems and baselines), and the launches and data that it
//! means. Nothing here does I/O.

mod allowance;
pub mod baseline;
pub mod declared_layout;
pub mod draft;
#[doc(hidden)]
pub mod fixtures;
pub mod launch;
pub mod metering;
pub mod requirement;
mod spec;
pub mod suite;
pub mod t1;
pub mod tuned;
pub mod winners;
pub mod work;

pub use self::spec::*;
