//! A result as users get it: one flat line of JSON.

use farm_workload::model::{Attempt, Stage, Status, Subtest, Timing, TrialResult, Verdict};
use farm_workload::value::Bindings;
use serde::Serialize;

use crate::show;

#[derive(Serialize)]
pub struct Record<'a> {
    trial: u64,
    stage: Stage,
    device: &'a str,
    class: &'a str,
    model: &'a str,
    driver: &'a str,
    kernel_hash: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Bindings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Bindings>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    subtests: &'a [Subtest],
    /// The answer was compared with a reference, and was right.
    verified: bool,
    #[serde(flatten)]
    timing: Option<Timing>,
    attempts: usize,
    detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finalists: Vec<Finalist<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reused_from: Option<&'a str>,
    elapsed_ms: u64,
    recorded_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<&'a [Attempt]>,
}

#[derive(Serialize)]
struct Finalist<'a> {
    parameters: &'a Bindings,
    #[serde(flatten)]
    timing: Option<Timing>,
}

impl<'a> Record<'a> {
    pub fn of(result: &'a TrialResult) -> Self {
        let (trial, outcome) = (&result.trial, &result.outcome);
        let is_test = matches!(trial.stage(), Stage::Test | Stage::Sample);
        let finalist = |(index, parameters): (usize, _)| Finalist {
            parameters,
            timing: outcome.timings().get(index).copied(),
        };
        Self {
            trial: result.number,
            stage: trial.stage(),
            device: &result.device,
            class: &result.class,
            model: &result.model,
            driver: &result.driver,
            kernel_hash: &result.kernel_hash,
            name: is_test.then_some(&trial.key),
            problem: (!is_test)
                .then(|| trial.tuning().map(|t| t.problem.clone()).unwrap_or_default()),
            parameters: (!is_test).then(|| trial.parameters().cloned().unwrap_or_default()),
            verdict: outcome.verdict(),
            duration_ms: is_test.then(|| outcome.duration_ms()),
            subtests: outcome.subtests(),
            status: outcome.status,
            verified: outcome.status == Status::Pass && !result.unverified,
            timing: outcome.timing().filter(|_| trial.stage() == Stage::Search),
            attempts: outcome.attempts.len(),
            detail: detail(result),
            finalists: trial
                .tuning()
                .into_iter()
                .flat_map(|t| t.step.finalists())
                .enumerate()
                .map(finalist)
                .collect(),
            reused_from: result.reused_from.as_deref(),
            elapsed_ms: result.elapsed_ms,
            recorded_at: show::date(result.recorded_at),
            history: None,
        }
    }

    pub fn with_history(result: &'a TrialResult) -> Self {
        Self { history: Some(&result.outcome.attempts), ..Self::of(result) }
    }
}

/// The outcome's detail. A pass that nothing was compared with says so, wherever it is shown.
pub fn detail(result: &TrialResult) -> String {
    let label =
        (result.unverified && result.outcome.status == Status::Pass).then_some("unverified");
    let parts = label.into_iter().chain([result.outcome.detail.as_str()]);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}
