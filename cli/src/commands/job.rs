//! `farm status`, `wait`, `cancel`, `delete` and `retry`: each is one call on one job.

use std::path::PathBuf;

use farm_model::JobState;

use crate::error::{Error, Exit};
use crate::flags::{Follow, JOB, RESULTS};
use crate::settings::Settings;
use crate::{files, follow, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
}

#[derive(clap::Args)]
pub struct WaitArgs {
    #[arg(help = JOB)]
    job: String,
    #[arg(long, value_name = "FILE", help = RESULTS)]
    results: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct RetryArgs {
    #[arg(help = JOB)]
    job: String,
    #[command(flatten)]
    follow: Follow,
}

pub async fn status(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    follow::print_report(settings.output, &client, &client.job(&args.job).await?).await?;
    Ok(Exit::Done)
}

pub async fn wait(settings: &Settings, args: WaitArgs) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    files::check_writable(args.results.as_deref())?;
    let job = client.job(&args.job).await?;
    if job.state == JobState::Paused {
        client.resume_job(&job.id).await?;
    }
    follow::to_end(settings.output, &client, &job, args.results.as_deref()).await
}

pub async fn cancel(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let job = client.cancel_job(&args.job).await?;
    if job.state != JobState::Cancelled {
        terminal::note(&format!("job {} had already finished", job.id.short()));
    }
    follow::print_report(settings.output, &client, &job).await?;
    Ok(Exit::Done)
}

pub async fn delete(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let job = settings.connect().await?.delete_job(&args.job).await?;
    let json = serde_json::json!({ "id": job.id, "name": job.name, "deleted": true });
    settings.output.print(&json, || format!("deleted job {} ({})", job.id.short(), job.name))?;
    Ok(Exit::Done)
}

pub async fn retry(settings: &Settings, args: RetryArgs) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    files::check_writable(args.follow.results.as_deref())?;
    let job = client.retry_job(&client.job(&args.job).await?).await?;
    follow::unless_detached(settings.output, &client, &job, &args.follow).await
}
