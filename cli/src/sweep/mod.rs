//! `farm sweep`.

mod file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use farm_proto::v1::{
    ControlSweepRequest, ListSweepsRequest, ReportRequest, ReportResponse, SweepName,
};
use farm_workload::model::{RunState, Sweep, SweepAction, SweepRun};
use farm_workload::wire::Wire;

use crate::client::Client;
use crate::error::{Error, Exit, at};
use crate::follow::{Patience, ResultsFile};
use crate::settings::Settings;
use crate::show;

const REPORT: &str =
    "Also write the report to this file: as HTML if it ends in .html, else as Markdown";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add the sweep in a file, or replace the one of that name
    Add { file: PathBuf },
    /// List sweeps, with their latest and next runs
    List,
    /// Show a sweep's runs, or with SWEEP/NUMBER one run's report
    Show {
        #[arg(value_name = "SWEEP|NIGHT")]
        name: String,
        #[arg(long, value_name = "FILE", help = REPORT)]
        report: Option<PathBuf>,
    },
    /// Run a sweep now, and print its report. Exits with 1 if anything needs attention
    Run {
        name: String,
        /// Print the night's name and return at once
        #[arg(long, conflicts_with = "report")]
        detach: bool,
        #[arg(long, value_name = "FILE", help = REPORT)]
        report: Option<PathBuf>,
    },
    /// Start no more scheduled runs
    Pause { name: String },
    /// Follow the schedule again, from now on
    Resume { name: String },
    /// Remove a sweep, cancelling a run that is going. Its jobs stay
    Remove { name: String },
}

pub async fn run(settings: &Settings, command: Command) -> Result<Exit, Error> {
    let connect = || Client::connect(settings);
    match command {
        Command::Add { file } => {
            let (sweep, arrays) = file::read(&file)?;
            add(&connect().await?, sweep, arrays).await
        }
        Command::List => list(&connect().await?).await,
        Command::Show { name, report } => {
            describe(&connect().await?, &name, report.as_deref()).await
        }
        Command::Run { name, detach, report } => {
            start(&mut connect().await?, name, detach, report).await
        }
        Command::Pause { name } => control(&connect().await?, name, SweepAction::Pause).await,
        Command::Resume { name } => control(&connect().await?, name, SweepAction::Resume).await,
        Command::Remove { name } => control(&connect().await?, name, SweepAction::Remove).await,
    }
}

fn next_run(sweep: &Sweep) -> String {
    match sweep.next_due {
        Some(due) => show::date(due),
        None if sweep.paused => "paused".into(),
        None => "when asked".into(),
    }
}

fn summary(sweep: &Sweep) -> String {
    let jobs: Vec<_> = sweep.entries.iter().map(|entry| entry.name.as_str()).collect();
    format!("sweep {}: {}\nnext run: {}", sweep.name, jobs.join(", "), next_run(sweep))
}

async fn add(client: &Client<'_>, sweep: Sweep, arrays: Vec<Vec<u8>>) -> Result<Exit, Error> {
    for array in arrays {
        client.upload(array).await?;
    }
    let request: farm_proto::v1::Sweep = sweep.to_wire();
    let sweep = Sweep::from_wire(client.sweeps().put_sweep(request).await?.into_inner())?;
    if client.is_embedded() && !sweep.schedule.is_empty() {
        show::note(
            "the embedded farm keeps no schedule; use `farm sweep run`, or a `farm coordinator`",
        );
    }
    show::either(client.settings, &sweep, || summary(&sweep)).map(|()| Exit::Done)
}

async fn control(client: &Client<'_>, name: String, action: SweepAction) -> Result<Exit, Error> {
    let answer = client
        .sweeps()
        .control_sweep(ControlSweepRequest { name, action: action.to_wire() })
        .await?;
    let sweep = Sweep::from_wire(answer.into_inner())?;
    let text = || {
        if action == SweepAction::Remove {
            format!("removed {}", sweep.name)
        } else {
            summary(&sweep)
        }
    };
    show::either(client.settings, &sweep, text).map(|()| Exit::Done)
}

async fn sweeps(client: &Client<'_>) -> Result<Vec<Sweep>, Error> {
    Ok(Wire::from_wire(
        client.sweeps().list_sweeps(ListSweepsRequest {}).await?.into_inner().sweeps,
    )?)
}

