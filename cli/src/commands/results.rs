//! `farm results`.

use std::io::{BufWriter, Write};

use farm_client::values::one_of;
use farm_expr::describe;
use farm_model::text::milliseconds;
use farm_model::{Job, JobKind, Status, TrialResult};
use farm_report::result::{
    ResultLine, detail, in_hindsight, search_timing, sort_by_speed, sort_by_test,
};
use tokio_stream::StreamExt;

use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    /// Only trials with this status. Repeat it for several
    #[arg(long, value_parser = one_of::<Status>(), ignore_case = true)]
    status: Vec<Status>,
    /// Also the finals, and the checks of winners
    #[arg(long)]
    all: bool,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let job = client.job(&args.job).await?;
    let is_wanted = |result: &TrialResult| {
        (args.all || result.trial.is_listed())
            && (args.status.is_empty() || args.status.contains(&result.outcome.status))
    };
    let mut results = client.results(&job, false).await?;
    let mut out = BufWriter::new(std::io::stdout());
    let mut rows = Vec::new();
    while let Some(result) = results.try_next().await? {
        let Some(result) = Some(in_hindsight(&job, result)).filter(is_wanted) else { continue };
        match settings.output.json {
            true => terminal::json_line(&mut out, &ResultLine::of(&result))?,
            false => rows.push(result),
        }
    }
    match job.kind() {
        _ if settings.output.json => {}
        Some(JobKind::Conformance) => {
            sort_by_test(&mut rows);
            writeln!(out, "{}", tests(rows))?
        }
        Some(JobKind::Fuzzing) => writeln!(out, "{}", tests(rows))?,
        Some(JobKind::Tuning) | None => writeln!(out, "{}", configurations(&job, rows))?,
    }
    out.flush()?;
    Ok(Exit::Done)
}

fn configurations(job: &Job, mut results: Vec<TrialResult>) -> String {
    sort_by_speed(&mut results);
    let has_shapes = job.classes.iter().any(|class| class.shapes().len() > 1);
    let row = |result: &TrialResult| {
        let trial = result.trial.tuning().filter(|_| has_shapes);
        let problem = trial.map_or(String::new(), |trial| describe(&trial.problem) + ": ");
        vec![
            result.number.to_string(),
            result.device.to_string(),
            result.outcome.status.to_string(),
            search_timing(result).map_or(String::new(), |timing| milliseconds(timing.median_ms)),
            problem + &result.subject(),
            detail(result),
        ]
    };
    let header = ["TRIAL", "DEVICE", "STATUS", "TIME", "CONFIGURATION", "DETAIL"];
    terminal::table(&header, results.iter().map(row))
}

fn tests(results: Vec<TrialResult>) -> String {
    let row = |result: &TrialResult| {
        let outcome = &result.outcome;
        let took = Some(outcome.duration_ms()).filter(|ms| *ms > 0);
        vec![
            result.number.to_string(),
            if result.device.is_empty() { result.model.clone() } else { result.device.to_string() },
            result.subject(),
            outcome.status.to_string(),
            outcome.verdict().map(|verdict| verdict.to_string()).unwrap_or_default(),
            took.map(|ms| milliseconds(ms as f64)).unwrap_or_default(),
            outcome.detail.to_string(),
        ]
    };
    let header = ["TRIAL", "DEVICE", "TEST", "STATUS", "VERDICT", "TIME", "DETAIL"];
    terminal::table(&header, results.iter().map(row))
}
