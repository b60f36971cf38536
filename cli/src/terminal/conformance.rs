//! A conformance job's report: each class, and then tests against classes.

use farm_model::{ClassReport, Job};
use farm_report::job::{failure, in_words, statuses};
use farm_report::matrix::{Cell, Excerpt, Explained, Matrix, Row};

use super::{heading, table};

pub fn report(job: &Job, matrix: &Matrix) -> String {
    let classes: String = (1..).zip(&job.classes).map(class_report).collect();
    let matrix = if matrix.rows.is_empty() { String::new() } else { matrix_report(job, matrix) };
    heading::of_job(job) + &classes + &matrix
}

/// `column` is the class's number in the matrix.
fn class_report((column, class): (usize, &ClassReport)) -> String {
    let mut lines = vec![
        format!("\n\n[{column}] {}", heading::of_class(class)),
        format!("tests: {}", statuses(class)),
    ];
    if let Some(tests) = class.tests().filter(|tests| !tests.baselines.is_empty()) {
        lines.push(format!("baseline: {}", tests.baselines.join(", ")));
        lines.push(format!("verdicts: {}", in_words(&tests.verdicts)));
    }
    lines.extend(class.is_reference().then(|| "the reference for the other drivers".into()));
    lines.extend(class.skipped.then(|| class.note.to_string()));
    lines.extend(failure(class).map(|why| format!("FAILED: {why}")));
    lines.join("\n    ")
}

fn matrix_report(job: &Job, matrix: &Matrix) -> String {
    let Excerpt { rows, more, untroubled, explained } = matrix.excerpt();
    let mut text = "\n".to_owned();
    if !rows.is_empty() {
        let column =
            |(n, class): (usize, &ClassReport)| format!("[{n}] {:.20}", class.short_label());
        let columns: Vec<_> = (1..).zip(&job.classes).map(column).collect();
        let header: Vec<_> =
            ["TEST"].into_iter().chain(columns.iter().map(String::as_str)).collect();
        text += &format!("\n{}", table(&header, rows.iter().map(row)));
    }
    if more > 0 {
        text += &format!("\nand {more} more like these");
    }
    if untroubled > 0 {
        let all = matrix.rows.len();
        text += &format!("\n{untroubled} of {all} tests passed or were skipped on every class");
    }
    if !explained.is_empty() {
        text += "\n";
        for Explained { test, column, trial, explanation } in explained {
            text += &format!("\n[{}] {test} (trial {trial}): {explanation:.400}", column + 1);
        }
        let job = job.id.short();
        text += &format!("\n\nSee `farm results {job}` and `farm logs {job} TRIAL`.");
    }
    text
}

fn row(row: &Row) -> Vec<String> {
    let cells = row.cells.iter().map(|result| result.as_ref().map_or("-".into(), cell));
    [row.test.to_string()].into_iter().chain(cells).collect()
}

fn cell(cell: &Cell) -> String {
    let status = cell.status;
    cell.remark().map_or(status.to_string(), |remark| format!("{status} ({remark})"))
}
