//! A conformance job: tests against device classes, with what changed on top.

use farm_report::diff::{JobStatuses, compare, kind_in_words};
use farm_report::matrix::{Cell, Matrix, MatrixBuilder, Remark, Row};
use farm_workload::model::{Job, JobState};
use maud::{Markup, html};

use super::parts::{badge, counts, device, history_path, job_path, progress, trial_path};
use crate::insight;
use crate::store::{Store, StoreError};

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

/// With its changes since `earlier`.
fn read(store: &Store, job: &Job, earlier: Option<&Job>) -> Result<Matrix, StoreError> {
    let read_earlier = || earlier.map(|job| insight::statuses(store, job.clone())).transpose();
    let read_own = || {
        let (mut matrix, mut statuses) = (MatrixBuilder::new(job), JobStatuses::new(job.clone()));
        for result in store.results(job.number, 0) {
            let result = result?;
            matrix.add(&result);
            statuses.add(result);
        }
        Ok((matrix, statuses))
    };
    let (before, (matrix, after)) = insight::both(read_earlier, read_own)?;
    let changes = before.map(|before| compare(&job.name, &before, &after, &[]));
    Ok(matrix.finish(&changes.unwrap_or_default()))
}

fn badges(cell: &Cell) -> Markup {
    let remark = cell.remark();
    html! {
        @if remark == Some(Remark::ExpectedFailure) { (badge(&cell.verdict)) } @else { (badge(&cell.status)) }
        @match (cell.change, remark) {
            (Some(change), _) => { " " strong.change { (kind_in_words(change)) } }
            (None, Some(Remark::Improved | Remark::NeedlessSkip | Remark::NewSubtestFailure)) => { " " (badge(&cell.verdict)) }
            (None, _) => {}
        }
    }
}

pub fn body(store: &Store, job: &Job, from: usize) -> Result<Markup, StoreError> {
    let earlier = earlier_job(store, job)?;
    let matrix = read(store, job, earlier.as_ref())?;
    let (rows, next) = matrix.page(from);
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
            tbody { @for Row { test, cells } in rows { tr {
                th scope="row" { a href=(history_path(test)) { (test) } }
                @for (cell, class) in cells.iter().zip(&job.classes) { td { @match cell {
                    None if class.state == JobState::Running => "…",
                    None => (badge(&"absent")),
                    Some(cell) => a href=(trial_path(&job.id, cell.trial)) { (badges(cell)) },
                } } }
            } } }
        } }
        @if let Some(next) = next { p { a href={ "?from=" (next) } { "The next tests, of " (matrix.rows.len()) " →" } } }
    } })
}
