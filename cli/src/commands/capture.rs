//! `farm capture`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use farm_agent::Local;
use farm_capture::{Capture, Options, Recorder};
use indicatif::ProgressBar;
use regex::Regex;

use crate::error::{Error, Exit, complain};
use crate::program::{self, Ended};
use crate::settings::Settings;
use crate::signals::StopSignals;
use crate::terminal::{self, note};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write [default: the program's name with .capture]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Record only kernels whose names match
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// The most that the capture may hold, such as 200MiB or 4GiB
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = |text: &str| parse_size::parse_size(text))]
    limit: u64,
    /// Record this launch too, by the number that an earlier summary has given
    #[arg(long, value_name = "N")]
    launch: Option<u64>,
    /// The program and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Once the program has started, the exit is the program's, whatever becomes of the capture.
pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let name = Path::new(&args.command[0]).file_name().unwrap_or_default();
    let out = args.out.unwrap_or_else(|| format!("{}.capture", name.display()).into());
    let options = Options { out, kernels: args.kernel, limit: args.limit, launch: args.launch };
    let recorder = Recorder::start(options)?;
    let ended = program::run(&args.command, &recorder.variables).await?;
    match recorder.stop(!ended.status.success()) {
        Some(capture) => finish(settings, capture, &ended).await.unwrap_or_else(|error| {
            complain(&format!("the capture was not written: {error}"));
        }),
        None => complain(&format!(
            "nothing was captured: {} launched no OpenCL kernel. If it should have, see whether it \
             needs a setting to use OpenCL, and whether `farm doctor` finds its device",
            name.display()
        )),
    }
    ended.exit_alike()
}

async fn finish(settings: &Settings, mut capture: Capture, ended: &Ended) -> Result<(), Error> {
    let cases = capture.cases_to_replay() as u64;
    let mut stop = StopSignals::new()?;
    if cases > 0 && !ended.was_told_to_stop {
        note(&format!(
            "farm: replaying {} to size the tolerances. Ctrl-C skips this",
            farm_model::text::count(cases, "case")
        ));
        let bar = ProgressBar::new(cases).with_finish(indicatif::ProgressFinish::AndClear);
        let replay = async {
            match Local::survey(settings.agent.clone()).await {
                Ok(local) => capture.replay(Some(&local), || bar.inc(1)).await,
                Err(error) => complain(&error),
            }
        };
        tokio::select! {
            () = replay => {}
            () = stop.next() => {}
        }
    }
    capture.replay(None, || ()).await;
    let summary = capture.save()?;
    // Standard output is the program's.
    match settings.output.json {
        true => terminal::json_line(&mut std::io::stderr(), &summary)?,
        false => note(&terminal::capture::report(&summary)),
    }
    Ok(())
}
