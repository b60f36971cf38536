//! One trial's result: as a flat line of JSON, and in words.

use std::borrow::Cow;

use farm_expr::Bindings;
use farm_model::text::{date, milliseconds};
use farm_model::{
    Attempt, CircumstanceKind, ClassReport, Digest, Job, Outcome, Reason, Stage, Status, Subtest,
    TestStep, Timing, TrialResult, TuningStep, TuningTrial, Verdict, VerificationLevel,
};
use serde::Serialize;

const SUBTESTS_EXPLAINED: usize = 5;

#[derive(Serialize)]
pub struct ResultLine<'a> {
    trial: u64,
    stage: Stage,
    device: &'a str,
    class: &'a str,
    model: &'a str,
    driver: &'a str,
    build: &'a str,
    kernel_hash: &'a str,
    /// Of the source that a session's caller gave for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    own_source_hash: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Cow<'a, Bindings>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<Cow<'a, Bindings>>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    subtests: &'a [Subtest],
    /// The answer was compared with an independent one, and nothing shows it wrong.
    verified: bool,
    /// What a configuration's pass shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    verification: Option<VerificationLevel>,
    #[serde(flatten)]
    timing: Option<Timing>,
    attempts: usize,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a Reason>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finalists: Vec<Finalist<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reused_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    passed_on_twin: Option<&'a str>,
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

impl<'a> ResultLine<'a> {
    pub fn of(result: &'a TrialResult) -> Self {
        let trial = &result.trial;
        let outcome = &result.outcome;
        // Every line that is not a test's has both keys, even if they are empty.
        let or_empty = |values: Option<_>| values.map_or(Cow::default(), Cow::Borrowed);
        let tuning = trial.tuning();
        let is_test = matches!(trial.test_step(), Some(TestStep::Test | TestStep::Sample))
            || trial.fuzz_step().is_some();
        let name = is_test.then_some(&*trial.key);
        let finalists = tuning.map_or(&[][..], |own| own.step.finalists());
        // Real calls have several times for each, which the job's report gives.
        let has_own_times = tuning.is_some_and(|own| !matches!(own.step, TuningStep::Calls(_)));
        let finalist = |(index, parameters): (usize, _)| Finalist {
            parameters,
            timing: outcome.timings().get(index).filter(|_| has_own_times).cloned(),
        };
        Self {
            trial: result.number,
            stage: trial.stage(),
            device: &result.device,
            class: &result.class,
            model: &result.model,
            driver: &result.driver,
            build: &result.build,
            passed_on_twin: result.passed_on_twin.as_deref(),
            kernel_hash: &result.kernel_hash,
            own_source_hash: trial.own_source().map(Digest::of),
            name,
            problem: (!is_test).then(|| or_empty(tuning.map(|own| &own.problem))),
            parameters: (!is_test).then(|| or_empty(tuning.and_then(|own| own.step.parameters()))),
            verdict: outcome.verdict(),
            duration_ms: name.map(|_| outcome.duration_ms()),
            subtests: outcome.subtests(),
            status: outcome.status,
            verified: is_verified(result),
            verification: result.verification_level().filter(|_| trial.tuning().is_some()),
            timing: search_timing(result),
            attempts: outcome.attempts.len(),
            detail: detail(result),
            reason: Some(&outcome.detail).filter(|reason| !reason.is_empty()),
            finalists: finalists.iter().enumerate().map(finalist).collect(),
            reused_from: result.reused_from.as_deref(),
            elapsed_ms: result.elapsed_ms,
            recorded_at: date(result.recorded_at),
            history: None,
        }
    }

    pub fn with_attempts(result: &'a TrialResult) -> Self {
        Self { history: Some(&result.outcome.attempts), ..Self::of(result) }
    }
}

/// A search's result as the job has come to see it. A pass is a failure once the configuration has
/// been dropped, and is worth no more than its configuration's record says.
pub fn in_hindsight(job: &Job, mut result: TrialResult) -> TrialResult {
    let Some(class) = job.classes.iter().find(|class| class.class == result.class) else {
        return result;
    };
    limit_to_record(class, &mut result);
    if let Some(TuningTrial { shape, step: TuningStep::Search(parameters), .. }) =
        result.trial.tuning()
        && let Some(shape) = class.shapes().get(*shape)
        && let Some(dropped) =
            shape.dropped.iter().find(|dropped| dropped.parameters == *parameters)
    {
        result.outcome.detail = dropped.detail.clone().with(CircumstanceKind::Dropped, "");
        if !dropped.on_other_shape {
            result.outcome.status = dropped.status;
        }
    }
    result
}

