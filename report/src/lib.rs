//! What results show. The terminal, Markdown and the dashboard lay out these models, and decide
//! nothing themselves. Nothing here does I/O.

pub mod baseline;
pub mod best;
mod capture;
pub mod diff;
mod error;
pub mod export;
mod file;
pub mod findings;
mod gemm_library;
pub mod history;
pub mod job;
pub mod library;
mod lineage;
mod markdown;
pub mod matrix;
pub mod night;
pub mod overview;
pub mod reduce;
pub mod repro;
pub mod result;
pub mod search;
pub mod speed;
mod stored;
#[cfg(test)]
mod tests;
pub mod winner;

pub use self::error::{CannotReduce, Error};
pub use self::file::File;
pub use self::stored::StoredJob;
