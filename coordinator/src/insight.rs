//! Questions that span jobs: what changed, when it broke, and what is best.

use std::collections::{BTreeMap, HashMap};

use farm_report::best::BestWinners;
use farm_report::diff::{JobStatuses, compare, summarize};
use farm_report::history::{PastJob, timelines};
use farm_report::night::NightReport;
use farm_workload::model::{
    Best, Bundle, Change, ChangeKind, ClassReport, Device, DeviceId, Diff, Job, Stage, SweepRun,
    Timeline,
};
use farm_workload::selector::Selector;

use crate::error::RequestError;
use crate::store::{Store, StoreError};

/// How many jobs back a history goes.
const HISTORY_JOBS: usize = 90;
/// How many earlier jobs show how much a time usually moves.
const NOISE_JOBS: usize = 12;
const BEST_JOBS: usize = 2000;

pub fn statuses(store: &Store, job: Job) -> Result<JobStatuses, StoreError> {
    let results = store.results(job.number, 0);
    let mut statuses = JobStatuses::new(job);
    for result in results {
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
        let (first, second) = (scope.spawn(first), second());
        Ok((first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, second?))
    })
}

/// The finished job of the same name that came before.
pub fn predecessor(store: &Store, job: &Job) -> Result<Option<Job>, StoreError> {
    let earlier = store.jobs_named(&job.name, job.number, NOISE_JOBS)?;
    Ok(earlier.into_iter().find(|other| other.state.is_finished() && !other.pruned))
}

pub fn job_diff(store: &Store, before: Job, after: Job) -> Result<Diff, RequestError> {
    if let Some(pruned) = [&before, &after].into_iter().find(|job| job.pruned) {
        return Err(RequestError::WrongState(format!(
            "retention has removed the trials of job {}",
            pruned.id.short()
        )));
    }
    let mut earlier = store.jobs_named(&before.name, before.number + 1, NOISE_JOBS)?;
    earlier.reverse();
    let (names, name) =
        ([&before, &after].map(|job| format!("job {}", job.id.short())), after.name.clone());
    let (old, new) = both(|| statuses(store, before), || statuses(store, after))?;
    let changes = compare(&name, &old, &new, &earlier);
    let [before, after] = names;
    Ok(summarize(before, after, changes))
}

/// Runs that have results and are numbered below `before`, newest first.
pub fn earlier_runs(store: &Store, sweep: &str, before: u64) -> Result<Vec<SweepRun>, StoreError> {
    let mut runs = store.runs(sweep, before, HISTORY_JOBS)?;
    runs.retain(SweepRun::has_results);
    Ok(runs)
}

/// The jobs that an entry had in these runs, oldest first, each with its night.
pub fn entry_jobs<'a>(
    store: &Store,
    runs: &'a [SweepRun],
    entry: &str,
) -> Result<Vec<(&'a SweepRun, Job)>, StoreError> {
    let mut jobs = Vec::new();
    for run in runs.iter().rev() {
        if let Some(own) = run.jobs.iter().find(|job| job.entry == entry) {
            // A job that could not start is one in which every device was absent.
            let nothing =
                || Job { id: own.job.clone(), submitted_at: run.started_at, ..Job::default() };
            jobs.push((run, store.job_with_id(&own.job)?.unwrap_or_else(nothing)));
        }
    }
    Ok(jobs)
}

pub fn night_diff(
    store: &Store,
    before: &SweepRun,
    after: &SweepRun,
) -> Result<Diff, RequestError> {
    let mut runs = earlier_runs(store, &before.sweep, before.number + 1)?;
    runs.truncate(NOISE_JOBS);
    let mut changes = Vec::new();
    for entry in after.jobs.iter().map(|job| &job.entry) {
        let job_in = |run| {
            Ok::<_, StoreError>(
                entry_jobs(store, std::slice::from_ref(run), entry)?.pop().map(|(_, job)| job),
            )
        };
        let (old, new) = (job_in(before)?.unwrap_or_default(), job_in(after)?.unwrap_or_default());
        if old.pruned || new.pruned {
            return Err(RequestError::WrongState(format!(
                "retention has removed trials of `{entry}` in one of the nights"
            )));
        }
        let earlier: Vec<_> =
            entry_jobs(store, &runs, entry)?.into_iter().map(|(_, job)| job).collect();
        let (mut old, new) = both(|| statuses(store, old), || statuses(store, new))?;
        old.add_returning_classes(&new.job, &earlier, |job| statuses(store, job))?;
        changes.extend(compare(entry, &old, &new, &earlier));
    }
    // A device or a driver is new once, however many jobs saw it.
    let mut seen = std::collections::HashSet::new();
    changes.retain(|change: &Change| {
        change.kind < ChangeKind::NewDriver || seen.insert(change.class.clone())
    });
    Ok(summarize(before.night(), after.night(), changes))
}

