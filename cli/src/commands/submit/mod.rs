//! `farm submit`.

mod bisect;
mod flags;
mod reports;

use std::path::PathBuf;

use clap::Parser;
use farm_client::gather::{self, PreparedJob};
use farm_model::SearchOptions;

use self::flags::{Gemm, Job, Library, Search, Tests};
use self::reports::Reports;
use crate::error::{Error, Exit};
use crate::flags::Follow;
use crate::settings::Settings;
use crate::{files, follow, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Tune matrix multiplication: C = alpha * A * B + beta * C
    TuneXgemm {
        #[command(flatten)]
        gemm: Gemm,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        job: Job,
    },
    /// Tune every kernel and threshold of the CLBlast that is installed on each host
    TuneClblast {
        #[command(flatten)]
        library: Library,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        job: Job,
    },
    /// Tune your own kernel
    Tune {
        /// A TOML spec, or a T1 problem file ending in .json
        spec: PathBuf,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        job: Job,
    },
    /// Run a test suite, and compare its results with a baseline
    Conformance {
        #[command(flatten)]
        tests: Tests,
        #[command(flatten)]
        reports: Reports,
        #[command(flatten)]
        job: Job,
    },
}

impl Command {
    /// The job, and what is to be done here once it has been submitted.
    fn prepare(self) -> Result<(PreparedJob, Follow, Reports), Error> {
        Ok(match self {
            Self::TuneXgemm { gemm, search, job } => {
                let mut search = SearchOptions::from(search);
                search.shapes.extend(gemm.shape());
                (gather::xgemm(gemm.task(), search, job.options())?, job.follow, Reports::default())
            }
            Self::TuneClblast { library, search, job } => (
                gather::library(library.into(), search.into(), job.options())?,
                job.follow,
                Reports::default(),
            ),
            Self::Tune { spec, search, job } => (
                gather::tuning(&spec, search.into(), job.options())?,
                job.follow,
                Reports::default(),
            ),
            Self::Conformance { tests, reports, job } => {
                let prepared = gather::conformance(tests.into(), job.options(), &terminal::notice)?;
                (prepared, job.follow, reports)
            }
        })
    }
}

pub async fn run(settings: &Settings, command: Command) -> Result<Exit, Error> {
    let (Command::TuneXgemm { job, .. }
    | Command::TuneClblast { job, .. }
    | Command::Tune { job, .. }
    | Command::Conformance { job, .. }) = &command;
    let is_bisecting = job.bisect;
    let ended = async {
        let (prepared, flags, reports) = command.prepare()?;
        reports.check_writable()?;
        files::check_writable(flags.results.as_deref())?;

        let client = settings.connect().await?;
        let job = client.submit(prepared).await;
        if let Err(farm_client::Error::DriverUnusable(cause)) = &job {
            reports.write_refusal(cause)?;
        }
        let job = job?;
        let exit = follow::unless_detached(settings.output, &client, &job, &flags).await?;
        reports.write(&client, &job.id).await?;
        Ok(if is_bisecting && exit != Exit::Interrupted {
            bisect::exit_of(&client.job(&job.id).await?)
        } else {
            exit
        })
    };
    ended
        .await
        .or_else(|error| if is_bisecting { Ok(bisect::exit_after(&error)) } else { Err(error) })
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct SubmitArguments {
    #[command(subcommand)]
    command: Command,
}

/// For a job of a sweep file. An error is one line, without advice on usage.
pub fn prepare_from_arguments(arguments: Vec<String>) -> Result<PreparedJob, String> {
    let parsed = SubmitArguments::try_parse_from(arguments).map_err(|error| {
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        cause.split_whitespace().collect::<Vec<_>>().join(" ")
    })?;
    parsed.command.prepare().map(|(job, ..)| job).map_err(|error| error.to_string())
}
