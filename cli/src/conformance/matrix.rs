//! A conformance job's results as tables: tests against device classes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use farm_workload::model::{Job, Outcome, Stage, Status, TrialKey, TrialResult, Verdict};
use tokio_stream::StreamExt;

use crate::client::Client;
use crate::error::Error;
use crate::show;

/// A longer matrix leaves out the tests that gave no class any trouble.
const ROWS_OF_A_SMALL_SUITE: usize = 30;
const MAX_ROWS: usize = 200;
const MAX_EXPLAINED: usize = 50;

/// What follows a job's summary. Empty unless it is a conformance job.
pub async fn matrix(client: &Client<'_>, job: &Job) -> Result<String, Error> {
    if client.settings.json || job.kind() != Some(farm_workload::model::JobKind::Conformance) {
        return Ok(String::new());
    }
    let mut tests: BTreeMap<TrialKey, Vec<Option<TrialResult>>> = BTreeMap::new();
    let mut results = client.results(&job.id, false).await?;
    while let Some(result) = results.try_next().await? {
        let column = job.classes.iter().position(|class| class.class == result.class);
        if let (Stage::Test, Some(column)) = (result.trial.stage(), column) {
            let row = tests.entry(result.trial.key.clone());
            row.or_insert_with(|| vec![None; job.classes.len()])[column] = Some(result);
        }
    }
    if tests.is_empty() {
        return Ok(String::new());
    }
    let gravest =
        |row: &[Option<TrialResult>]| row.iter().flatten().map(|r| verdict(&r.outcome)).max();
    let all = tests.len();
    let mut rows: Vec<_> = tests.into_iter().collect();
    rows.retain(|(_, row)| all <= ROWS_OF_A_SMALL_SUITE || gravest(row) > Some(Verdict::Skip));
    rows.sort_by_key(|(_, row)| Reverse(gravest(row).filter(|verdict| *verdict > Verdict::Skip)));
    let uneventful = all - rows.len();

    let columns =
        (1..).zip(&job.classes).map(|(n, class)| format!("[{n}] {:.20}", class.info.name));
    let header: Vec<_> = ["TEST".to_owned()].into_iter().chain(columns).collect();
    let line = |(name, row): &(TrialKey, Vec<Option<TrialResult>>)| {
        let cells =
            row.iter().map(|result| result.as_ref().map_or("-".into(), |r| cell(&r.outcome)));
        [name.to_string()].into_iter().chain(cells).collect()
    };
    let mut text = "\n".to_owned();
    if !rows.is_empty() {
        let header: Vec<_> = header.iter().map(String::as_str).collect();
        text += &format!("\n{}", show::table(&header, rows.iter().take(MAX_ROWS).map(line)));
    }
    if rows.len() > MAX_ROWS {
        text += &format!("\nand {} more like these", rows.len() - MAX_ROWS);
    }
    if uneventful > 0 {
        text += &format!("\n{uneventful} of {all} tests passed or were skipped on every class");
    }

    let cells = rows.iter().flat_map(|(_, row)| (1..).zip(row));
    let news = cells.filter_map(|(column, result)| Some((column, result.as_ref()?)));
    let news: Vec<_> =
        news.filter(|(_, result)| verdict(&result.outcome) >= Verdict::Flake).collect();
    if !news.is_empty() {
        text += "\n";
        for (column, TrialResult { number, trial, outcome, .. }) in news.iter().take(MAX_EXPLAINED)
        {
            text +=
                &format!("\n[{column}] {} (trial {number}): {:.400}", trial.key, explain(outcome));
        }
        let job = job.id.short();
        text += &format!("\n\nSee `farm results {job}` and `farm logs {job} TRIAL`.");
    }
    Ok(text)
}

pub fn verdict(outcome: &Outcome) -> Verdict {
    outcome.verdict().unwrap_or(Verdict::Missing)
}

fn cell(outcome: &Outcome) -> String {
    let remark = match verdict(outcome) {
        Verdict::Skip if outcome.status != Status::Skip => " (skip list)",
        Verdict::Flake if outcome.status != Status::Flake => " (flaky subtest)",
        Verdict::Pass | Verdict::Skip | Verdict::Flake | Verdict::Missing => "",
        Verdict::ExpectedFail => " (expected)",
        Verdict::KnownFlake => " (known flake)",
        Verdict::NeedlessSkip => " (NEEDLESS SKIP)",
        Verdict::Improvement => " (IMPROVED)",
        Verdict::Regression => " (NEW)",
    };
    format!("{}{remark}", outcome.status)
}

/// What happened, and what it means for the baseline, on one line.
pub fn explain(outcome: &Outcome) -> String {
    let mut parts = vec![outcome.status.to_string(), outcome.detail.replace('\n', " ")];
    match verdict(outcome) {
        Verdict::NeedlessSkip => parts.push("its skip is no longer needed".into()),
        Verdict::Improvement => {
            parts.push("better than the baseline says; update it with `farm baseline`".into())
        }
        _ => {}
    }
    let news = outcome.subtests().iter().filter(|subtest| subtest.verdict >= Verdict::Flake);
    let is_told =
        |name: &str, verdict| verdict == Verdict::Regression && outcome.detail.contains(name);
    let news = news.filter(|subtest| !is_told(&subtest.name, subtest.verdict)).take(5);
    parts.extend(news.map(|sub| format!("@{}: {} ({})", sub.name, sub.status, sub.verdict)));
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

/// One row for each test on each class, for `farm results`.
pub fn listing(mut results: Vec<TrialResult>) -> String {
    results.sort_by_key(|result| (result.trial.key.clone(), result.class.clone()));
    let row = |result: &TrialResult| {
        let outcome = &result.outcome;
        let took = Some(outcome.duration_ms()).filter(|ms| *ms > 0);
        vec![
            result.number.to_string(),
            if result.device.is_empty() { result.model.clone() } else { result.device.to_string() },
            result.subject(),
            outcome.status.to_string(),
            outcome.verdict().map(|verdict| verdict.to_string()).unwrap_or_default(),
            took.map(|ms| show::milliseconds(ms as f64)).unwrap_or_default(),
            outcome.detail.clone(),
        ]
    };
    let header = ["TRIAL", "DEVICE", "TEST", "STATUS", "VERDICT", "TIME", "DETAIL"];
    show::table(&header, results.iter().map(row))
}
