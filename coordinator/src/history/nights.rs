//! A sweep's nights, held against those before them.

use std::collections::HashSet;

use farm_model::{ChangeKind, Diff, Job, JobState, Recheck, RunJob, SweepProblem, SweepRun};
use farm_report::diff::{Comparison, Past, Relation, compare, summarize};
use farm_report::night::{Findings, NightReport, problems};
use farm_report::speed::{self, take_second_time};

use super::HISTORY_JOBS;
use super::reading::{both, statuses};
use crate::error::{RequestError, refuse};
use crate::store::{Store, StoreError};

/// Runs that have results and are numbered below `before`, newest first.
pub fn earlier_runs(store: &Store, sweep: &str, before: u64) -> Result<Vec<SweepRun>, StoreError> {
    let mut runs = store.runs(sweep, before, HISTORY_JOBS)?;
    runs.retain(SweepRun::has_results);
    Ok(runs)
}

/// With the times that were measured again. A job that could not start has no classes.
fn job_of(store: &Store, run: &SweepRun, own: &RunJob) -> Result<Job, StoreError> {
    let nothing = || Job { id: own.job.clone(), submitted_at: run.started_at, ..Job::default() };
    let mut job = store.job_with_id(&own.job)?.unwrap_or_else(nothing);
    for recheck in &own.rechecks {
        store
            .job_with_id(&recheck.job)?
            .inspect(|second| take_second_time(&mut job, recheck, second));
    }
    Ok(job)
}

pub(super) fn with_second_times(store: &Store, job: Job) -> Result<Job, StoreError> {
    let Some(run) = store.run_of(&job.id)? else { return Ok(job) };
    run.jobs.iter().find(|own| own.job == job.id).map_or(Ok(job), |own| job_of(store, &run, own))
}

/// The jobs that an entry had in these runs, oldest first, each with its run.
pub(super) fn entry_jobs<'a>(
    store: &Store,
    runs: &'a [SweepRun],
    entry: &str,
) -> Result<(Vec<&'a SweepRun>, Vec<Job>), StoreError> {
    let with_job = |run: &'a SweepRun| Some((run, run.jobs.iter().find(|own| own.entry == entry)?));
    let own = runs.iter().rev().filter_map(with_job);
    own.map(|(run, own)| Ok((run, job_of(store, run, own)?))).collect()
}

/// `None` for a job that is no night's, or the first of its entry.
pub(super) fn same_entry_before(store: &Store, job: &Job) -> Result<Option<Vec<Job>>, StoreError> {
    let Some(run) = store.run_of(&job.id)? else { return Ok(None) };
    let Some(own) = run.jobs.iter().find(|own| own.job == job.id) else { return Ok(None) };
    let (_, mut jobs) =
        entry_jobs(store, &earlier_runs(store, &run.sweep, run.number)?, &own.entry)?;
    jobs.retain(|job| !job.classes.is_empty());
    Ok(Some(jobs).filter(|jobs| !jobs.is_empty()))
}

/// For each of a run's jobs, the times that are to be measured again.
pub fn suspects(store: &Store, run: &SweepRun) -> Result<Vec<Vec<Recheck>>, StoreError> {
    let runs = earlier_runs(store, &run.sweep, run.number)?;
    let of_entry = |own: &RunJob| {
        let (_, earlier) = entry_jobs(store, &runs, &own.entry)?;
        Ok(speed::suspects(&job_of(store, run, own)?, &Vec::from_iter(&earlier)))
    };
    run.jobs.iter().map(of_entry).collect()
}

