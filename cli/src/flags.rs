//! Flags and help texts that several commands share.

use std::path::PathBuf;

use farm_client::location::{CONFIG_VARIABLE, COORDINATOR_VARIABLE, TOKEN_FILE_VARIABLE};

pub const JOB: &str = "A unique prefix of the job's id, or `last`";
pub const RESULTS: &str = "Write one JSON line for each trial to this file";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The farm to use, or `embedded` [default: the one that you have joined, else an embedded farm
    /// on this host's devices]
    #[arg(
        long,
        global = true,
        env = COORDINATOR_VARIABLE,
        hide_env_values = true,
        value_name = "URL"
    )]
    pub coordinator: Option<String>,
    /// [default: ~/.config/farm/config.toml, else /etc/farm/config.toml]
    #[arg(long, global = true, env = CONFIG_VARIABLE, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// [default: FARM_TOKEN holds the token, else the file that `farm join` wrote]
    #[arg(
        long,
        global = true,
        env = TOKEN_FILE_VARIABLE,
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub token_file: Option<PathBuf>,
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
