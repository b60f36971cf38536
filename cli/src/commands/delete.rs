//! `farm delete`.

use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let job = settings.connect().await?.delete_job(&args.job).await?;
    let json = serde_json::json!({ "id": job.id, "name": job.name, "deleted": true });
    settings.output.print(&json, || format!("deleted job {} ({})", job.id.short(), job.name))?;
    Ok(Exit::Done)
}
