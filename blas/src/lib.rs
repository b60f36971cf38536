//! The built-in GEMM and the installed libraries that farm tunes, as specs and as data.

pub mod gemm;
pub mod library;
mod whole_library;
mod workload;

use farm_model::Task;

pub use self::whole_library::{kernels_of, library_of};
pub use self::workload::Workload;

/// Returns `None` for a task that tunes nothing.
pub fn workload_of(task: &Task) -> Option<&dyn Workload> {
    match task {
        Task::Xgemm(gemm) => Some(gemm),
        Task::GemmLibrary(library) => Some(library),
        Task::Library(library) => Some(library),
        Task::Tune(spec) => Some(spec),
        Task::Capture(task) => Some(task),
        Task::Conformance(_) | Task::Fuzz(_) => None,
    }
}
