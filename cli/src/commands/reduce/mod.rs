//! `farm reduce`: from a failed trial to a repro folder with a small kernel that fails alike.

mod bug_report;
mod cvise;
mod judge;
mod reducer;
mod start;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use farm_model::{Digest, JobRequest, Proposal, TrialResult};
use farm_plan::shrink::launches_of;
use farm_report::File;
use farm_report::repro::Repro;
use farm_spec::data::Fill;
use farm_spec::parse_milliseconds;
use tokio::time::{Instant, sleep_until};

pub use self::cvise::{AskArgs, ask};
use self::reducer::{Reducer, lines_in};
use self::start::Sessions;
use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::settings::Settings;
use crate::signals::StopSignals;
use crate::{files, stored, terminal};

const REPORT: &str = "REPORT.md";
/// The last part of the budget is for the sizes, which can shrink further once the code has.
const SHARE_FOR_SOURCE: f64 = 0.9;
const TIDY_WITHIN: Duration = Duration::from_secs(15);
const COMPILE_WITHIN_MS: u64 = 30_000;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    /// The trial's number, from `farm results`
    trial: u64,
    /// [default: reduced-JOB-TRIAL]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop after this long, with the smallest so far
    #[arg(long, value_name = "TIME", default_value = "4m 30s", value_parser = parse_milliseconds)]
    budget: u64,
    /// Deadline for one launch of a candidate
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_milliseconds)]
    timeout: u64,
    /// How many candidates to try at once
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    parallel: u8,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    cvise::require().await?;
    let (client, began) = (Arc::new(settings.connect().await?), Instant::now());
    let stored = stored::job(&client, &args.job, true).await?;
    let repro = Repro::of(&stored, args.trial)?;
    let folder = args
        .out
        .unwrap_or_else(|| format!("reduced-{}-{}", stored.job.id.short(), args.trial).into());
    files::check_empty_folder(&folder)?;
    let (failed, class) = (repro.result.clone(), repro.class.clone());
    if !failed.outcome.status.is_failure() || failed.trial.is_for_sanitizer() {
        return Err(Error::Usage(format!(
            "trial {} is no failure on a device: its status is {}",
            args.trial, failed.outcome.status
        )));
    }
    let (launches, index) =
        (launches_of(repro.work()), failed.outcome.culprit().unwrap_or(0) as usize);
    let program = launches
        .get(index)
        .and_then(|it| it.commands.programs().first())
        .filter(|it| it.constants.is_none());
    let program = program.ok_or_else(|| Error::Usage("only a launch of OpenCL C can be reduced; this trial is host code, a program or SPIR-V".into()))?;
    let digest = program.blob().cloned().unwrap_or_default();
    let bytes = match repro.blob(&digest) {
        Some(bytes) => bytes.to_vec(),
        None => client.download(&digest).await?,
    };
    let source = program.text(&String::from_utf8_lossy(&bytes));
    if source.len() > Proposal::MAX_SOURCE_BYTES {
        return Err(Error::Usage("the kernel is past the limit of 1 MiB for reducing".into()));
    }

    let compile_timeout_ms = Some(repro.work().deadlines.compile_ms.min(COMPILE_WITHIN_MS));
    let request = JobRequest {
        timeout_ms: Some(args.timeout),
        compile_timeout_ms,
        ..stored.definition.request.clone()
    };
    let mut sessions = Sessions {
        client: client.clone(),
        request,
        class: class.clone(),
        failed: failed.clone(),
        opened: Vec::new(),
    };
    let (mut stop, budget) = (StopSignals::new()?, Duration::from_millis(args.budget));
    let started = tokio::select! {
        started = sessions.start(launches, index, source.as_str().into()) => Some(started),
        () = stop.next() => None,
    };
    let (reducer, checks) = match started {
        Some(Ok((reducer, checks))) => (Arc::new(reducer), checks),
        other => {
            sessions.remove().await;
            return other.transpose().map(|_| Exit::Interrupted);
        }
    };
    checks.in_words().iter().for_each(|line| terminal::note(line));
    let shrunk = tokio::select! {
        shrunk = shrink(&reducer, began, budget, args.parallel.into()) => shrunk.map(|()| Exit::Done),
        () = stop.next() => Ok(Exit::Interrupted),
    };
    tokio::select! {
        () = tidy(&reducer) => {}
        () = stop.next() => {}
    }

    // Whatever stopped it, the best so far is kept.
    let (best, evidence) = (reducer.best(), reducer.evidence());
    let mut launch = reducer.judge.launch(&best)?;
    let outputs = launch.data.buffers.iter_mut().filter(|buffer| buffer.output);
    outputs
        .zip(&evidence.right_outputs)
        .for_each(|(buffer, right)| buffer.expected = Some(Fill::Blob(Digest::of(right))));
    let result = TrialResult { outcome: evidence.result.outcome, ..failed };
    let report = bug_report::markdown(&class.info, &best.source, &launch, &result.outcome, &checks);
    let repro = repro.in_place_of(
        &result,
        launch,
        [evidence.right_outputs, vec![best.source.as_bytes().into()]].concat(),
    );
    let mut blobs = HashMap::new();
    for digest in repro.missing_blobs() {
        blobs.insert(digest.clone(), client.download(&digest).await?);
    }
    files::write_all(&folder, [repro.files(blobs), vec![File::new(REPORT, report)]].concat())?;
    sessions.remove().await;

    let (before, after) = (lines_in(&String::from_utf8_lossy(&bytes)), lines_in(&best.source));
    let json = serde_json::json!({
        "folder": folder,
        "status": result.outcome.status,
        "detail": result.outcome.detail.to_string(),
        "lines_before": before,
        "lines": after,
        "tried": reducer.tried(),
        "passes_on": checks.other.as_ref().ok().map(|class| class.label()),
        "is_clean_under_oclgrind": checks.sanitizer.is_ok(),
    });
    settings.output.print(&json, || {
        let (outcome, report) = (&result.outcome, folder.join(REPORT));
        format!(
            "{before} lines became {after}, in {} tries\n{}: {}\n{}\n{}",
            reducer.tried(),
            outcome.status,
            outcome.detail,
            checks.in_words().join("\n"),
            report.display()
        )
    })?;
    shrunk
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
        let expanded = reducer.judge.launch(&best)?.commands.programs()[0]
            .words_in_code(&best.source)
            .join(" ");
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
    if let Ok(mut cvise) = cvise::Run::new() {
        drop(
            tokio::time::timeout(
                TIDY_WITHIN,
                cvise.run(reducer, &reducer.best().source, cvise::TIDY, 1),
            )
            .await,
        );
        reducer.prefer(cvise.source());
    }
}
