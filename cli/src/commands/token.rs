//! `farm token`.

use farm_client::values::one_of;
use farm_coordinator::wall_clock;
use farm_model::text::date;
use farm_model::{Role, Token};
use farm_spec::parse_milliseconds;
use serde_json::Value;

use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print it once
    Create {
        /// Who it is for. Jobs record it as their owner
        name: String,
        #[arg(long, value_parser = one_of::<Role>(), ignore_case = true)]
        role: Role,
        /// How long it works, such as 90d [default: for ever]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires: Option<u64>,
        /// Let its jobs bring their own drivers, which are native code, to agents that accept them
        #[arg(long)]
        drivers: bool,
    },
    /// List tokens, without their secrets
    List,
    /// Refuse a token from now on, and end its open connections
    Revoke { name: String },
}

fn lifetime(text: &str) -> Result<u64, String> {
    /// A later date could not be written down.
    const CENTURY_MS: u64 = 100 * 366 * 86_400_000;
    let ms = parse_milliseconds(text).map_err(|error| error.to_string())?;
    Some(ms).filter(|ms| *ms <= CENTURY_MS).ok_or("leave it out for a token that lasts".into())
}

fn state(token: &Token) -> &'static str {
    token.lapse(wall_clock()).unwrap_or("valid")
}

fn json(token: &Token) -> Value {
    serde_json::json!({
        "name": token.name,
        "role": token.role,
        "drivers": token.may_bring_drivers(),
        "state": state(token),
        "created_at": date(token.created_at),
        "expires_at": token.expires_at.map(date),
        "revoked_at": token.revoked_at.map(date),
    })
}

pub async fn run(settings: &Settings, command: Command) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    match command {
        Command::Create { name, role, expires, drivers } => {
            let created = client.create_token(name, role, expires, drivers).await?;
            let mut shown = json(&created.token);
            shown["token"] = created.credential.clone().into();
            settings.output.print(&shown, || created.credential)?;
            terminal::note("it is shown only now; its holder runs `farm join` and pastes it");
        }
        Command::List => {
            let tokens = client.tokens().await?;
            let row = |token: &Token| {
                let expires = token.expires_at.map_or("never".into(), date);
                let name = token.name.to_string();
                let role =
                    format!("{}{}", token.role, if token.drivers { ", drivers" } else { "" });
                vec![name, role, state(token).into(), date(token.created_at), expires]
            };
            let header = ["NAME", "ROLE", "STATE", "CREATED", "EXPIRES"];
            let json: Vec<_> = tokens.iter().map(json).collect();
            settings.output.print(&json, || terminal::table(&header, tokens.iter().map(row)))?;
        }
        Command::Revoke { name } => {
            let token = client.revoke_token(name).await?;
            let text = || format!("the token `{}` is revoked", token.name);
            settings.output.print(&json(&token), text)?;
        }
    }
    Ok(Exit::Done)
}
