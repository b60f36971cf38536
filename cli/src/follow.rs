//! What the commands that start or show a job share: progress, Ctrl-C, and the report at its end.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use farm_client::Client;
use farm_model::{Job, JobKind, JobState};
use farm_report::result::{ResultLine, in_hindsight};
use tokio::signal::unix::{SignalKind, signal};
use tokio_stream::StreamExt;

use crate::error::{Error, Exit};
use crate::flags::Follow;
use crate::stored;
use crate::terminal::progress::Progress;
use crate::terminal::{self, Output};

/// What comes after a job was submitted.
pub async fn unless_detached(
    output: Output,
    client: &Client,
    job: &Job,
    flags: &Follow,
) -> Result<Exit, Error> {
    if flags.detach {
        output.print(&farm_report::job::json(job), || job.id.to_string())?;
        return Ok(Exit::Done);
    }
    to_end(output, client, job, flags.results.as_deref()).await
}

pub async fn to_end(
    output: Output,
    client: &Client,
    job: &Job,
    results: Option<&Path>,
) -> Result<Exit, Error> {
    // Listening starts before the job is announced, so that no Ctrl-C after that is missed.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut progress = Progress::new(job);
    let following = async {
        let ended = client.follow_job(&job.id, |job| progress.update(job)).await?;
        client.with_reconnect(|| write_results(client, &ended, results)).await?;
        Ok::<_, Error>(ended)
    };
    let ended = tokio::select! {
        ended = following => Some(ended),
        _ = interrupts.recv() => None,
    };
    drop(progress);
    let Some(job) = ended.transpose()? else { return interrupted(client, job, results).await };
    // The exit code is the job's, even if nobody reads the table.
    match print_report(output, client, &job).await {
        Err(error) if !error.is_closed_pipe() => Err(error),
        _ if job.state == JobState::Succeeded => Ok(Exit::Done),
        _ => Ok(Exit::Unsuccessful),
    }
}

pub async fn print_report(output: Output, client: &Client, job: &Job) -> Result<(), Error> {
    let json = farm_report::job::json(job);
    let text = match job.kind() {
        _ if output.json => String::new(),
        Some(JobKind::Conformance) => {
            terminal::conformance::report(job, &stored::matrix(client, job).await?)
        }
        Some(JobKind::Fuzzing) => terminal::fuzzing::report(job),
        Some(JobKind::Tuning) | None => terminal::tuning::report(job),
    };
    output.print(&json, || text)
}

async fn write_results(
    client: &Client,
    job: &Job,
    path: Option<&Path>,
) -> Result<(), farm_client::Error> {
    let Some(path) = path else { return Ok(()) };
    let at_path = |source| farm_client::Error::at(path)(source);
    let mut results = client.results(job, false).await?;
    let mut file = BufWriter::new(File::create(path).map_err(at_path)?);
    while let Some(result) = results.try_next().await? {
        if result.trial.is_listed() {
            terminal::json_line(&mut file, &ResultLine::of(&in_hindsight(job, result)))
                .map_err(at_path)?;
        }
    }
    file.flush().map_err(at_path)
}

async fn interrupted(client: &Client, job: &Job, results: Option<&Path>) -> Result<Exit, Error> {
    let short = job.id.short();
    if client.is_embedded() {
        write_results(client, &client.pause_job(&job.id).await?, results).await?;
        terminal::note(&format!(
            "\njob {short} is paused, with its results kept. Resume it with `farm wait {short}`"
        ));
    } else {
        terminal::note(&format!(
            "\njob {short} is still running. Follow it with `farm wait {short}`, or stop it with `farm cancel {short}`"
        ));
    }
    Ok(Exit::Interrupted)
}
