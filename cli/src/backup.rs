//! `farm backup` and `farm restore`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use farm_coordinator::{Identity, Store};
use farm_proto::v1::BackupRequest;

use crate::client::Client;
use crate::error::{Error, Exit, at};
use crate::services::package::Folder;
use crate::settings::Settings;
use crate::{embedded, show};

#[derive(clap::Args)]
pub struct Restore {
    /// From `farm backup`
    file: PathBuf,
    /// It must be empty or absent [default: that of `farm coordinator`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Restore it as this user's embedded farm
    #[arg(long, conflicts_with = "data_dir")]
    embedded: bool,
}

/// An earlier backup at `path` stays until the new one is whole and on disk.
pub async fn save(client: &Client<'_>, path: &Path) -> Result<Exit, Error> {
    let path = &std::path::absolute(path).map_err(at(path))?;
    if path.exists() && !path.is_file() {
        return Err(Error::Usage(format!("{} is not a file", path.display())));
    }
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(at(folder))?;
    let (mut chunks, mut bytes) = (client.api().backup(BackupRequest {}).await?.into_inner(), 0);
    while let Some(chunk) = chunks.message().await? {
        file.write_all(&chunk.data).map_err(at(path))?;
        bytes += chunk.data.len();
    }
    let keep = || {
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    keep().map_err(at(path))?;
    show::either(client.settings, &serde_json::json!({ "file": path, "bytes": bytes }), || {
        format!("wrote {} ({:.1} MB)", path.display(), bytes as f64 / 1e6)
    })?;
    Ok(Exit::Done)
}

pub fn restore(settings: &Settings, args: Restore) -> Result<Exit, Error> {
    let backup = File::open(&args.file).map_err(at(&args.file))?;
    let named = if args.embedded { Some(embedded::folder()?) } else { args.data_dir };
    let folder = Folder::of(settings, named)?;
    Store::restore(backup, &folder.path)?;
    let address = Identity::load(&folder.path)?.map(|identity| identity.address);
    let json = serde_json::json!({ "data_dir": folder.path, "address": address });
    show::either(settings, &json, || {
        let next = match &address {
            _ if args.embedded => String::new(),
            None if !folder.is_packaged => format!("\nNext: farm coordinator{}", folder.flag()),
            None => "\nNext: farm init".into(),
            Some(address) => format!(
                "\nNext: farm init{}\nAdd --address unless {address} will lead to this host.",
                if folder.is_packaged { String::new() } else { folder.flag() }
            ),
        };
        format!("Restored into {}.{next}", folder.path.display())
    })?;
    Ok(Exit::Done)
}
