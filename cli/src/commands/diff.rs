//! `farm diff`.

use farm_model::{Change, Omission};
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
    let mut paragraphs =
        vec![format!("{} → {}: {}", report.before, report.after, report.headline())];
    paragraphs.extend(report.changes.iter().map(entry));
    paragraphs.extend((report.unlisted > 0).then(|| format!("and {} more", report.unlisted)));
    paragraphs.extend(report.unfinished_parts().iter().map(|part| format!("UNFINISHED: {part}")));
    paragraphs.extend(report.omissions().iter().map(omission));
    paragraphs.extend(report.extent());
    paragraphs.join("\n\n")
}

fn omission(Omission { name, subject, device, detail, .. }: &Omission) -> String {
    format!("NOT COMPARED: {subject} in {name}, on {device}\n    {detail}")
}

fn entry(change: &Change) -> String {
    let Change { name, subject, device, detail, context, job, trial, .. } = change;
    let kind = kind_in_words(change.kind).to_uppercase();
    let subject = if subject.is_empty() { String::new() } else { format!("{subject} ") };
    let job_name = if name.is_empty() { String::new() } else { format!("in {name}, ") };
    let facts: String = context.iter().map(|fact| format!("\n    also changed: {fact}")).collect();
    let logs =
        trial.map_or(String::new(), |trial| format!("\n    farm logs {} {trial}", job.short()));
    format!("{kind}: {subject}{job_name}on {device}\n    {detail}{facts}{logs}")
}
