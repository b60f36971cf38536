//! `farm apply`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use farm_capture::apply::Application;
use itertools::Itertools;

use crate::error::{Error, Exit};
use crate::program;
use crate::settings::Settings;
use crate::terminal::{self, note};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `farm export` has written for a tuned capture
    tuned: PathBuf,
    /// Afterwards, say on standard error which launches used a winner, and why the others did not
    #[arg(long)]
    report: bool,
    /// Run both versions of each launch, compare every bit, and report. The program gets the original's results
    #[arg(long)]
    compare: bool,
    /// Run nothing. Print the variables that do the same as this command, for a service or a batch job
    #[arg(long, conflicts_with_all = ["report", "compare", "command"])]
    env: bool,
    /// The program and its arguments, after `--`
    #[arg(required_unless_present = "env", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Once the program has started, the exit is the program's, unless a comparison has failed.
pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let mut application = Application::new(&args.tuned, &settings.agent, args.env).await?;
    if args.env {
        let variables =
            application.variables.iter().map(|(name, value)| (*name, value.to_string_lossy()));
        let lines = || {
            variables
                .clone()
                .map(|(name, value)| {
                    format!("{name}={}", shlex::try_quote(&value).unwrap_or_default())
                })
                .join("\n")
        };
        settings.output.print(&BTreeMap::from_iter(variables.clone()), lines)?;
        return Ok(Exit::Done);
    }
    if args.report || args.compare || settings.output.json {
        application.count(args.compare)?;
    }
    let ended = program::run(&args.command, &application.variables).await?;
    let Some(usage) = application.usage() else { ended.exit_alike() };
    // Standard output is the program's.
    match settings.output.json {
        true => terminal::json_line(&mut std::io::stderr(), &usage)?,
        false => note(&terminal::apply::report(&usage, args.compare)),
    }
    if usage.different > 0 && ended.status.success() {
        Ok(Exit::Unsuccessful)
    } else {
        ended.exit_alike()
    }
}
