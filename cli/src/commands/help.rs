//! `farm completions`, and `farm man-pages` for the package's build. Both describe the command line.

use std::io::Write;
use std::path::Path;

use clap_complete::Shell;

use crate::error::{Error, Exit, at};

pub fn completions(mut command_line: clap::Command, shell: Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command_line, "farm", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}

pub fn man_pages(command_line: clap::Command, folder: &Path) -> Result<Exit, Error> {
    std::fs::create_dir_all(folder).map_err(at(folder))?;
    clap_mangen::generate_to(command_line, folder).map_err(at(folder))?;
    Ok(Exit::Done)
}
