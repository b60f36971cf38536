//! `farm completions`.

use std::io::Write;

use crate::error::{Error, Exit};

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(mut command_line: clap::Command, args: Args) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command_line, "farm", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}
