//! `farm cancel`.

use farm_model::JobState;

use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::settings::Settings;
use crate::{follow, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let job = client.cancel_job(&args.job).await?;
    if job.state != JobState::Cancelled {
        terminal::note(&format!("job {} had already finished", job.id.short()));
    }
    follow::print_report(settings.output, &client, &job).await?;
    Ok(Exit::Done)
}
