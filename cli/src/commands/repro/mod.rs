//! `farm repro`: writes a folder that reproduces one trial, or runs such a folder.

mod run;

use std::collections::HashMap;
use std::path::PathBuf;

use farm_report::repro::{Repro, folder_name};

use crate::error::{Error, Exit};
use crate::files;
use crate::flags::JOB;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB, required_unless_present = "run", requires = "trial")]
    job: Option<String>,
    /// The trial's number, from `farm results`
    trial: Option<u64>,
    /// [default: repro-JOB-TRIAL]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run this folder's trial on this host
    #[arg(long, value_name = "DIR", conflicts_with_all = ["job", "out"])]
    run: Option<PathBuf>,
    /// Run it on this device, not on one like the original
    #[arg(long, value_name = "SELECTOR", requires = "run")]
    on: Vec<String>,
    /// Run it under a debugger
    #[arg(long, value_name = "COMMAND", requires = "run", num_args = 0..=1, default_missing_value = "gdb --args")]
    debugger: Option<String>,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    match (args.run, args.job, args.trial) {
        (Some(folder), ..) => run::folder(settings, &folder, &args.on, args.debugger).await,
        (_, Some(job), Some(trial)) => write(settings, &job, trial, args.out).await,
        _ => Err(Error::Usage("name a job and a trial, or a folder with --run".into())),
    }
}

async fn write(
    settings: &Settings,
    job: &str,
    trial: u64,
    out: Option<PathBuf>,
) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let stored = client.stored_job(job, true).await?;
    let (repro, mut blobs) = (Repro::of(&stored, trial)?, HashMap::new());
    for digest in repro.missing_blobs() {
        blobs.insert(digest.clone(), client.download(&digest).await?);
    }
    let folder = out.unwrap_or_else(|| folder_name(&stored.job.id, trial).into());
    files::check_empty_folder(&folder)?;
    files::write_privately(&folder, repro.files(blobs))?;
    let json = serde_json::json!({ "folder": folder });
    settings.output.print(&json, || folder.display().to_string())?;
    Ok(Exit::Done)
}
