//! `farm join`: checks a token with its coordinator, and saves it.

use std::io::{IsTerminal, Read};

use farm_workload::model::{Credential, Role};

use super::saved::{self, Holder};
use super::target::Target;
use crate::error::{Error, Exit};
use crate::services::package::{self, AGENT};
use crate::settings::{SYSTEM_FOLDER, Settings};
use crate::show;

const LONGEST_PASTE: u64 = 4096;

fn ask() -> Result<String, Error> {
    let (input, mut text) = (std::io::stdin(), String::new());
    if input.is_terminal() {
        show::note("paste the token:");
        input.read_line(&mut text)?;
    } else {
        input.take(LONGEST_PASTE).read_to_string(&mut text)?;
    }
    Ok(text)
}

pub async fn run(settings: &Settings, token: Option<String>) -> Result<Exit, Error> {
    let text = token.filter(|token| token != "-").map_or_else(ask, Ok)?;
    let credential = saved::parse(&text, "cannot join")?;
    let target = Target::secured(settings, credential.clone())?;
    let (_, token) = target.greet().await?;
    let is_service = token.role == Role::Agent && package::is_in_use(settings);
    let (file, next) = match token.role {
        Role::Agent if is_service => (Holder::Agent.file_in(SYSTEM_FOLDER.as_ref()), "farm agent"),
        Role::Agent => (saved::file_for(settings, Holder::Agent), "farm agent"),
        _ => (saved::file_for(settings, Holder::User), "farm devices"),
    };
    saved::write(&file, &Credential { address: target.address.clone(), ..credential })?;
    let is_started = is_service && package::start(AGENT)?;
    let (name, role, address) = (token.name, token.role, target.address);
    let json = serde_json::json!({
        "coordinator": address, "name": name, "role": role, "file": file, "started": is_started,
    });
    show::either(settings, &json, || {
        let next =
            if is_started { format!("{AGENT} is running.") } else { format!("Next: {next}") };
        format!(
            "Joined {address} as `{name}` ({role}). The token is in {}.\n{next}",
            file.display()
        )
    })?;
    Ok(Exit::Done)
}
