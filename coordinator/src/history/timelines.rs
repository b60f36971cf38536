//! One test or kernel, through the jobs that ran it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use farm_model::{Job, RunState, Stage, SweepRun, Timeline, TrialResult};
use farm_report::history::{PastJob, PastResult, timelines};

use super::nights::{entry_jobs, with_second_times, without_rechecks};
use super::reading::{across_builds, result_across_builds};
use super::{HISTORY_JOBS, JOBS_SEARCHED};
use crate::store::{Store, StoreError};

/// `sweep` may be empty, for all jobs.
pub fn subject_history(
    store: &Store,
    name: &str,
    sweep: &str,
) -> Result<Vec<Timeline>, StoreError> {
    let of_test = test_history(store, name, sweep)?;
    if !of_test.is_empty() {
        return Ok(timelines(name, &with_missed_nights(store, of_test)?));
    }
    // Two sweeps' entries of one name need have nothing in common.
    let mut found = Vec::new();
    for known in store.sweeps()?.iter().filter(|known| sweep.is_empty() || known.name == sweep) {
        if known.entries.iter().any(|entry| entry.name == name) {
            let runs = store.runs(&known.name, u64::MAX, HISTORY_JOBS)?;
            found.extend(timelines(name, &entry_history(store, &runs, name)?));
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let mut past_jobs = Vec::new();
    let jobs = without_rechecks(store, store.jobs_named(name, u64::MAX, JOBS_SEARCHED)?)?;
    for job in jobs.into_iter().take(HISTORY_JOBS).rev() {
        if job.state.is_finished() {
            past_jobs.extend(if_in_sweep(store, with_second_times(store, job)?, sweep)?);
        }
    }
    Ok(timelines(name, &with_missed_nights(store, past_jobs)?))
}

fn of_night(job: Job, run: &SweepRun) -> PastJob {
    let absent = run.absent.iter().map(|absence| absence.device.clone()).collect();
    PastJob { job, night: run.night(), absent, is_missed: false, results: None }
}

/// Puts each of the runs that was missed in its place among the jobs.
fn add_missed(past_jobs: &mut Vec<PastJob>, runs: &[SweepRun]) {
    for run in runs.iter().filter(|run| run.state == RunState::Missed) {
        // A run that starts late follows the missed one at once.
        let place = past_jobs.iter().position(|past| past.job.submitted_at >= run.started_at);
        let job = Job { submitted_at: run.started_at, ..Job::default() };
        let missed = PastJob { is_missed: true, ..of_night(job, run) };
        past_jobs.insert(place.unwrap_or(past_jobs.len()), missed);
    }
}

/// Those of each sweep that has a job among them.
fn with_missed_nights(
    store: &Store,
    mut past_jobs: Vec<PastJob>,
) -> Result<Vec<PastJob>, StoreError> {
    let nights = past_jobs.iter().filter_map(|past| past.night.split_once('/'));
    for sweep in BTreeSet::from_iter(nights.map(|(sweep, _)| sweep.to_owned())) {
        add_missed(&mut past_jobs, &store.runs(&sweep, u64::MAX, HISTORY_JOBS)?);
    }
    Ok(past_jobs)
}

pub fn entry_history(
    store: &Store,
    runs: &[SweepRun],
    entry: &str,
) -> Result<Vec<PastJob>, StoreError> {
    let (nights, jobs) = entry_jobs(store, runs, entry)?;
    let mut past_jobs = jobs.into_iter().zip(nights).map(|(job, run)| of_night(job, run)).collect();
    add_missed(&mut past_jobs, runs);
    Ok(past_jobs)
}

/// A driver that a single job brought is left out, since it says nothing of the installed one. A
/// sweep's builds follow one another, and so have a history.
fn if_in_sweep(store: &Store, mut job: Job, sweep: &str) -> Result<Option<PastJob>, StoreError> {
    if let Some(run) = store.run_of(&job.id)? {
        let is_wanted = sweep.is_empty() || run.sweep == sweep;
        return Ok(is_wanted.then(|| of_night(across_builds(job), &run)));
    }
    let had_classes = !job.classes.is_empty();
    job.classes.retain(|class| class.upload.is_empty());
    let is_wanted = sweep.is_empty() && !(had_classes && job.classes.is_empty());
    Ok(is_wanted.then(|| PastJob { job, ..PastJob::default() }))
}

/// `name` is a test's, or `TEST@SUBTEST`.
fn test_history(store: &Store, name: &str, sweep: &str) -> Result<Vec<PastJob>, StoreError> {
    let splits = [(name, None)]
        .into_iter()
        .chain(name.rmatch_indices('@').map(|(at, _)| (&name[..at], Some(&name[at + 1..]))));
    let Some((test, subtest)) =
        splits.take(8).find(|(test, _)| store.test_results(test).next().is_some())
    else {
        return Ok(Vec::new());
    };
    let mut past_jobs: BTreeMap<u64, Option<PastJob>> = BTreeMap::new();
    for found in store.test_results(test) {
        let (number, trial) = found?;
        if !past_jobs.contains_key(&number) {
            if past_jobs.values().flatten().count() == HISTORY_JOBS
                || past_jobs.len() == JOBS_SEARCHED
            {
                break;
            }
            let past = if_in_sweep(store, store.job(number)?, sweep)?;
            past_jobs
                .insert(number, past.map(|past| PastJob { results: Some(HashMap::new()), ..past }));
        }
        let Some(Some(PastJob { results: Some(results), .. })) = past_jobs.get_mut(&number) else {
            continue;
        };
        let is_test = |result: &TrialResult| result.trial.stage() == Stage::Test;
        let Some(result) = store.result(number, trial)?.filter(is_test).map(result_across_builds)
        else {
            continue;
        };
        let status = match subtest {
            None => Some(result.outcome.status),
            Some(name) => {
                result.outcome.subtests().iter().find(|own| own.name == name).map(|own| own.status)
            }
        };
        let past = |status| PastResult { status, trial, device: result.device };
        results.extend(status.map(|status| (result.class, past(status))));
    }
    let is_seen = |past: &PastJob| past.results.as_ref().is_some_and(|results| !results.is_empty());
    let past_jobs: Vec<_> = past_jobs.into_values().flatten().collect();
    Ok(if past_jobs.iter().any(is_seen) { past_jobs } else { Vec::new() })
}
