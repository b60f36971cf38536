//! `farm man-pages`, for the package's build.

use std::path::PathBuf;

use crate::error::{Error, Exit, at};

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(command_line: clap::Command, Args { folder }: Args) -> Result<Exit, Error> {
    std::fs::create_dir_all(&folder).map_err(at(&folder))?;
    clap_mangen::generate_to(command_line, &folder).map_err(at(&folder))?;
    Ok(Exit::Done)
}
