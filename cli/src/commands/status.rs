//! `farm status`.

use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::follow;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    follow::print_report(settings.output, &client, &client.job(&args.job).await?).await?;
    Ok(Exit::Done)
}
