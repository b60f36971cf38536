//! Reads the files that a job or a sweep names. What is wrong on any device is refused here,
//! before a farm is started or disturbed.

mod conformance;
mod sweep;
mod tuning;

use farm_workload::model::{JobRequest, SearchOptions, Task};
use farm_workload::selector::Selector;
use farm_workload::spec::bundle::ArraySource;

pub use self::conformance::{ConformanceOptions, baseline_file, baseline_folder, conformance};
pub use self::sweep::{PreparedSweep, sweep};
pub use self::tuning::{library, tuning, tuning_of_text, xgemm};
use crate::error::Error;

/// A job with its files read and checked, as far as that can be done without a farm.
pub struct PreparedJob {
    pub request: JobRequest,
    /// To be uploaded before it is submitted.
    pub arrays: Vec<ArraySource>,
}

/// What every kind of job takes.
#[derive(Clone, Debug, Default)]
pub struct JobOptions {
    pub selectors: Vec<String>,
    pub each_device: bool,
    pub priority: i32,
    pub timeout_ms: Option<u64>,
    pub compile_timeout_ms: Option<u64>,
}

impl PreparedJob {
    fn new(
        task: Task,
        arrays: Vec<ArraySource>,
        search: SearchOptions,
        JobOptions { selectors, each_device, priority, timeout_ms, compile_timeout_ms }: JobOptions,
    ) -> Result<Self, Error> {
        Selector::parse(&selectors)?;
        let request = JobRequest {
            task,
            selectors,
            priority,
            timeout_ms,
            compile_timeout_ms,
            search,
            each_device,
        };
        Ok(Self { request, arrays })
    }
}
