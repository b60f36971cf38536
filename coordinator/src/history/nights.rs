//! A sweep's nights, held against those before them.

use std::collections::HashSet;

use farm_model::{ChangeKind, Diff, Job, JobState, Recheck, RunJob, SweepProblem, SweepRun};
use farm_report::diff::{Comparison, Past, Relation, compare, summarize};
use farm_report::night::{Findings, NightReport, problems};
use farm_report::speed;

use super::HISTORY_JOBS;
use super::reading::{across_builds, both, statuses};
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
    let job = store.job_with_id(&own.job)?.unwrap_or_else(nothing);
    let mut rechecks = own.rechecks.clone();
    for recheck in rechecks.iter_mut().filter(|recheck| recheck.timing.is_none()) {
        let second = store.job_with_id(&recheck.job)?;
        recheck.timing = second.and_then(|second| speed::timing_in(&second, recheck));
    }
    Ok(speed::with_rechecks(across_builds(job), &rechecks))
}

/// A recheck's time is in the job that it checks.
pub(super) fn without_rechecks(store: &Store, mut jobs: Vec<Job>) -> Result<Vec<Job>, StoreError> {
    let mut seen = HashSet::new();
    let mut rechecks = HashSet::new();
    for job in &jobs {
        if !seen.contains(&job.id)
            && let Some(run) = store.run_of(&job.id)?
        {
            seen.extend(run.job_ids().cloned());
            rechecks.extend(run.jobs.into_iter().flat_map(|own| own.rechecks).map(|own| own.job));
        }
    }
    jobs.retain(|job| !rechecks.contains(&job.id));
    Ok(jobs)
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
    let own = runs.iter().rev().filter(|run| run.has_results()).filter_map(with_job);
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

/// For each of a run's jobs, the next round of its rechecks.
pub fn next_rechecks(store: &Store, run: &SweepRun) -> Result<Vec<Vec<Recheck>>, StoreError> {
    let runs = earlier_runs(store, &run.sweep, run.number)?;
    let of_entry = |own: &RunJob| {
        let (_, earlier) = entry_jobs(store, &runs, &own.entry)?;
        Ok(speed::next_rechecks(
            &job_of(store, run, own)?,
            &Vec::from_iter(&earlier),
            &own.rechecks,
        ))
    };
    run.jobs.iter().map(of_entry).collect()
}

/// What a night's jobs show.
#[derive(Default)]
struct Judgement {
    comparison: Comparison,
    problems: Vec<SweepProblem>,
    /// For each job, whether a part of it had no device to run on.
    missed_devices: Vec<bool>,
}

/// The list that the night after the latest of `runs` starts from.
pub fn open_problems(runs: &[SweepRun]) -> Vec<SweepProblem> {
    runs.iter().take(1).flat_map(|run| &run.problems).map(SweepProblem::for_next_night).collect()
}

/// What has changed since the latest of `runs`, which come newest first, and all that is wrong.
fn hold_against(
    store: &Store,
    runs: &[SweepRun],
    run: &SweepRun,
    is_redefined: bool,
) -> Result<Judgement, StoreError> {
    let Judgement { comparison: mut all, mut problems, mut missed_devices } = Judgement::default();
    let known = open_problems(runs);
    let read = |job: &Job| statuses(store, job);
    for own in &run.jobs {
        let (nights, earlier) = entry_jobs(store, runs, &own.entry)?;
        let job = job_of(store, run, own)?;
        let (latest, statuses) = both(|| earlier.last().map(read).transpose(), || read(&job))?;
        let past = Past::new(&earlier, &read).with_latest(latest.unwrap_or_default());
        let mut found = compare(&own.entry, &past, (&job, &statuses), Relation::EarlierNight)?;
        let changes = std::mem::take(&mut found.changes);
        let findings = Findings {
            run,
            own,
            job: &job,
            statuses: &statuses,
            past: &past,
            nights: &nights.iter().map(|run| run.number).collect::<Vec<_>>(),
            changes: &changes,
            known: known.iter().filter(|problem| problem.name == own.entry).collect(),
            is_redefined,
        };
        problems.extend(findings.problems()?);
        missed_devices.push(findings.has_missed_devices());
        let own_changes = changes.iter().filter(|change| !findings.follows_from_absence(change));
        all.extend(Comparison { changes: own_changes.cloned().collect(), ..found });
    }
    // A device or a driver is new once, however many jobs saw it.
    let mut seen = HashSet::new();
    all.changes
        .retain(|change| change.kind < ChangeKind::NewDriver || seen.insert(change.class.clone()));
    all.changes.extend(runs.iter().take(1).flat_map(|before| problems::new_absences(run, before)));
    Ok(Judgement { comparison: all, problems, missed_devices })
}

/// Gives a run whose jobs have ended its diff and its problems. `defined_at` is when its sweep was added.
pub fn judge_night(store: &Store, run: &mut SweepRun, defined_at: u64) -> Result<(), StoreError> {
    let runs = earlier_runs(store, &run.sweep, run.number)?;
    let is_redefined = runs.first().is_some_and(|before| before.started_at < defined_at);
    let judgement = hold_against(store, &runs, run, is_redefined)?;
    problems::list(run, judgement.problems, &open_problems(&runs));
    for (own, missed_devices) in run.jobs.iter_mut().zip(judgement.missed_devices) {
        own.missed_devices = missed_devices;
    }
    if let Some(before) = runs.first() {
        run.absent.iter_mut().for_each(|own| own.is_new = !before.has_missed(&own.device));
        match pruned_entry(store, before)? {
            Some(cause) => run.note = format!("not compared with {}: {cause}", before.night()),
            None => run.diff = Some(summarize(before.night(), run.night(), judgement.comparison)),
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
    Ok(summarize(
        before.night(),
        after.night(),
        hold_against(store, &runs, after, false)?.comparison,
    ))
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
        ("", None) if !after.note.is_empty() => {
            refuse!(WrongState, "{} has no diff: {}", after.night(), after.note)
        }
        ("", None) => refuse!(WrongState, "{} has no run before it", after.night()),
        _ => night_diff(store, &finished(before)?, &after),
    }
}
