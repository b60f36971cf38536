//! `farm sweep`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use farm_client::disk::has_extension;
use farm_client::{RenderedNight, gather};
use farm_model::text::date;
use farm_model::{Sweep, SweepAction, SweepProblem, SweepRun};
use farm_report::night::NightSummary;

use crate::error::{Error, Exit, at};
use crate::settings::Settings;
use crate::{files, terminal};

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
    /// Accept what is wrong in the latest night, so that later nights are clean in spite of it
    Accept {
        name: String,
        /// A problem's id, or a test, a job's name, a device or a host [default: all problems]
        #[arg(value_name = "WHICH")]
        problems: Vec<String>,
        /// Why, such as a link to the bug report
        #[arg(long, default_value = "", hide_default_value = true, conflicts_with = "undo")]
        note: String,
        /// Take the acceptance back
        #[arg(long)]
        undo: bool,
    },
    /// Start no more scheduled runs
    Pause { name: String },
    /// Follow the schedule again, from now on
    Resume { name: String },
    /// Remove a sweep, cancelling a run that is going. Its jobs stay
    Remove { name: String },
}

pub async fn run(settings: &Settings, command: Command) -> Result<Exit, Error> {
    match command {
        Command::Add { file } => add(settings, &file).await,
        Command::List => list(settings).await,
        Command::Show { name, report } => show(settings, &name, report.as_deref()).await,
        Command::Run { name, detach, report } => {
            return start(settings, name, detach, report.as_deref()).await;
        }
        Command::Accept { name, problems, note, undo } => {
            accept(settings, name, problems, (!undo).then_some(note)).await
        }
        Command::Pause { name } => control(settings, name, SweepAction::Pause).await,
        Command::Resume { name } => control(settings, name, SweepAction::Resume).await,
        Command::Remove { name } => control(settings, name, SweepAction::Remove).await,
    }?;
    Ok(Exit::Done)
}

async fn add(settings: &Settings, file: &Path) -> Result<(), Error> {
    let prepared = gather::sweep(file, &terminal::notice)?;
    let client = settings.connect().await?;
    let paths_in = |sweep: &Sweep| -> BTreeSet<String> {
        sweep.entries.iter().flat_map(|entry| entry.build_paths.values().cloned()).collect()
    };
    let asked = paths_in(&prepared.sweep);
    let sweep = client.put_sweep(prepared).await?;
    let shared = paths_in(&sweep);
    for path in &asked {
        terminal::note(&match shared.contains(path) {
            true => format!("each night tests the build that is then at {path}"),
            false => format!(
                "the coordinator does not find this build at {path}, so each night tests the copy \
                 that it has now; add the sweep again after each build"
            ),
        });
    }
    if client.is_embedded() && !sweep.schedule.is_empty() {
        terminal::note(
            "the embedded farm keeps no schedule; use `farm sweep run`, or a `farm coordinator`",
        );
    }
    settings.output.print(&sweep, || summary(&sweep))
}

async fn accept(
    settings: &Settings,
    sweep: String,
    names: Vec<String>,
    note: Option<String>,
) -> Result<(), Error> {
    let done = if note.is_some() { "accepted" } else { "no longer accepted" };
    let problems = settings.connect().await?.accept(sweep, names, note).await?;
    let row = |problem: &SweepProblem| {
        let SweepProblem { id, kind, name, subject, device, detail, .. } = problem.clone();
        vec![id, kind.to_string(), name, subject, device.to_string(), format!("{detail:.100}")]
    };
    let header = ["ID", "PROBLEM", "JOB", "WHAT", "DEVICE", "DETAIL"];
    settings.output.print(&problems, || match problems.len() {
        0 => "there was nothing to change".into(),
        _ => format!(
            "{done}, from the next night:\n{}",
            terminal::table(&header, problems.iter().map(row))
        ),
    })
}

