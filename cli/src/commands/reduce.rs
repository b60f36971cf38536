//! `farm reduce`: from a failed trial to a repro folder with a small kernel that fails alike.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use farm_client::reduce::{self, Options, REPORT, Reduced};
use farm_spec::parse_milliseconds;
use tokio::sync::Notify;

use crate::error::{Error, Exit};
use crate::files;
use crate::flags::JOB;
use crate::settings::Settings;
use crate::signals::StopSignals;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    /// The trial's number, from `farm results`
    trial: u64,
    /// [default: reduced-JOB-TRIAL]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Stop after this long, with the smallest so far
    #[arg(long, value_name = "TIME", default_value = "4m 30s", value_parser = parse_milliseconds)]
    budget: u64,
    /// Deadline for one launch of a candidate
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_milliseconds)]
    timeout: u64,
    /// How many candidates to try at once
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    parallel: u8,
}

#[derive(clap::Args)]
pub struct AskArgs {
    folder: PathBuf,
}

pub fn ask(AskArgs { folder }: AskArgs) -> Result<Exit, Error> {
    Ok(if reduce::ask(&folder)? { Exit::Done } else { Exit::Unsuccessful })
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = Arc::new(settings.connect().await?);
    let stored = client.stored_job(&args.job, true).await?;
    let usual = format!("reduced-{}-{}", stored.job.id.short(), args.trial);
    let folder = args.out.unwrap_or(usual.into());
    files::check_empty_folder(&folder)?;
    let budget = Duration::from_millis(args.budget);
    let options = Options { budget, timeout_ms: args.timeout, parallel: args.parallel.into() };
    let mut signals = StopSignals::new()?;
    let stop = Notify::new();
    let mut reducing = std::pin::pin!(reduce::reduce(&client, &stored, args.trial, options, &stop));
    let reduced = loop {
        tokio::select! {
            reduced = &mut reducing => break reduced?,
            () = signals.next() => stop.notify_one(),
        }
    };
    let Some(mut reduced) = reduced else { return Ok(Exit::Interrupted) };
    files::write_privately(&folder, std::mem::take(&mut reduced.files))?;
    let mut json = serde_json::json!(reduced);
    json["folder"] = serde_json::json!(folder);
    let Reduced { lines_before, lines, tried, status, detail, .. } = &reduced;
    settings.output.print(&json, || {
        let checks = reduced.checks.in_words().join("\n");
        let report = folder.join(REPORT).display().to_string();
        format!("{lines_before} lines became {lines}, in {tried} tries\n{status}: {detail}\n{checks}\n{report}")
    })?;
    reduced.failure.map_or(Ok(()), Err)?;
    Ok(if reduced.was_stopped { Exit::Interrupted } else { Exit::Done })
}
