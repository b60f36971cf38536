//! `farm logs`.

use std::io::{BufWriter, Write};

use farm_model::text::plain;
use farm_report::result::{ResultLine, has_log, log};
use tokio_stream::StreamExt;

use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    /// Only the trial with this number, from `farm results`
    trial: Option<u64>,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let job = client.job(&args.job).await?;
    let mut results = client.results(&job, true).await?;
    let mut out = BufWriter::new(std::io::stdout());
    let mut shown = 0;
    while let Some(result) = results.try_next().await? {
        if !args.trial.map_or_else(|| has_log(&result), |number| number == result.number) {
            continue;
        }
        shown += 1;
        match settings.output.json {
            true => terminal::json_line(&mut out, &ResultLine::with_attempts(&result))?,
            false => writeln!(out, "{}", plain(&log(&result)))?,
        }
    }
    out.flush()?;
    match (shown, args.trial) {
        (0, Some(number)) => Err(farm_report::Error::NoSuchTrial { job: job.id, number })?,
        (0, None) => terminal::note("no trial failed or printed anything"),
        _ => {}
    }
    Ok(Exit::Done)
}
