//! `farm backup`.

use std::path::PathBuf;

use farm_coordinator::Store;

use crate::error::{Error, Exit, at};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// It holds the coordinator's private key
    file: PathBuf,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let path = std::path::absolute(&args.file).map_err(at(&args.file))?;
    let bytes = client.save_backup(&path).await?;
    let damage = Store::check_backup(&path)?.damage;
    let json = serde_json::json!({ "file": path, "bytes": bytes, "damage": damage });
    settings.output.print(&json, || {
        let listed: String = damage.iter().map(|damage| format!("\nDAMAGED: {damage}")).collect();
        format!("wrote {} ({:.1} MB){listed}", path.display(), bytes as f64 / 1e6)
    })?;
    Ok(if damage.is_empty() { Exit::Done } else { Exit::Unsuccessful })
}
