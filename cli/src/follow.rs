//! Following a job to its end, through coordinator restarts and Ctrl-C.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use farm_workload::model::{Job, JobId, JobState};
use farm_workload::wire::Wire;
use tokio_stream::StreamExt;

use crate::client::{Client, job_name};
use crate::error::{Error, Exit, at};
use crate::record::Record;
use crate::show::{self, Progress};

/// Long enough for a coordinator to be restarted.
const RECONNECT_FOR: Duration = Duration::from_secs(60);

/// The time that a command has spent without its coordinator.
#[derive(Default)]
pub struct Patience {
    lost_since: Option<Instant>,
}

impl Patience {
    /// Returns once there is a new connection. Gives `error` back unless it was a broken one.
    pub async fn reconnect(
        &mut self,
        client: &mut Client<'_>,
        mut error: Error,
    ) -> Result<(), Error> {
        while error.is_disconnection() {
            let announce = || {
                show::note("lost the coordinator; trying again");
                Instant::now()
            };
            if self.lost_since.get_or_insert_with(announce).elapsed() > RECONNECT_FOR {
                break;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            match Client::connect(client.settings).await {
                Ok(new) => {
                    *client = new;
                    return Ok(());
                }
                Err(next) => error = next,
            }
        }
        Err(error)
    }
}

/// Where `--results` goes.
pub struct ResultsFile(PathBuf);

impl ResultsFile {
    /// Finds out before the job, not after it, whether the file can be written. What it holds is
    /// kept until there is something to replace it with.
    pub fn prepare(path: Option<PathBuf>) -> Result<Option<Self>, Error> {
        let Some(path) = path else { return Ok(None) };
        let is_new = path.symlink_metadata().is_err();
        File::options().append(true).create(true).open(&path).map_err(at(&path))?;
        if is_new {
            std::fs::remove_file(&path).map_err(at(&path))?;
        }
        Ok(Some(Self(path)))
    }

    async fn write(&self, client: &Client<'_>, job: &JobId) -> Result<(), Error> {
        let mut results = client.results(job, false).await?;
        let mut file = BufWriter::new(File::create(&self.0).map_err(at(&self.0))?);
        while let Some(result) = results.try_next().await? {
            if result.trial.is_counted() {
                show::json_line(&mut file, &Record::of(&result)).map_err(at(&self.0))?;
            }
        }
        file.flush().map_err(at(&self.0))
    }
}

/// What comes after a job was submitted.
pub async fn started(
    client: &mut Client<'_>,
    job: Job,
    detach: bool,
    results: Option<ResultsFile>,
) -> Result<Exit, Error> {
    if detach {
        show::either(client.settings, &show::job_json(&job), || job.id.to_string())?;
        return Ok(Exit::Done);
    }
    to_end(client, &job, results).await
}

pub async fn to_end(
    client: &mut Client<'_>,
    job: &Job,
    results: Option<ResultsFile>,
) -> Result<Exit, Error> {
    // Listening starts before the job is announced, so that no Ctrl-C after that is missed.
    let mut interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let (id, mut progress, mut patience) = (&job.id, Progress::new(job), Patience::default());
    let following = async {
        loop {
            match watch(client, id, &mut progress, &mut patience, results.as_ref()).await {
                Err(error) => patience.reconnect(client, error).await?,
                ended => return ended,
            }
        }
    };
    let ended = tokio::select! {
        ended = following => Some(ended),
        _ = interrupts.recv() => None,
    };
    drop(progress);
    let Some(job) = ended.transpose()? else { return interrupted(client, id, results).await };
    // The exit code is the job's, even if nobody reads the table.
    match crate::jobs::print(client, &job).await {
        Err(error) if !error.is_closed_pipe() => Err(error),
        _ if job.state == JobState::Succeeded => Ok(Exit::Done),
        _ => Ok(Exit::Unsuccessful),
    }
}

async fn watch(
    client: &Client<'_>,
    id: &JobId,
    progress: &mut Progress,
    patience: &mut Patience,
    results: Option<&ResultsFile>,
) -> Result<Job, Error> {
    let mut states = client.api().watch_job(job_name(id)).await?.into_inner();
    while let Some(job) = states.message().await? {
        let job = Job::from_wire(job)?;
        patience.lost_since = None;
        if job.state != JobState::Running {
            if let Some(file) = results {
                file.write(client, id).await?;
            }
            return Ok(job);
        }
        progress.update(&job);
    }
    Err(tonic::Status::unavailable("the coordinator hung up").into())
}

async fn interrupted(
    client: &Client<'_>,
    id: &JobId,
    results: Option<ResultsFile>,
) -> Result<Exit, Error> {
    let short = id.short();
    if client.is_embedded() {
        client.api().pause_job(job_name(id)).await?;
        if let Some(file) = results {
            file.write(client, id).await?;
        }
        show::note(&format!(
            "\njob {short} is paused, with its results kept. Resume it with `farm wait {short}`"
        ));
    } else {
        show::note(&format!(
            "\njob {short} is still running. Follow it with `farm wait {short}`, or stop it with `farm cancel {short}`"
        ));
    }
    Ok(Exit::Interrupted)
}
