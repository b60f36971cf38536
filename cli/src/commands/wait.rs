//! `farm wait`.

use std::path::PathBuf;

use farm_model::JobState;

use crate::error::{Error, Exit};
use crate::flags::{JOB, RESULTS};
use crate::settings::Settings;
use crate::{files, follow};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    #[arg(long, value_name = "FILE", help = RESULTS)]
    results: Option<PathBuf>,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    files::check_writable(args.results.as_deref())?;
    let job = client.job(&args.job).await?;
    if job.state == JobState::Paused {
        client.resume_job(&job.id).await?;
    }
    follow::to_end(settings.output, &client, &job, args.results.as_deref()).await
}
