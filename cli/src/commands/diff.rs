//! `farm diff`.

use farm_model::Change;
use farm_report::diff::{DiffReport, kind_in_words};

use crate::error::{Error, Exit};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// Two jobs, or two nights as SWEEP/NUMBER. One alone is compared with the one before it
    #[arg(required = true, num_args = 1..=2, value_name = "JOB|NIGHT")]
    jobs: Vec<String>,
}

pub async fn run(settings: &Settings, Args { mut jobs }: Args) -> Result<Exit, Error> {
    let (after, before) = (jobs.pop().unwrap_or_default(), jobs.pop());
    let diff = settings.connect().await?.diff(before, after).await?;
    let report = DiffReport::of(&diff);
    settings.output.print(&diff, || text(&report))?;
    Ok(if report.has_alarms() { Exit::Unsuccessful } else { Exit::Done })
}

fn text(report: &DiffReport) -> String {
    let changes: String = report.changes.iter().map(entry).collect();
    let more = match report.unlisted {
        0 => String::new(),
        unlisted => format!("\n\nand {unlisted} more"),
    };
    let cancelled = |job| format!("\n\nUNFINISHED: {job} was cancelled");
    let unfinished: String = report.unfinished.iter().map(cancelled).collect();
    format!("{} → {}: {}{changes}{more}{unfinished}", report.before, report.after, report.summary())
}

fn entry(change: &Change) -> String {
    let Change { name, subject, device, detail, context, job, trial, .. } = change;
    let kind = kind_in_words(change.kind).to_uppercase();
    let subject = if subject.is_empty() { String::new() } else { format!("{subject} ") };
    let facts: String = context.iter().map(|fact| format!("\n    also changed: {fact}")).collect();
    let logs =
        trial.map_or(String::new(), |trial| format!("\n    farm logs {} {trial}", job.short()));
    format!("\n\n{kind}: {subject}in {name}, on {device}\n    {detail}{facts}{logs}")
}
