//! What has changed between two jobs.

use farm_model::{Diff, Job, JobRequest, Task};
use farm_report::diff::{Comparison, JobStatuses, Past, Relation, compare, summarize};

use super::nights;
use super::reading::{both, statuses};
use crate::error::{RequestError, refuse};
use crate::store::{Store, StoreError};

/// How many earlier jobs show how much a time usually moves, and where a test last ran.
const EARLIER_JOBS: usize = 40;

/// What a job is compared with by default, oldest first. In a sweep they are the same entry's jobs
/// of earlier nights, and otherwise the finished jobs of the same name.
pub fn jobs_before(store: &Store, job: &Job) -> Result<(Vec<Job>, Relation), StoreError> {
    if let Some(jobs) = nights::same_entry_before(store, job)? {
        return Ok((jobs, Relation::EarlierNight));
    }
    let jobs = namesakes(store, &job.name, job.number)?;
    let last =
        jobs.last().map(|last| store.definition_if_whole(last.number)).transpose()?.flatten();
    let both = last.zip(store.definition_if_whole(job.number)?);
    let is_same = both.is_none_or(|(last, own)| asks_alike(&last.request, &own.request));
    Ok((jobs, if is_same { Relation::EarlierJob } else { Relation::OtherRequest }))
}

fn namesakes(store: &Store, name: &str, before: u64) -> Result<Vec<Job>, StoreError> {
    let jobs = store.jobs_named(name, before, EARLIER_JOBS)?.into_iter().rev();
    let mut jobs: Vec<_> = jobs.filter(|job| job.state.is_finished()).collect();
    jobs.truncate(jobs.iter().rposition(|job| !job.pruned).map_or(0, |at| at + 1));
    Ok(jobs)
}

/// Whether they ask for the same devices and tests.
fn asks_alike(one: &JobRequest, other: &JobRequest) -> bool {
    let filters = |request: &JobRequest| match &request.task {
        Task::Conformance(task) => task.filters.clone(),
        Task::Xgemm(_)
        | Task::GemmLibrary(_)
        | Task::Library(_)
        | Task::Tune(_)
        | Task::Capture(_)
        | Task::Fuzz(_) => Vec::new(),
    };
    one.selectors == other.selectors && filters(one) == filters(other)
}

/// `read_own` gives the job's statuses, and anything else that its caller wants from its results.
pub fn changes_since<T>(
    store: &Store,
    (earlier, relation): (&[Job], Relation),
    job: &Job,
    read_own: impl FnOnce() -> Result<(JobStatuses, T), StoreError>,
) -> Result<(Comparison, T), StoreError> {
    let read = |job: &Job| statuses(store, job);
    let (latest, (own, more)) = both(|| earlier.last().map(read).transpose(), read_own)?;
    let Some(latest) = latest else { return Ok((Comparison::default(), more)) };
    let past = Past::new(earlier, &read).with_latest(latest);
    Ok((compare(&job.name, &past, (job, &own), relation)?, more))
}

pub fn job_diff(store: &Store, before: Option<Job>, after: Job) -> Result<Diff, RequestError> {
    let (earlier, relation) = match before {
        Some(before) => {
            let mut earlier = namesakes(store, &before.name, before.number)?;
            earlier.retain(|job| job.id != after.id);
            earlier.push(before);
            (earlier, Relation::EarlierJob)
        }
        None => jobs_before(store, &after)?,
    };
    let alone =
        || RequestError::WrongState(format!("no job named `{:.80}` came before it", after.name));
    let before = earlier.last().ok_or_else(alone)?;
    if let Some(pruned) = [before, &after].into_iter().find(|job| job.pruned) {
        refuse!(WrongState, "retention has removed the trials of job {}", pruned.id.short());
    }
    let after = nights::with_second_times(store, after)?;
    let (found, ()) =
        changes_since(store, (&earlier, relation), &after, || Ok((statuses(store, &after)?, ())))?;
    let [before, after] = [before, &after].map(|job| format!("job {}", job.id.short()));
    Ok(summarize(before, after, found))
}
