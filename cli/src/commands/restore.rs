//! `farm restore`.

use std::fs::File;
use std::path::PathBuf;

use farm_client::embedded;
use farm_coordinator::{Identity, Store};

use crate::error::{Error, Exit, at};
use crate::package::DataDir;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// From `farm backup`
    file: PathBuf,
    /// It must be empty or absent [default: that of `farm coordinator`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Restore it as this user's embedded farm
    #[arg(long, conflicts_with = "data_dir")]
    embedded: bool,
}

pub fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let backup = File::open(&args.file).map_err(at(&args.file))?;
    let named = if args.embedded { Some(embedded::folder_path()?) } else { args.data_dir };
    let folder = DataDir::of(settings, named)?;
    Store::restore(backup, &folder.path)?;
    let damage = Store::check_folder(&folder.path)?.damage;
    settings.hide_from_workers(&folder.path);
    let address = Identity::load(&folder.path).ok().flatten().map(|identity| identity.address);
    let json = serde_json::json!({ "data_dir": folder.path, "address": address, "damage": damage });
    settings.output.print(&json, || {
        let next = match &address {
            _ if args.embedded => String::new(),
            None if !folder.is_packaged => format!("\nNext: farm coordinator{}", folder.flag()),
            None => "\nNext: farm init".into(),
            Some(address) => format!(
                "\nNext: farm init{}\nAdd --address unless {address} will lead to this host.",
                if folder.is_packaged { String::new() } else { folder.flag() }
            ),
        };
        let damage: String =
            damage.iter().flat_map(|damage| ["\nDAMAGED in the backup: ", damage]).collect();
        format!("Restored into {}.{damage}{next}", folder.path.display())
    })?;
    Ok(if damage.is_empty() { Exit::Done } else { Exit::Unsuccessful })
}
