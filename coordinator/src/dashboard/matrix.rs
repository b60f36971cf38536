//! A conformance job: tests against device classes, with what changed on top.

use farm_model::{ChangeKind, Job, JobState, Verdict};
use farm_report::diff::{JobStatuses, Relation, kind_in_words};
use farm_report::matrix::{Cell, Matrix, MatrixBuilder, Remark, Row};
use maud::{Markup, html};
use strum::VariantNames;

use super::params::{Params, matches};
use super::parts::{badge, class_heading, class_progress, history_path, job_path, trial_path};
use crate::error::RequestError;
use crate::history;
use crate::store::{Store, StoreError};

const TESTS_SHOWN: usize = 200;

/// With its changes since `earlier`.
fn read(store: &Store, job: &Job, earlier: (&[Job], Relation)) -> Result<Matrix, StoreError> {
    let read_own = || {
        let mut matrix = MatrixBuilder::new(job);
        let mut statuses = JobStatuses::default();
        for result in store.results(job.number, 0) {
            let result = result?;
            matrix.add(&result);
            statuses.add(result);
        }
        Ok((statuses, matrix))
    };
    let (found, matrix) = history::changes_since(store, earlier, job, read_own)?;
    Ok(matrix.finish(&found.changes))
}

fn badges(cell: &Cell) -> Markup {
    html! {
        @match cell.remark() {
            None => (badge(&cell.status)),
            Some(Remark::Regression) if cell.change == Some(ChangeKind::NewFailure) => (badge(&cell.status)),
            Some(Remark::ExpectedFailure) => (badge(&cell.verdict)),
            Some(remark @ (Remark::OnSkipList | Remark::FlakySubtest)) => { (badge(&cell.status)) " " span.label { (remark) } }
            Some(Remark::KnownFlake | Remark::NeedlessSkip | Remark::Improved | Remark::Regression) => { (badge(&cell.status)) " " (badge(&cell.verdict)) }
        }
        @if let Some(change) = cell.change { " " strong.change { (kind_in_words(change)) } }
    }
}

pub fn body(store: &Store, job: &Job, params: &Params) -> Result<Markup, RequestError> {
    let (mut earlier, relation) = history::jobs_before(store, job)?;
    if earlier.last().is_some_and(|job| job.pruned) {
        earlier.clear();
    }
    let mut matrix = read(store, job, (&earlier, relation))?;
    let has_results = !matrix.rows.is_empty();
    matrix.filter(|test| matches(&test.to_lowercase(), params.text("q")), params.word("verdict")?);
    let (rows, pager) = params.page(&matrix.rows, TESTS_SHOWN)?;
    Ok(html! { section #matrix {
        form.filters #filters {
            (params.field("q", "Test"))
            (params.choice("verdict", "Verdict", "any", Verdict::VARIANTS))
            button { "Filter" }
        }
        @if let Some(earlier) = earlier.last() {
            p { "Changes since " a href=(job_path(&earlier.id)) { "job " (earlier.id.short()) } " come first, then what is not as it should be." }
        }
        div.scroll.pinned #tests tabindex="0" role="region" aria-label="Tests on each device class" { table.matrix {
            thead { tr {
                th scope="col" { "Test" }
                @for class in &job.classes { th scope="col" { (class_heading(class)) div { (class_progress(job, class)) } } }
            } }
            tbody { @for Row { test, cells } in rows { tr data-key=(test) {
                th scope="row" { a href=(history_path(test)) { (test) } }
                @for (cell, class) in cells.iter().zip(&job.classes) { td { @match cell {
                    None if class.state == JobState::Running => "…",
                    None if class.state == JobState::Cancelled => (badge(&"cancelled")),
                    None => (badge(&"absent")),
                    Some(cell) => a href=(trial_path(&job.id, cell.trial)) { (badges(cell)) },
                } } }
            } } }
        } }
        @if has_results && rows.is_empty() { p.empty { "No test matches." } }
        (pager)
    } })
}
