//! `farm history`.

use farm_model::Timeline;
use farm_model::text::{date, milliseconds};
use farm_report::history::{HistoryReport, Point};

use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A test's name, a tuning job's such as `sgemm`, or that of a job in a sweep
    name: String,
    /// Only this sweep's nights
    #[arg(long)]
    sweep: Option<String>,
}

pub async fn run(settings: &Settings, Args { name, sweep }: Args) -> Result<Exit, Error> {
    let timelines = settings.connect().await?.history(&name, sweep).await?;
    if timelines.is_empty() {
        let why = format!("no test, kernel or sweep entry named `{name}` has a result");
        return Err(Error::Usage(why));
    }
    let text = || timelines.iter().map(section).collect::<Vec<_>>().join("\n\n");
    settings.output.print(&timelines, text)?;
    Ok(Exit::Done)
}

fn section(timeline: &Timeline) -> String {
    let header = ["RUN", "WHEN", "DRIVER", "STATUS", "TIME", ""];
    let table = terminal::table(&header, HistoryReport::of(timeline).excerpt().map(row));
    format!("{} on {}\n{}\n{table}", timeline.subject, timeline.device, timeline.summary)
}

fn row(point: &Point) -> Vec<String> {
    let first_bad = point.is_first_bad.then(|| "← first bad".to_owned());
    vec![
        point.label.clone(),
        date(point.moment.at),
        point.moment.driver_label(),
        point.status.clone(),
        point.moment.timing.as_ref().map_or(String::new(), |timing| milliseconds(timing.median_ms)),
        Vec::from_iter(first_bad.into_iter().chain(point.remarks())).join("; "),
    ]
}
