//! `farm`: the one binary. It is the command line, the coordinator, the agent and their workers.

mod access;
mod args;
mod backup;
mod client;
mod conformance;
mod devices;
mod doctor;
mod embedded;
mod error;
mod export;
mod follow;
mod insight;
mod jobs;
mod manual;
mod record;
mod repro;
mod results;
mod services;
mod settings;
mod show;
mod submit;
mod sweep;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use farm_workload::model::Credential;

use crate::args::{Args, Command};
use crate::client::Client;
use crate::error::{Error, Exit};
use crate::settings::Settings;

/// A result is made on one thread and freed on another, which costs glibc's allocator a quarter of a
/// busy coordinator's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) if Credential::redact(&error.to_string()) == error.to_string() => error.exit(),
        Err(error) => {
            complain(&error);
            return ExitCode::from(Exit::BadInput as u8);
        }
    };
    let ended = match &args.command {
        // A worker has no runtime: every thread in it is its driver's.
        Command::Worker { replay } => services::worker(replay.as_deref()),
        _ => runtime(&args.command).and_then(|runtime| {
            let ended = runtime.block_on(run(args));
            runtime.shutdown_timeout(std::time::Duration::from_millis(200));
            ended
        }),
    };
    let exit = ended.unwrap_or_else(|error| {
        if !error.is_closed_pipe() {
            complain(&error);
        }
        error.exit()
    });
    ExitCode::from(exit as u8)
}

fn complain(error: &impl ToString) {
    let message = Credential::redact(&show::plain(&error.to_string()));
    drop(writeln!(std::io::stderr(), "farm: {message}"));
}

/// Only a coordinator has work for more than one thread.
fn runtime(command: &Command) -> Result<tokio::runtime::Runtime, Error> {
    let mut builder = match command {
        Command::Coordinator(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    Ok(builder.enable_all().build()?)
}

async fn run(args: Args) -> Result<Exit, Error> {
    let settings = Settings::load(&args.global)?;
    let farm = || Client::connect(&settings);
    match args.command {
        Command::Coordinator(own) => services::coordinator::run(settings, own).await,
        Command::Agent(own) => services::agent::run(settings, own).await,
        Command::Embedded => embedded::serve(settings).await,
        Command::Worker { replay } => services::worker(replay.as_deref()),
        Command::Init(own) => access::init::run(&settings, own),
        Command::Join { token } => access::join::run(&settings, token).await,
        Command::Token(own) => access::tokens::run(&farm().await?, own).await,
        Command::Backup { file } => backup::save(&farm().await?, &file).await,
        Command::Restore(own) => backup::restore(&settings, own),
        Command::Completions { shell } => manual::completions(shell),
        Command::ManPages { folder } => manual::man_pages(&folder),
        Command::Doctor => doctor::run(&settings).await,
        Command::Submit(job) => submit::run(&settings, *job).await,
        Command::Repro(own) => repro::run(&settings, own).await,
        Command::Devices => devices::list(&farm().await?).await,
        Command::Device { action, device } => {
            devices::control(&farm().await?, action, device).await
        }
        Command::Jobs { limit } => jobs::list(&farm().await?, limit).await,
        Command::Status { job } => jobs::status(&farm().await?, &job).await,
        Command::Wait { job, results } => jobs::wait(&mut farm().await?, &job, results).await,
        Command::Cancel { job } => jobs::cancel(&farm().await?, &job).await,
        Command::Retry { job, follow } => jobs::retry(&mut farm().await?, &job, follow).await,
        Command::Results(own) => results::list(&farm().await?, own).await,
        Command::Logs { job, trial } => results::logs(&farm().await?, &job, trial).await,
        Command::Baseline(own) => conformance::write_baseline(&farm().await?, own).await,
        Command::Sweep(own) => sweep::run(&settings, own).await,
        Command::Diff { jobs } => insight::diff(&farm().await?, jobs).await,
        Command::History { name, sweep } => insight::history(&farm().await?, name, sweep).await,
        Command::Best { kernel, on } => insight::best(&farm().await?, kernel, on).await,
        Command::Dashboard { port } => insight::dashboard(&farm().await?, port).await,
        Command::Export(own) => export::run(&farm().await?, own).await,
    }
}
