//! `farm join`: checks a token with its coordinator, and saves it.

use std::io::{IsTerminal, Read};

use farm_client::location::SYSTEM_FOLDER;
use farm_client::target::Target;
use farm_client::tokens::{self, Holder};
use farm_model::{Credential, Role, Token};

use crate::error::{Error, Exit};
use crate::package::{self, AGENT};
use crate::settings::Settings;
use crate::terminal;

const LONGEST_PASTE: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// [default: read from standard input, which keeps it out of the shell's history]
    token: Option<String>,
}

fn ask() -> Result<String, Error> {
    let input = std::io::stdin();
    let mut text = String::new();
    if input.is_terminal() {
        terminal::note("paste the token:");
        input.read_line(&mut text)?;
    } else {
        input.take(LONGEST_PASTE).read_to_string(&mut text)?;
    }
    Ok(text)
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let text = args.token.filter(|token| token != "-").map_or_else(ask, Ok)?;
    let credential = tokens::parse(&text, "cannot join")?;
    let target = Target::secured(&settings.location, credential.clone())?;
    let (_, token) = target.authenticate().await?;
    let is_service = token.role == Role::Agent && package::is_in_use(settings);
    let (file, next) = match token.role {
        Role::Agent if is_service => (Holder::Agent.file_in(SYSTEM_FOLDER.as_ref()), "farm agent"),
        Role::Agent => (tokens::file_for(&settings.location, Holder::Agent), "farm agent"),
        _ => (tokens::file_for(&settings.location, Holder::User), "farm devices"),
    };
    let address = target.address;
    let credential = Credential { address: address.clone(), ..credential };
    tokens::write(&file, &credential, &terminal::notice)?;
    let is_started = is_service && package::start(AGENT)?;
    let Token { name, role, .. } = token;
    let json = serde_json::json!({
        "coordinator": address, "name": name, "role": role, "file": file, "started": is_started,
    });
    settings.output.print(&json, || {
        let next =
            if is_started { format!("{AGENT} is running.") } else { format!("Next: {next}") };
        let file = file.display();
        format!("Joined {address} as `{name}` ({role}). The token is in {file}.\n{next}")
    })?;
    Ok(Exit::Done)
}
