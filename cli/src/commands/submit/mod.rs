//! `farm submit`.

mod bisect;
mod reports;

use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use farm_client::gather::Submission;

use self::reports::Reports;
use crate::error::{Error, Exit};
use crate::flags::Follow;
use crate::settings::Settings;
use crate::{files, follow, terminal};

/// A job, and the flags that say what the command does once it has submitted it.
pub struct Command {
    submission: Submission,
    ending: Ending,
    reports: Reports,
}

#[derive(Args)]
#[command(next_help_heading = "Job")]
struct Ending {
    /// Exit as `git bisect run` expects: 0 for good, 1 for bad, 125 if the build cannot be tested,
    /// and 255 on any other error
    #[arg(long, conflicts_with = "detach")]
    bisect: bool,
    #[command(flatten)]
    follow: Follow,
}

// The client lists the kinds of job, so deriving this would take a second list.
impl Subcommand for Command {
    fn augment_subcommands(submit: clap::Command) -> clap::Command {
        let with_reports =
            |submit: clap::Command, kind| submit.mut_subcommand(kind, Reports::augment_args);
        let submit = Submission::augment_subcommands(submit);
        Reports::KINDS.into_iter().fold(submit, with_reports).mut_subcommands(Ending::augment_args)
    }

    fn augment_subcommands_for_update(submit: clap::Command) -> clap::Command {
        Self::augment_subcommands(submit)
    }

    fn has_subcommand(name: &str) -> bool {
        Submission::has_subcommand(name)
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let submission = Submission::from_arg_matches(matches)?;
        let (kind, flags) = matches.subcommand().expect("a submission is a subcommand");
        let reports = Reports::KINDS.contains(&kind).then(|| Reports::from_arg_matches(flags));
        let reports = reports.transpose()?.unwrap_or_default();
        Ok(Self { submission, ending: Ending::from_arg_matches(flags)?, reports })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|command| *self = command)
    }
}

pub async fn run(settings: &Settings, command: Command) -> Result<Exit, Error> {
    let Command { submission, ending, reports } = command;
    let Ending { bisect: is_bisecting, follow: flags } = ending;
    let ended = async {
        let prepared = submission.prepare(&terminal::notice)?;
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
        match is_bisecting && exit != Exit::Interrupted {
            true => Ok(bisect::exit_of(&client.job(&job.id).await?)),
            false => Ok(exit),
        }
    };
    match ended.await {
        Err(error) if is_bisecting => Ok(bisect::exit_after(&error)),
        ended => ended,
    }
}