async fn runs(client: &Client<'_>, name: &str) -> Result<Vec<SweepRun>, Error> {
    Ok(Wire::from_wire(
        client.sweeps().list_runs(SweepName { name: name.into() }).await?.into_inner().runs,
    )?)
}

async fn list(client: &Client<'_>) -> Result<Exit, Error> {
    let (sweeps, mut rows) = (sweeps(client).await?, Vec::new());
    for sweep in &sweeps {
        let latest = runs(client, &sweep.name)
            .await?
            .first()
            .map(|run| format!("{}: {}", run.night(), run.headline()));
        let (schedule, zone) = (sweep.schedule.clone(), sweep.time_zone.clone());
        rows.push(vec![
            sweep.name.clone(),
            schedule,
            zone,
            next_run(sweep),
            latest.unwrap_or_default(),
        ]);
    }
    let header = ["SWEEP", "SCHEDULE", "TIME ZONE", "NEXT RUN", "LATEST RUN"];
    show::either(client.settings, &sweeps, || show::table(&header, rows.into_iter()))
        .map(|()| Exit::Done)
}

async fn fetch_report(
    client: &Client<'_>,
    night: &str,
) -> Result<(SweepRun, ReportResponse), Error> {
    let mut report =
        client.sweeps().get_report(ReportRequest { night: night.into() }).await?.into_inner();
    Ok((SweepRun::from_wire(report.run.take())?, report))
}

fn write_report(report: &ReportResponse, file: Option<&Path>) -> Result<(), Error> {
    let Some(file) = file else { return Ok(()) };
    let is_html = file
        .extension()
        .is_some_and(|ending| ["html", "htm"].iter().any(|html| ending.eq_ignore_ascii_case(html)));
    std::fs::write(file, if is_html { &report.html } else { &report.markdown }).map_err(at(file))
}

async fn describe(client: &Client<'_>, name: &str, file: Option<&Path>) -> Result<Exit, Error> {
    if name.contains('/') || file.is_some() {
        let (run, report) = fetch_report(client, name).await?;
        write_report(&report, file)?;
        return show::either(client.settings, &run, || report.markdown.trim_end().into())
            .map(|()| Exit::Done);
    }
    let sweep = sweeps(client).await?.into_iter().find(|sweep| sweep.name == name);
    let sweep =
        sweep.ok_or_else(|| Error::Usage(format!("no sweep `{name}`; see `farm sweep list`")))?;
    let runs = runs(client, name).await?;
    let rows = runs.iter().map(|run| vec![run.night(), show::date(run.started_at), run.headline()]);
    let text =
        || format!("{}\n\n{}", summary(&sweep), show::table(&["NIGHT", "STARTED", "RESULT"], rows));
    show::either(client.settings, &serde_json::json!({ "sweep": sweep, "runs": runs }), text)
        .map(|()| Exit::Done)
}

async fn start(
    client: &mut Client<'_>,
    name: String,
    detach: bool,
    file: Option<PathBuf>,
) -> Result<Exit, Error> {
    ResultsFile::prepare(file.clone())?;
    client.hosts().await?;
    let run =
        SweepRun::from_wire(client.sweeps().start_run(SweepName { name }).await?.into_inner())?;
    let night = run.night();
    if detach {
        return show::either(client.settings, &run, || night).map(|()| Exit::Done);
    }
    show::note(&format!(
        "{night} is running. Ctrl-C leaves it running; see `farm sweep show {night}`"
    ));
    let (mut patience, mut told) = (Patience::default(), Vec::new());
    loop {
        let (run, report) = match fetch_report(client, &night).await {
            Ok(found) => found,
            Err(error) => {
                patience.reconnect(client, error).await?;
                continue;
            }
        };
        patience = Patience::default();
        for job in run
            .jobs
            .iter()
            .filter(|job| job.state.is_finished() && !told.contains(&job.job))
            .collect::<Vec<_>>()
        {
            show::note(&format!("{}: {}", job.entry, job.state));
            told.push(job.job.clone());
        }
        if run.state != RunState::Running {
            write_report(&report, file.as_deref())?;
            show::either(client.settings, &run, || report.markdown.trim_end().into())?;
            return Ok(if run.is_clean() { Exit::Done } else { Exit::Unsuccessful });
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}
