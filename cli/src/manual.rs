//! Shell completions and man pages, made from the command line's own definition.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Args;
use crate::error::{Error, Exit, at};

pub fn completions(shell: Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "farm", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}

pub fn man_pages(folder: &Path) -> Result<Exit, Error> {
    std::fs::create_dir_all(folder).map_err(at(folder))?;
    clap_mangen::generate_to(Args::command(), folder).map_err(at(folder))?;
    Ok(Exit::Done)
}
