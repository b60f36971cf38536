//! A conformance job: tests against device classes, with what changed on top.

use std::collections::{BTreeMap, HashMap};

use farm_workload::insight::{Findings, compare};
use farm_workload::model::{ChangeKind, Job, JobState, Stage, Status, Verdict};
use maud::{Markup, html};

use super::parts::{badge, counts, device, history_path, job_path, progress, trial_path};
use crate::insight;
use crate::store::{Store, StoreError};

const TESTS_SHOWN: usize = 200;

#[derive(Clone, Copy)]
struct Cell {
    status: Status,
    verdict: Verdict,
    trial: u64,
    change: Option<ChangeKind>,
}

/// In a sweep, the same entry's job of the night before; else the last job of this name.
fn earlier_job(store: &Store, job: &Job) -> Result<Option<Job>, StoreError> {
    let night = store.night_of(&job.id)?;
    let Some((sweep, Ok(number))) =
        night.split_once('/').map(|(sweep, number)| (sweep, number.parse()))
    else {
        return insight::predecessor(store, job);
    };
    let entry = store
        .run(sweep, number)?
        .and_then(|run| run.jobs.into_iter().find(|own| own.job == job.id))
        .unwrap_or_default()
        .entry;
    let runs = insight::earlier_runs(store, sweep, number)?;
    let jobs = insight::entry_jobs(store, runs.get(..1).unwrap_or_default(), &entry)?;
    Ok(jobs.into_iter().map(|(_, job)| job).find(|job| !job.pruned && !job.classes.is_empty()))
}

type Rows = BTreeMap<String, Vec<Option<Cell>>>;

fn read(store: &Store, job: &Job) -> Result<(Rows, Findings), StoreError> {
    let columns: HashMap<_, _> =
        job.classes.iter().enumerate().map(|(index, class)| (class.class.clone(), index)).collect();
    let (mut rows, mut findings) = (Rows::new(), Findings::new(job.clone()));
    for result in store.results(job.number, 0) {
        let result = result?;
        if let (Stage::Test, Some(&column)) = (result.trial.stage(), columns.get(&result.class)) {
            let (status, verdict) =
                (result.outcome.status, result.outcome.verdict().unwrap_or(Verdict::Missing));
            let row = rows
                .entry(result.trial.key.to_string())
                .or_insert_with(|| vec![None; columns.len()]);
            row[column] = Some(Cell { status, verdict, trial: result.number, change: None });
        }
        findings.add(result);
    }
    Ok((rows, findings))
}

pub fn body(store: &Store, job: &Job, from: usize) -> Result<Markup, StoreError> {
    let earlier = earlier_job(store, job)?;
    let read_earlier = || earlier.clone().map(|job| insight::findings(store, job)).transpose();
    let (before, (mut rows, findings)) = insight::both(read_earlier, || read(store, job))?;
    if let Some(before) = &before {
        let changes = compare(&job.name, before, &findings, &[]);
        let by_trial: HashMap<_, _> =
            changes.iter().filter_map(|change| Some((change.trial?, change.kind))).collect();
        rows.values_mut()
            .flatten()
            .flatten()
            .for_each(|cell| cell.change = by_trial.get(&cell.trial).copied());
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_cached_key(|(_, cells)| {
        let cells = cells.iter().flatten();
        let change = cells.clone().filter_map(|cell| cell.change).min();
        (
            change.is_none(),
            change,
            std::cmp::Reverse(cells.map(|cell| cell.verdict).max().filter(|v| *v > Verdict::Skip)),
        )
    });

    Ok(html! { section {
        @if let Some(earlier) = &earlier {
            p { "Changes since " a href=(job_path(&earlier.id)) { "job " (earlier.id.short()) } " come first, then what is not as it should be." }
        }
        div.scroll { table.matrix {
            thead { tr {
                th scope="col" { "Test" }
                @for class in &job.classes { th scope="col" {
                    (device(&class.info))
                    @if class.state == JobState::Running { (progress(class)) }
                    div { (counts(class)) }
                    @if class.trials() == 0 { small { (class.note) } }
                } }
            } }
            tbody { @for (test, cells) in rows.iter().skip(from).take(TESTS_SHOWN) { tr {
                th scope="row" { a href=(history_path(test)) { (test) } }
                @for (cell, class) in cells.iter().zip(&job.classes) { td { @match cell {
                    None if class.state == JobState::Running => "…",
                    None => (badge(&"absent")),
                    Some(cell) => a href=(trial_path(&job.id, cell.trial)) {
                        @if cell.verdict == Verdict::ExpectedFail { (badge(&cell.verdict)) } @else { (badge(&cell.status)) }
                        @if let Some(change) = cell.change { " " strong.change { (change.words()) } }
                        @else if matches!(cell.verdict, Verdict::Improvement | Verdict::NeedlessSkip) || cell.verdict == Verdict::Regression && cell.status == Status::Pass { " " (badge(&cell.verdict)) }
                    },
                } } }
            } } }
        } }
        @let next = from.saturating_add(TESTS_SHOWN);
        @if rows.len() > next { p { a href={ "?from=" (next) } { "The next tests, of " (rows.len()) " →" } } }
    } })
}
