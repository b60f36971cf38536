//! `farm dashboard`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::{signals, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// For the embedded farm [default: any free port]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let url = client.dashboard_url(args.port).await?;
    settings.output.print(&serde_json::json!({ "url": url }), || format!("dashboard at {url}"))?;
    if std::io::stdout().is_terminal() && url.starts_with("http") {
        // Where there is no browser, the printed address will do.
        let mut open = Command::new("xdg-open");
        open.arg(&url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        drop(open.spawn());
    }
    if client.is_embedded() {
        terminal::note("Ctrl-C stops it");
        signals::stop_signal().await?;
    }
    Ok(Exit::Done)
}
