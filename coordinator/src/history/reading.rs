//! Reads the statuses of jobs that are to be compared.

use farm_model::Job;
use farm_report::diff::JobStatuses;

use crate::store::{Store, StoreError};

pub fn statuses(store: &Store, job: &Job) -> Result<JobStatuses, StoreError> {
    let mut statuses = JobStatuses::default();
    for result in store.results(job.number, 0) {
        statuses.add(result?);
    }
    Ok(statuses)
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
