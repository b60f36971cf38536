//! A job's options, and the files that a job or a sweep names. What is wrong on any device is refused
//! here, before a farm is started or disturbed.
//!
//! An option is one field of a struct here. Its flag is the command's flag and, with `_` for `-`, a
//! sweep file's key. The field's name is Python's keyword.

mod capture;
mod conformance;
mod driver;
mod fuzz;
mod gemm;
mod job;
mod kinds;
mod library;
mod search;
mod sweep;
mod sweep_job;
mod tuning;

pub use self::capture::CaptureOptions;
pub use self::conformance::{ConformanceOptions, baseline_file, baseline_folder, conformance};
pub use self::driver::PlainFile;
pub use self::fuzz::FuzzOptions;
pub use self::job::{JobOptions, PreparedJob};
pub use self::kinds::Submission;
pub use self::search::Search;
pub use self::sweep::{PreparedSweep, read_build, sweep};
pub use self::tuning::{tuning, tuning_of_text};