pub fn night_report(store: &Store, run: SweepRun) -> Result<NightReport, StoreError> {
    NightReport::new(run, |own| store.job_with_id(&own.job))
}

/// `sweep` may be empty, for all jobs.
pub fn history(store: &Store, name: &str, sweep: &str) -> Result<Vec<Timeline>, StoreError> {
    let mut past_jobs = test_history(store, name, sweep)?;
    for known in store.sweeps()?.iter().filter(|known| sweep.is_empty() || known.name == sweep) {
        if past_jobs.is_empty() && known.entries.iter().any(|entry| entry.name == name) {
            past_jobs = entry_history(store, &earlier_runs(store, &known.name, u64::MAX)?, name)?;
        }
    }
    if past_jobs.is_empty() {
        for job in store.jobs_named(name, u64::MAX, HISTORY_JOBS)?.into_iter().rev() {
            let night = store.night_of(&job.id)?;
            if job.state.is_finished() && is_in(&night, sweep) {
                past_jobs.push(PastJob { job, night, results: None });
            }
        }
    }
    Ok(timelines(name, &past_jobs))
}

pub fn entry_history(
    store: &Store,
    runs: &[SweepRun],
    entry: &str,
) -> Result<Vec<PastJob>, StoreError> {
    let jobs = entry_jobs(store, runs, entry)?.into_iter();
    Ok(jobs.map(|(run, job)| PastJob { job, night: run.night(), results: None }).collect())
}

fn is_in(night: &str, sweep: &str) -> bool {
    sweep.is_empty() || night.split('/').next() == Some(sweep)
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
            if past_jobs.values().flatten().count() == HISTORY_JOBS || past_jobs.len() == BEST_JOBS
            {
                break;
            }
            let job = store.job(number)?;
            let night = store.night_of(&job.id)?;
            past_jobs.insert(
                number,
                is_in(&night, sweep).then(|| PastJob { job, night, results: Some(HashMap::new()) }),
            );
        }
        let Some(Some(PastJob { results: Some(results), .. })) = past_jobs.get_mut(&number) else {
            continue;
        };
        let Some(result) =
            store.result(number, trial)?.filter(|result| result.trial.stage() == Stage::Test)
        else {
            continue;
        };
        let status = match subtest {
            None => Some(result.outcome.status),
            Some(name) => {
                result.outcome.subtests().iter().find(|own| own.name == name).map(|own| own.status)
            }
        };
        results.extend(status.map(|status| (result.class, (status, trial))));
    }
    let is_seen = |past: &PastJob| past.results.as_ref().is_some_and(|results| !results.is_empty());
    let past_jobs: Vec<_> = past_jobs.into_values().flatten().collect();
    Ok(if past_jobs.iter().any(is_seen) { past_jobs } else { Vec::new() })
}

/// For each class and problem, the fastest verified winner of the kernel's latest spec.
pub fn best(
    store: &Store,
    kernel: &str,
    selector: &Selector,
    devices: &[Device],
) -> Result<Vec<Best>, StoreError> {
    let mut winners = BestWinners::default();
    for job in store.jobs_named(kernel, u64::MAX, BEST_JOBS)? {
        let is_selected = |class: &&ClassReport| {
            // A class may be on record long after its devices have gone.
            let stand_in = |id: &DeviceId| Device {
                id: id.clone(),
                host: id.split('/').next().unwrap_or_default().into(),
                class: class.class.clone(),
                info: class.info.clone(),
                ..Device::default()
            };
            devices.iter().any(|device| device.class == class.class && selector.matches(device))
                || class.devices.iter().any(|id| selector.matches(&stand_in(id)))
        };
        let classes: Vec<_> = job
            .classes
            .iter()
            .filter(|it| !it.devices.is_empty() && it.tuning().is_some())
            .filter(is_selected)
            .collect();
        if !classes.is_empty() {
            let specs = store.definition(job.number)?.specs;
            for class in classes {
                winners.add_older(
                    &job,
                    class,
                    specs.get(&class.class).map(Bundle::digest).unwrap_or_default(),
                );
            }
        }
    }
    Ok(winners.into_list())
}

/// `sweep/number`, or `sweep` for its latest run.
pub fn find_night(store: &Store, name: &str) -> Result<SweepRun, RequestError> {
    let found = match name.split_once('/').map(|(sweep, number)| (sweep, number.parse())) {
        Some((sweep, Ok(number))) => store.run(sweep, number)?,
        Some(_) => None,
        None => store.runs(name, u64::MAX, 1)?.pop(),
    };
    found.ok_or_else(|| {
        RequestError::NotFound(format!("there is no run `{name:.80}`; see `farm sweep list`"))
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
        ("", None) => {
            Err(RequestError::WrongState(format!("{} has no run before it", after.night())))
        }
        _ => night_diff(store, &finished(before)?, &after),
    }
}
