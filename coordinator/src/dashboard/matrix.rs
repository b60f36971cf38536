//! A conformance job: tests against device classes, with what changed on top.

use farm_report::diff::{JobStatuses, Relation, kind_in_words};
use farm_report::matrix::{Cell, Matrix, MatrixBuilder, Remark, Row};
use farm_workload::model::{Job, JobState};
use maud::{Markup, html};

use super::parts::{badge, class_heading, counts, history_path, job_path, progress, trial_path};
use crate::insight;
use crate::store::{Store, StoreError};

/// With its changes since `earlier`.
fn read(store: &Store, job: &Job, earlier: (&[Job], Relation)) -> Result<Matrix, StoreError> {
    let read_own = || {
        let (mut matrix, mut statuses) = (MatrixBuilder::new(job), JobStatuses::default());
        for result in store.results(job.number, 0) {
            let result = result?;
            matrix.add(&result);
            statuses.add(result);
        }
        Ok((statuses, matrix))
    };
    let (found, matrix) = insight::changes_since(store, earlier, job, read_own)?;
    Ok(matrix.finish(&found.changes))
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
    let (mut earlier, relation) = insight::jobs_before(store, job)?;
    if earlier.last().is_some_and(|job| job.pruned) {
        earlier.clear();
    }
    let matrix = read(store, job, (&earlier, relation))?;
    let (rows, next) = matrix.page(from);
    Ok(html! { section {
        @if let Some(earlier) = earlier.last() {
            p { "Changes since " a href=(job_path(&earlier.id)) { "job " (earlier.id.short()) } " come first, then what is not as it should be." }
        }
        div.scroll { table.matrix {
            thead { tr {
                th scope="col" { "Test" }
                @for class in &job.classes { th scope="col" {
                    (class_heading(class))
                    @if class.state == JobState::Running { (progress(class)) }
                    div { (counts(class)) }
                    @if class.trials() == 0 { small { (class.note) } }
                } }
            } }
            tbody { @for Row { test, cells } in rows { tr {
                th scope="row" { a href=(history_path(test)) { (test) } }
                @for (cell, class) in cells.iter().zip(&job.classes) { td { @match cell {
                    None if class.state == JobState::Running => "…",
                    None if class.state == JobState::Cancelled => (badge(&"cancelled")),
                    None => (badge(&"absent")),
                    Some(cell) => a href=(trial_path(&job.id, cell.trial)) { (badges(cell)) },
                } } }
            } } }
        } }
        @if let Some(next) = next { p { a href={ "?from=" (next) } { "The next tests, of " (matrix.rows.len()) " →" } } }
    } })
}
