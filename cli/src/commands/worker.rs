//! `farm worker`: a child of an agent, which loads one driver.

use std::path::PathBuf;

use crate::error::{Error, Exit};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    replay: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    match &args.replay {
        None => farm_agent::worker::serve()?,
        Some(script) => farm_agent::worker::replay(script)?.map_err(Error::NoResult)?,
    }
    Ok(Exit::Done)
}
