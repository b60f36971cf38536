//! Jobs that tune an installed library.

use farm_model::{LibraryTuning, Precision, SearchOptions, Task};

use super::job::{JobOptions, PreparedJob};
use crate::error::Error;
use crate::values::precision;

#[derive(clap::Args)]
pub struct LibraryOptions {
    /// xaxpy, xdot, xgemv, xgemv_fast, xgemv_fast_rot, xger, copy, pad, transpose, padtranspose, xgemm,
    /// xgemm_direct, invert, xconvgemm, gemm_routine or trsv_routine. Repeat it for several [default: all]
    #[arg(long, value_delimiter = ',')]
    family: Vec<String>,
    /// half, single, double, complex-single or complex-double; or 16, 32, 64, 3232, 6464. Repeat it for
    /// several [default: all that each device has]
    #[arg(long, value_parser = precision, value_delimiter = ',')]
    precision: Vec<Precision>,
}

impl LibraryOptions {
    pub fn prepare(self, search: SearchOptions, job: JobOptions) -> Result<PreparedJob, Error> {
        let task = LibraryTuning { families: self.family, precisions: self.precision };
        farm_plan::check_library_job(&task, &search)?;
        PreparedJob::new(Task::Library(task), Vec::new(), search, job)
    }
}
