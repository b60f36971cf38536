//! `farm backup`.

use std::path::PathBuf;

use farm_coordinator::{DAMAGED_ENDING, Store};
use farm_files::Draft;

use crate::error::{Error, Exit, at};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// It holds the coordinator's private key
    file: PathBuf,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let mut path = std::path::absolute(&args.file).map_err(at(&args.file))?;
    if path.exists() && !path.is_file() {
        return Err(Error::Usage(format!("{} is not a file", path.display())));
    }
    let folder = path.parent().unwrap_or(&path);
    let draft = Draft::new_in(folder).map_err(at(folder))?;
    let bytes = client.write_backup(draft.file(), &path).await?;
    let damage = Store::check_backup(draft.path())?.damage;
    // The earlier backup may be the only one that holds what is damaged.
    if !damage.is_empty() && path.exists() {
        path.as_mut_os_string().push(DAMAGED_ENDING);
    }
    draft.persist(&path).map_err(at(&path))?;
    let json = serde_json::json!({ "file": path, "bytes": bytes, "damage": damage });
    settings.output.print(&json, || {
        let listed: String = damage.iter().map(|damage| format!("\nDAMAGED: {damage}")).collect();
        format!("wrote {} ({:.1} MB){listed}", path.display(), bytes as f64 / 1e6)
    })?;
    Ok(if damage.is_empty() { Exit::Done } else { Exit::Unsuccessful })
}
