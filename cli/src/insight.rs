//! `farm diff`, `history`, `best` and `dashboard`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use farm_proto::v1::{BestRequest, DashboardRequest, DiffRequest, HistoryRequest};
use farm_workload::model::{Best, Change, Diff, Moment, Status, Timeline};
use farm_workload::value::describe;
use farm_workload::wire::Wire;

use crate::client::Client;
use crate::error::{Error, Exit};
use crate::{services, show};

const MOMENTS_SHOWN: usize = 14;

pub async fn diff(client: &Client<'_>, mut names: Vec<String>) -> Result<Exit, Error> {
    let (after, before) = (names.pop().unwrap_or_default(), names.pop().unwrap_or_default());
    let diff = Diff::from_wire(
        client.sweeps().get_diff(DiffRequest { before, after }).await?.into_inner(),
    )?;
    let entry = |change: &Change| {
        let subject =
            if change.subject.is_empty() { String::new() } else { format!("{} ", change.subject) };
        let context: String =
            change.context.iter().map(|fact| format!("\n    also changed: {fact}")).collect();
        let trial = change.trial.map_or(String::new(), |trial| {
            format!("\n    farm logs {} {trial}", change.job.short())
        });
        let kind = change.kind.words().to_uppercase();
        format!(
            "\n\n{kind}: {subject}in {}, on {}\n    {}{context}{trial}",
            change.name, change.device, change.detail
        )
    };
    show::either(client.settings, &diff, || {
        let more = if diff.unlisted() > 0 {
            format!("\n\nand {} more", diff.unlisted())
        } else {
            String::new()
        };
        format!(
            "{} → {}: {}{}{more}",
            diff.before,
            diff.after,
            diff.summary(),
            diff.changes.iter().map(entry).collect::<String>()
        )
    })?;
    Ok(if diff.has_alarms() { Exit::Unsuccessful } else { Exit::Done })
}

pub async fn history(
    client: &Client<'_>,
    name: String,
    sweep: Option<String>,
) -> Result<Exit, Error> {
    let request = HistoryRequest { name: name.clone(), sweep: sweep.unwrap_or_default() };
    let timelines: Vec<Timeline> =
        Wire::from_wire(client.sweeps().get_history(request).await?.into_inner().timelines)?;
    if timelines.is_empty() {
        return Err(Error::Usage(format!(
            "no test, kernel or sweep entry named `{name}` has a result"
        )));
    }
    let section = |timeline: &Timeline| {
        let first_bad = timeline.first_bad.map(|index| index as usize);
        // The latest, and the step from good to bad however long ago it was.
        let is_shown = |index: usize| {
            index + MOMENTS_SHOWN >= timeline.moments.len()
                || first_bad.is_some_and(|bad| (index..=index + 1).contains(&bad))
        };
        let row = |(index, moment): (usize, &Moment)| {
            vec![
                moment.label(),
                show::date(moment.at),
                moment.driver.clone(),
                if moment.status == Status::NotRun {
                    "absent".into()
                } else {
                    moment.status.to_string()
                },
                moment.timing.map_or(String::new(), |timing| show::milliseconds(timing.median_ms)),
                if first_bad == Some(index) { "← first bad" } else { "" }.into(),
            ]
        };
        let rows =
            timeline.moments.iter().enumerate().filter(|(index, _)| is_shown(*index)).map(row);
        let table = show::table(&["RUN", "WHEN", "DRIVER", "STATUS", "TIME", ""], rows);
        format!("{} on {}\n{}\n{table}", timeline.subject, timeline.device, timeline.summary)
    };
    show::either(client.settings, &timelines, || {
        timelines.iter().map(section).collect::<Vec<_>>().join("\n\n")
    })?;
    Ok(Exit::Done)
}

pub async fn best(
    client: &Client<'_>,
    kernel: String,
    selectors: Vec<String>,
) -> Result<Exit, Error> {
    let request = BestRequest { kernel: kernel.clone(), selectors };
    let best: Vec<Best> =
        Wire::from_wire(client.sweeps().get_best(request).await?.into_inner().best)?;
    if best.is_empty() {
        return Err(Error::Lacking(format!(
            "no verified winner of `{kernel}` is on record for those devices; see `farm jobs`"
        )));
    }
    let entry = |best: &Best| {
        format!(
            "{}, driver {}\n  problem:    {}\n  parameters: {}\n  {}, from job {}",
            best.info.label(),
            best.info.driver,
            describe(&best.problem),
            describe(&best.winner.parameters),
            show::speed(&best.winner),
            best.job.short()
        )
    };
    show::either(client.settings, &best, || best.iter().map(entry).collect::<Vec<_>>().join("\n\n"))
        .map(|()| Exit::Done)
}

pub async fn dashboard(client: &Client<'_>, port: Option<u16>) -> Result<Exit, Error> {
    let request = DashboardRequest { port: port.unwrap_or(0).into() };
    let url = client.sweeps().open_dashboard(request).await?.into_inner().url;
    show::either(client.settings, &serde_json::json!({ "url": url }), || {
        format!("dashboard at {url}")
    })?;
    if std::io::stdout().is_terminal() && url.starts_with("http") {
        // Where there is no browser, the printed address will do.
        drop(
            Command::new("xdg-open")
                .arg(&url)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn(),
        );
    }
    if client.is_embedded() {
        show::note("Ctrl-C stops it");
        services::stop_signal().await?;
    }
    Ok(Exit::Done)
}
