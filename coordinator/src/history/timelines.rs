//! One test or kernel, through the jobs that ran it.

use std::collections::{BTreeMap, HashMap};

use farm_model::{Job, Stage, SweepRun, Timeline, TrialResult};
use farm_report::history::{PastJob, PastResult, timelines};

use super::nights::{earlier_runs, entry_jobs, with_second_times};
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
        return Ok(timelines(name, &of_test));
    }
    // Two sweeps' entries of one name need have nothing in common.
    let mut found = Vec::new();
    for known in store.sweeps()?.iter().filter(|known| sweep.is_empty() || known.name == sweep) {
        if known.entries.iter().any(|entry| entry.name == name) {
            let runs = earlier_runs(store, &known.name, u64::MAX)?;
            found.extend(timelines(name, &entry_history(store, &runs, name)?));
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let mut past_jobs = Vec::new();
    for job in store.jobs_named(name, u64::MAX, HISTORY_JOBS)?.into_iter().rev() {
        if job.state.is_finished() {
            past_jobs.extend(if_in_sweep(store, with_second_times(store, job)?, sweep)?);
        }
    }
    Ok(timelines(name, &past_jobs))
}

fn of_night(job: Job, run: &SweepRun) -> PastJob {
    let absent = run.absent.iter().map(|absence| absence.device.clone()).collect();
    PastJob { job, night: run.night(), absent, results: None }
}

pub fn entry_history(
    store: &Store,
    runs: &[SweepRun],
    entry: &str,
) -> Result<Vec<PastJob>, StoreError> {
    let (runs, jobs) = entry_jobs(store, runs, entry)?;
    Ok(jobs.into_iter().zip(runs).map(|(job, run)| of_night(job, run)).collect())
}

/// A recheck is left out, since its time is in the job that it checks. So is a driver that the job
/// brought, since it says nothing of the installed one.
fn if_in_sweep(store: &Store, mut job: Job, sweep: &str) -> Result<Option<PastJob>, StoreError> {
    let had_classes = !job.classes.is_empty();
    job.classes.retain(|class| class.upload.is_empty());
    if had_classes && job.classes.is_empty() {
        return Ok(None);
    }
    let is_wanted = |run: &SweepRun| {
        (sweep.is_empty() || run.sweep == sweep) && run.jobs.iter().any(|own| own.job == job.id)
    };
    Ok(match store.run_of(&job.id)? {
        Some(run) => is_wanted(&run).then(|| of_night(job, &run)),
        None => sweep.is_empty().then(|| PastJob { job, ..PastJob::default() }),
    })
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
        let Some(result) = store.result(number, trial)?.filter(is_test) else { continue };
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
