//! `farm retry`.

use crate::error::{Error, Exit};
use crate::flags::{Follow, JOB};
use crate::settings::Settings;
use crate::{files, follow};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    #[command(flatten)]
    follow: Follow,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    files::check_writable(args.follow.results.as_deref())?;
    let job = client.retry_job(&client.job(&args.job).await?).await?;
    follow::unless_detached(settings.output, &client, &job, &args.follow).await
}