/// What has changed since the latest of `runs`, which come newest first, and all that is wrong.
fn hold_against(
    store: &Store,
    runs: &[SweepRun],
    run: &SweepRun,
    is_redefined: bool,
) -> Result<(Comparison, Vec<SweepProblem>), StoreError> {
    let mut all = Comparison::default();
    let mut problems = Vec::new();
    let read = |job: &Job| statuses(store, job);
    for own in &run.jobs {
        let (nights, earlier) = entry_jobs(store, runs, &own.entry)?;
        let job = job_of(store, run, own)?;
        let (latest, statuses) = both(|| earlier.last().map(read).transpose(), || read(&job))?;
        let past = Past::new(&earlier, &read).with_latest(latest.unwrap_or_default());
        let found = compare(&own.entry, &past, (&job, &statuses), Relation::EarlierNight)?;
        let known = runs.iter().take(1).flat_map(|run| &run.problems);
        let findings = Findings {
            run,
            own,
            job: &job,
            statuses: &statuses,
            past: &past,
            nights: &nights.iter().map(|run| run.number).collect::<Vec<_>>(),
            changes: &found.changes,
            known: known.filter(|problem| problem.name == own.entry).collect(),
            is_redefined,
        };
        problems.extend(findings.problems()?);
        all.extend(found);
    }
    // A device or a driver is new once, however many jobs saw it.
    let mut seen = HashSet::new();
    all.changes
        .retain(|change| change.kind < ChangeKind::NewDriver || seen.insert(change.class.clone()));
    Ok((all, problems))
}

/// Gives a run whose jobs have ended its diff and its problems. `defined_at` is when its sweep was added.
pub fn judge_night(store: &Store, run: &mut SweepRun, defined_at: u64) -> Result<(), StoreError> {
    let runs = earlier_runs(store, &run.sweep, run.number)?;
    let is_redefined = runs.first().is_some_and(|before| before.started_at < defined_at);
    let (changes, found) = hold_against(store, &runs, run, is_redefined)?;
    problems::list(run, found, runs.first().map_or(&[], |before| &before.problems));
    if let Some(before) = runs.first() {
        match pruned_entry(store, before)? {
            Some(cause) => run.note = format!("not compared with {}: {cause}", before.night()),
            None => run.diff = Some(summarize(before.night(), run.night(), changes)),
        }
    }
    Ok(())
}

/// Why one of its jobs can no longer be compared.
fn pruned_entry(store: &Store, run: &SweepRun) -> Result<Option<String>, StoreError> {
    for own in run.jobs.iter().filter(|own| own.refusal.is_empty()) {
        let entry = &own.entry;
        let night = run.night();
        return Ok(Some(match store.job_with_id(&own.job)? {
            Some(job) if job.pruned => {
                format!("retention has removed trials of `{entry}` in {night}")
            }
            None if own.state != JobState::Cancelled => {
                format!("the job `{entry}` of {night} has been deleted")
            }
            _ => continue,
        }));
    }
    Ok(None)
}

fn night_diff(store: &Store, before: &SweepRun, after: &SweepRun) -> Result<Diff, RequestError> {
    if let Some(cause) = pruned_entry(store, before)?.or(pruned_entry(store, after)?) {
        return Err(RequestError::WrongState(cause));
    }
    let runs = earlier_runs(store, &before.sweep, before.number + 1)?;
    Ok(summarize(before.night(), after.night(), hold_against(store, &runs, after, false)?.0))
}

pub fn night_report(store: &Store, run: SweepRun) -> Result<NightReport, StoreError> {
    NightReport::new(run.clone(), |own| job_of(store, &run, own).map(Some))
}

/// `sweep/number`, or `sweep` for its latest run.
pub fn find_night(store: &Store, name: &str) -> Result<SweepRun, RequestError> {
    let found = match name.split_once('/').map(|(sweep, number)| (sweep, number.parse())) {
        Some((sweep, Ok(number))) => store.run(sweep, number)?,
        Some(_) => None,
        None => store.latest_run(name)?,
    };
    found.ok_or_else(|| {
        RequestError::NotFound(format!(
            "there is no run `{name:.80}`, or that sweep has had none; see `farm sweep list`"
        ))
    })
}

/// Without `before`, it is the diff that was stored when `after` ended.
pub fn named_night_diff(store: &Store, before: &str, after: &str) -> Result<Diff, RequestError> {
    let finished = |name: &str| {
        let run = match name.contains('/') {
            true => Some(find_night(store, name)?).filter(SweepRun::has_results),
            false => earlier_runs(store, name, u64::MAX)?.into_iter().next(),
        };
        run.ok_or_else(|| {
            RequestError::WrongState(format!("`{name:.80}` has no finished run to compare"))
        })
    };
    let after = finished(after)?;
    match (before, &after.diff) {
        ("", Some(stored)) => Ok(stored.clone()),
        ("", None) => refuse!(WrongState, "{} has no run before it", after.night()),
        _ => night_diff(store, &finished(before)?, &after),
    }
}
