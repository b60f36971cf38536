//! `farm jobs`.

use farm_model::Job;
use farm_model::text::date;
use farm_report::job::{json, trials, verification_level};
use farm_report::winner::level_suffix;

use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 20)]
    limit: u32,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let jobs = settings.connect().await?.jobs(args.limit).await?;
    let header = ["JOB", "NAME", "OWNER", "STATE", "CLASSES", "TRIALS", "PRIORITY", "SUBMITTED"];
    let json: Vec<_> = jobs.iter().map(json).collect();
    settings.output.print(&json, || terminal::table(&header, jobs.iter().map(row)))?;
    Ok(Exit::Done)
}

fn row(job: &Job) -> Vec<String> {
    vec![
        job.id.short().to_owned(),
        job.name.clone(),
        job.owner.to_string(),
        format!("{}{}", job.state, level_suffix(verification_level(job))),
        job.classes.len().to_string(),
        trials(job).to_string(),
        job.priority.to_string(),
        date(job.submitted_at),
    ]
}
