//! Reads the statuses of jobs that are to be compared.

use farm_model::{DeviceId, Job, TrialResult};
use farm_report::diff::JobStatuses;

use crate::store::{Store, StoreError};

pub fn statuses(store: &Store, job: &Job) -> Result<JobStatuses, StoreError> {
    let mut statuses = JobStatuses::default();
    for result in store.results(job.number, 0) {
        statuses.add(result_across_builds(result?));
    }
    Ok(statuses)
}

/// With the device ids that last from one build of a driver to the next.
pub fn across_builds(mut job: Job) -> Job {
    for class in job.classes.iter_mut().filter(|class| !class.upload.is_empty()) {
        let build = class.info.build.clone();
        let rename = |device: &mut DeviceId| *device = device.across_builds(&build);
        class.members.iter_mut().chain(&mut class.devices).for_each(rename);
        class.shapes_mut().iter_mut().for_each(|shape| rename(&mut shape.device));
    }
    job
}

pub fn result_across_builds(mut result: TrialResult) -> TrialResult {
    let attempts = result.outcome.attempts.iter_mut().map(|attempt| &mut attempt.device);
    for device in attempts.chain([&mut result.device]).chain(&mut result.passed_on_twin) {
        *device = device.across_builds(&result.build);
    }
    result
}

/// Reads two things side by side. Paging results in is most of a comparison's time.
pub fn both<A: Send, B>(
    first: impl FnOnce() -> Result<A, StoreError> + Send,
    second: impl FnOnce() -> Result<B, StoreError>,
) -> Result<(A, B), StoreError> {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        Ok((first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, second?))
    })
}
