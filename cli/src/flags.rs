//! Flags and help texts that several commands share.

use std::path::PathBuf;

use farm_client::location::Named;

pub const JOB: &str = "A unique prefix of the job's id, or `last`";
pub const RESULTS: &str = "Write one JSON line for each trial to this file";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    #[command(flatten)]
    pub named: Named,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Follow {
    /// Print the job's id and return at once
    #[arg(long, conflicts_with = "results")]
    pub detach: bool,
    #[arg(long, value_name = "FILE", help = RESULTS)]
    pub results: Option<PathBuf>,
}
