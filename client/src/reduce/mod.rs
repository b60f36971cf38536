//! From a failed trial to a repro folder with a small kernel that fails alike.

mod cvise;
mod judge;
mod reducer;
mod start;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use farm_data::Fill;
use farm_model::{Digest, JobRequest, Proposal, Status, TrialResult};
use farm_report::reduce::{Checks, markdown};
use farm_report::repro::Repro;
use farm_report::{CannotReduce, File, StoredJob};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

pub use self::cvise::ask;
use self::reducer::{Reducer, lines_in};
use self::start::Sessions;
use crate::{Client, Error, Notice};

pub const REPORT: &str = "REPORT.md";
/// The last part of the budget is for the sizes, which can shrink further once the code has.
const SHARE_FOR_SOURCE: f64 = 0.9;
const TIDY_WITHIN: Duration = Duration::from_secs(15);
const COMPILE_WITHIN_MS: u64 = 30_000;

pub struct Options {
    pub budget: Duration,
    /// For one launch of a candidate.
    pub timeout_ms: u64,
    /// How many candidates are tried at once.
    pub parallel: usize,
}

/// The smallest kernel that was found.
#[derive(serde::Serialize)]
pub struct Reduced {
    pub status: Status,
    pub detail: String,
    pub lines_before: usize,
    pub lines: usize,
    pub tried: u64,
    passes_on: Option<String>,
    is_clean_under_oclgrind: bool,
    #[serde(skip)]
    pub checks: Checks,
    /// A repro folder, with a [`REPORT`].
    #[serde(skip)]
    pub files: Vec<File>,
    /// What broke the search off, if anything did.
    #[serde(skip)]
    pub failure: Option<Error>,
    #[serde(skip)]
    pub was_stopped: bool,
}

/// The job's results must have their logs. `stop` ends the search with the smallest kernel so far.
/// Returns `None` if that comes before the trial has failed again.
pub async fn reduce(
    client: &Arc<Client>,
    stored: &StoredJob,
    trial: u64,
    options: Options,
    stop: &Notify,
) -> Result<Option<Reduced>, Error> {
    cvise::require().await?;
    let began = Instant::now();
    let repro = Repro::of(stored, trial)?;
    let launch = repro.failing_launch()?;
    let program = launch.opencl_program().ok_or(CannotReduce::NotOpenClC)?;
    let digest = program.blob().cloned().unwrap_or_default();
    let bytes = match repro.blob(&digest) {
        Some(bytes) => bytes.to_vec(),
        None => client.download(&digest).await?,
    };
    let original = String::from_utf8_lossy(&bytes);
    let source = program.text(&original);
    if source.len() > Proposal::MAX_SOURCE_BYTES {
        return Err(CannotReduce::TooLarge.into());
    }
    let mut sessions = Sessions {
        client: client.clone(),
        request: JobRequest {
            timeout_ms: Some(options.timeout_ms),
            compile_timeout_ms: Some(repro.work().deadlines.compile_ms.min(COMPILE_WITHIN_MS)),
            ..stored.definition.request.clone()
        },
        class: repro.class.clone(),
        failed: repro.result.clone(),
        opened: Vec::new(),
    };
    let reduced = async {
        let (reducer, checks) = tokio::select! {
            started = sessions.start(launch, source.into()) => started?,
            () = stop.notified() => return Ok(None),
        };
        let reducer = Arc::new(reducer);
        checks.in_words().map(Notice::Checked).into_iter().for_each(&*client.on_notice);
        let shrunk = tokio::select! {
            shrunk = shrink(&reducer, began, options.budget, options.parallel) => Some(shrunk),
            () = stop.notified() => None,
        };
        tokio::select! {
            () = tidy(&reducer) => {}
            () = stop.notified() => {}
        }
        let outcome = reducer.evidence().result.outcome;
        Ok(Some(Reduced {
            files: files_of(&reducer, repro, &checks).await?,
            status: outcome.status,
            detail: outcome.detail.to_string(),
            lines_before: lines_in(&original),
            lines: lines_in(&reducer.best().source),
            tried: reducer.tried(),
            passes_on: checks.other.as_ref().ok().map(|class| class.label()),
            is_clean_under_oclgrind: checks.sanitizer.is_ok(),
            checks,
            was_stopped: shrunk.is_none(),
            failure: shrunk.and_then(Result::err),
        }))
    };
    let reduced = reduced.await;
    sessions.remove().await;
    reduced
}

async fn files_of(
    reducer: &Reducer,
    repro: Repro<'_>,
    checks: &Checks,
) -> Result<Vec<File>, Error> {
    let best = reducer.best();
    let evidence = reducer.evidence();
    let mut launch = reducer.judge.launch(&best)?;
    let outputs = launch.data.buffers.iter_mut().filter(|buffer| buffer.output);
    for (buffer, right) in outputs.zip(&evidence.right_outputs) {
        buffer.expected = Some(Fill::Blob(Digest::of(right)));
    }
    let result = TrialResult { outcome: evidence.result.outcome, ..repro.result.clone() };
    let report = markdown(&repro.class.info, &best.source, &launch, &result.outcome, checks);
    let added = [evidence.right_outputs, vec![best.source.as_bytes().into()]].concat();
    let repro = repro.in_place_of(&result, launch, added);
    let mut blobs = HashMap::new();
    for digest in repro.missing_blobs() {
        blobs.insert(digest.clone(), reducer.judge.client.download(&digest).await?);
    }
    Ok([repro.files(blobs), vec![File::new(REPORT, report)]].concat())
}

async fn shrink(
    reducer: &Arc<Reducer>,
    began: Instant,
    budget: Duration,
    at_once: usize,
) -> Result<(), Error> {
    let source = async {
        cvise::Run::new()?.run(reducer, &reducer.best().source, cvise::DROP_LINES, at_once).await?;
        // C-Vise cannot see into macros with arguments. By now, little is left for them to expand to.
        let best = reducer.best();
        let launch = reducer.judge.launch(&best)?;
        let expanded = launch.commands.programs()[0].words_in_code(&best.source).join(" ");
        let start =
            if reducer.try_source(expanded.clone()).await? { &expanded } else { &*best.source };
        cvise::Run::new()?.run(reducer, start, cvise::SHRINK, at_once).await
    };
    tokio::select! {
        ended = source => ended?,
        () = sleep_until(began + budget.mul_f64(SHARE_FOR_SOURCE)) => {}
    }
    tokio::time::timeout_at(began + budget, reducer.shrink_sizes()).await.unwrap_or(Ok(()))
}

/// Has C-Vise lay the code out. It is no loss if that fails.
async fn tidy(reducer: &Arc<Reducer>) {
    let Ok(mut cvise) = cvise::Run::new() else { return };
    let source = reducer.best().source;
    drop(tokio::time::timeout(TIDY_WITHIN, cvise.run(reducer, &source, cvise::TIDY, 1)).await);
    reducer.prefer(cvise.source());
}
