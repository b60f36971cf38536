//! Reads the files that a job or a sweep names. What is wrong on any device is refused here,
//! before a farm is started or disturbed.

mod conformance;
mod driver;
mod sweep;
mod tuning;

use std::path::PathBuf;

use farm_model::selector::Selector;
use farm_model::{DriverBuild, JobRequest, SearchOptions, Task};
use farm_spec::bundle::ArraySource;

pub use self::conformance::{ConformanceOptions, baseline_file, baseline_folder, conformance};
pub use self::driver::PlainFile;
pub use self::sweep::{PreparedSweep, sweep};
pub use self::tuning::{library, tuning, tuning_of_text, xgemm};
use crate::error::Error;

/// A job with its files read and checked, as far as that can be done without a farm.
pub struct PreparedJob {
    pub request: JobRequest,
    /// To be uploaded before it is submitted.
    pub arrays: Vec<ArraySource>,
    /// Likewise, those of its drivers.
    pub files: Vec<PlainFile>,
}

/// What every kind of job takes.
#[derive(Clone, Debug, Default)]
pub struct JobOptions {
    pub selectors: Vec<String>,
    pub each_device: bool,
    pub priority: i32,
    pub timeout_ms: Option<u64>,
    pub compile_timeout_ms: Option<u64>,
    /// Folders or tar archives.
    pub drivers: Vec<PathBuf>,
    /// `installed`, or a build, which need not be among `drivers`.
    pub against: Option<PathBuf>,
    pub wait_for_devices_ms: Option<u64>,
}

impl PreparedJob {
    fn new(
        task: Task,
        arrays: Vec<ArraySource>,
        search: SearchOptions,
        options: JobOptions,
    ) -> Result<Self, Error> {
        let JobOptions {
            selectors,
            each_device,
            priority,
            timeout_ms,
            compile_timeout_ms,
            drivers,
            against,
            wait_for_devices_ms,
        } = options;
        Selector::parse(&selectors)?;
        let wait_for_devices_ms = wait_for_devices_ms.unwrap_or(0);
        let mut request = JobRequest {
            selectors,
            priority,
            timeout_ms,
            compile_timeout_ms,
            search,
            each_device,
            wait_for_devices_ms,
            ..JobRequest::new(task)
        };
        let reference = against.as_ref().filter(|it| it.as_os_str() != DriverBuild::INSTALLED);
        request.against = reference
            .map_or(against.iter().map(|_| DriverBuild::INSTALLED).collect(), |it| {
                driver::name_of(it)
            });
        let mut files = Vec::new();
        for path in reference.into_iter().chain(&drivers) {
            if request.drivers.iter().all(|known| known.name != driver::name_of(path)) {
                let (build, own) = driver::driver(path)?;
                request.drivers.push(build);
                files.extend(own);
            }
        }
        request.check_drivers().map_err(Error::Setting)?;
        Ok(Self { request, arrays, files })
    }
}