async fn control(settings: &Settings, name: String, action: SweepAction) -> Result<(), Error> {
    let sweep = settings.connect().await?.control_sweep(name, action).await?;
    settings.output.print(&sweep, || match action {
        SweepAction::Remove => format!("removed {}", sweep.name),
        SweepAction::Pause | SweepAction::Resume => summary(&sweep),
    })
}

async fn list(settings: &Settings) -> Result<(), Error> {
    let client = settings.connect().await?;
    let sweeps = client.sweeps().await?;
    let mut rows = Vec::new();
    for sweep in &sweeps {
        let runs = client.runs(&sweep.name).await?;
        let latest =
            runs.first().map(|run| format!("{}: {}", run.night(), result(run))).unwrap_or_default();
        let schedule = sweep.schedule.clone();
        let zone = sweep.time_zone.clone();
        rows.push(vec![sweep.name.clone(), schedule, zone, next_run(sweep), latest]);
    }
    let header = ["SWEEP", "SCHEDULE", "TIME ZONE", "NEXT RUN", "LATEST RUN"];
    settings.output.print(&sweeps, || terminal::table(&header, rows.into_iter()))
}

async fn show(settings: &Settings, name: &str, file: Option<&Path>) -> Result<(), Error> {
    let client = settings.connect().await?;
    if name.contains('/') || file.is_some() {
        return print_night(settings, &client.night(name).await?, file);
    }
    let sweep = client.sweeps().await?.into_iter().find(|sweep| sweep.name == name);
    let sweep =
        sweep.ok_or_else(|| Error::Usage(format!("no sweep `{name}`; see `farm sweep list`")))?;
    let runs = client.runs(name).await?;
    let row = |run: &SweepRun| vec![run.night(), date(run.started_at), result(run)];
    settings.output.print(&serde_json::json!({ "sweep": sweep, "runs": runs }), || {
        let table = terminal::table(&["NIGHT", "STARTED", "RESULT"], runs.iter().map(row));
        format!("{}\n\n{table}", summary(&sweep))
    })
}

async fn start(
    settings: &Settings,
    sweep: String,
    detach: bool,
    file: Option<&Path>,
) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    files::check_writable(file)?;
    let run = client.start_run(sweep).await?;
    let name = run.night();
    if detach {
        return settings.output.print(&run, || name).map(|()| Exit::Done);
    }
    let advice = format!("Ctrl-C leaves it running; see `farm sweep show {name}`");
    terminal::note(&format!("{name} is running. {advice}"));
    let mut announced = Vec::new();
    let announce_finished_jobs = |run: &SweepRun| {
        for job in &run.jobs {
            if job.state.is_finished() && !announced.contains(&job.entry) {
                terminal::note(&format!("{}: {}", job.entry, job.state));
                announced.push(job.entry.clone());
            }
        }
    };
    let night = client.follow_night(&name, announce_finished_jobs).await?;
    print_night(settings, &night, file)?;
    Ok(if NightSummary::of(&night.run).is_clean() { Exit::Done } else { Exit::Unsuccessful })
}

/// Prints a night, and writes its report to `file`.
fn print_night(
    settings: &Settings,
    night: &RenderedNight,
    file: Option<&Path>,
) -> Result<(), Error> {
    if let Some(file) = file {
        let is_html = has_extension(file, &["html", "htm"]);
        let report = if is_html { &night.html } else { &night.markdown };
        std::fs::write(file, report).map_err(at(file))?;
    }
    settings.output.print(&night.run, || night.markdown.trim_end().into())
}

fn result(run: &SweepRun) -> String {
    let night = NightSummary::of(run);
    night.later_note().iter().fold(night.line(), |line, later| format!("{line}. {later}"))
}

fn next_run(sweep: &Sweep) -> String {
    match sweep.next_due {
        Some(due) => date(due),
        None if sweep.paused => "paused".into(),
        None => "when asked".into(),
    }
}

fn summary(sweep: &Sweep) -> String {
    let jobs: Vec<_> = sweep.entries.iter().map(|entry| entry.name.as_str()).collect();
    format!("sweep {}: {}\nnext run: {}", sweep.name, jobs.join(", "), next_run(sweep))
}