/// Whether what a final or a check rejects is out of this shape's running.
pub(crate) fn counts_for_shape(class: &ClassReport, late: &TrialResult, shape: usize) -> bool {
    late.rejects_for_all_shapes() && !class.has_many_kernels()
        || late.trial.tuning().is_some_and(|tuning| tuning.shape == shape)
}

pub(crate) fn limit_to_record(class: &ClassReport, result: &mut TrialResult) {
    let recorded = result.trial.tuning().and_then(|trial| {
        let shape = class.shapes().get(trial.shape)?;
        let parameters = trial.step.parameters()?;
        // A pass on this shape has not shown the fault that it was dropped for.
        let is_dropped = shape.dropped.iter().any(|dropped| dropped.parameters == *parameters);
        Some(if is_dropped {
            VerificationLevel::Unverified
        } else {
            class.verification(shape, parameters).level
        })
    });
    result.verification = result.verification.max(recorded).max(Some(class.verification_level()));
}

pub(crate) fn is_verified(result: &TrialResult) -> bool {
    result.verification_level().is_some_and(VerificationLevel::is_verified)
}

/// A configuration's own time. Finals and checks have none.
pub fn search_timing(result: &TrialResult) -> Option<Timing> {
    let is_search = matches!(result.trial.tuning()?.step, TuningStep::Search(_));
    result.outcome.timing().filter(|_| is_search)
}

/// Orders a tuning job's trials: each class and problem together, best first.
pub fn sort_by_speed(results: &mut [TrialResult]) {
    results.sort_by_cached_key(|result| {
        let time = search_timing(result).map_or(u64::MAX, |timing| timing.cost().to_bits());
        (result.class.clone(), result.trial.tuning().map(|trial| trial.shape), time)
    });
}

/// Orders a conformance job's trials: each test's classes together.
pub fn sort_by_test(results: &mut [TrialResult]) {
    results.sort_by_cached_key(|result| (result.trial.key.clone(), result.class.clone()));
}

/// The outcome's detail. A pass that is less than verified says so, wherever it is shown.
pub fn detail(result: &TrialResult) -> String {
    let level = result.verification_level().filter(|level| !level.is_verified());
    let label = level.map(VerificationLevel::in_words);
    let disturbed = result.outcome.timings().first().filter(|timing| timing.is_disturbed());
    let disturbed = disturbed.map(|timing| format!("disturbed: {}", timing.disturbed));
    let own = result.outcome.detail.to_string();
    let parts = label.into_iter().chain([&*own]).chain(disturbed.as_deref());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// Whether it did not pass at once, or printed something.
pub fn has_log(result: &TrialResult) -> bool {
    let Outcome { status, attempts, .. } = &result.outcome;
    *status != Status::Pass
        || attempts.len() > 1
        || attempts.iter().any(|attempt| !attempt.log.is_empty())
}

/// The result and each attempt at it, with what they printed.
pub fn log(result: &TrialResult) -> String {
    let number = result.number;
    let Outcome { status, attempts, .. } = &result.outcome;
    let subject = result.subject_with_problem();
    let mut text = format!("trial {number}, {subject}: {status} {}\n", detail(result));
    for (number, attempt @ Attempt { device, status, detail, .. }) in (1..).zip(attempts) {
        let took = milliseconds(attempt.duration_ms as f64);
        text += &format!("  attempt {number} on {device}, {took}: {status} {detail}\n");
        text.extend(attempt.log.lines().map(|line| format!("    | {line}\n")));
    }
    text
}

/// Of a test.
pub(crate) fn verdict(outcome: &Outcome) -> Verdict {
    outcome.verdict().unwrap_or(Verdict::Missing)
}

/// What happened to a test, and what it means for the baseline, on one line.
pub(crate) fn explain_test(outcome: &Outcome) -> String {
    let detail = outcome.detail.to_string();
    let mut parts = vec![outcome.status.to_string(), detail.replace('\n', " ")];
    match verdict(outcome) {
        Verdict::NeedlessSkip => parts.push("its skip is no longer needed".into()),
        Verdict::Improvement => {
            parts.push("better than the baseline says; update it with `farm baseline`".into())
        }
        _ => {}
    }
    let is_in_detail =
        |sub: &Subtest| sub.verdict == Verdict::Regression && detail.contains(&sub.name);
    let notable =
        outcome.subtests().iter().filter(|sub| sub.verdict >= Verdict::Flake && !is_in_detail(sub));
    let notable = notable.take(SUBTESTS_EXPLAINED);
    parts.extend(notable.map(|sub| format!("@{}: {} ({})", sub.name, sub.status, sub.verdict)));
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}
