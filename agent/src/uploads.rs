//! The drivers that jobs bring. Each is there for as long as the coordinator wants it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use farm_model::{Digest, DriverBuild};
use tokio::task::JoinSet;

use crate::drivers::Driver;
use crate::inventory::Inventory;
use crate::machine::Machine;
use crate::process::remove_folder;

/// Each task offers one build until it is dropped.
#[derive(Default)]
pub struct Uploads(BTreeMap<Digest, JoinSet<()>>);

/// Takes the driver off the host when it is dropped.
struct Offered {
    inventory: Arc<Inventory>,
    driver: Driver,
    folder: PathBuf,
}

impl Drop for Offered {
    fn drop(&mut self) {
        self.inventory.forget(&self.driver);
        drop(remove_folder(&self.folder));
    }
}

impl Uploads {
    pub fn offer_only(
        &mut self,
        builds: Vec<DriverBuild>,
        machine: &Arc<Machine>,
        inventory: &Arc<Inventory>,
    ) {
        let mut before = std::mem::take(&mut self.0);
        for build in builds.into_iter().filter(|_| machine.config.accept_drivers == Some(true)) {
            let id = build.id();
            let start = || JoinSet::from_iter([offer(build, machine.clone(), inventory.clone())]);
            self.0.insert(id.clone(), before.remove(&id).unwrap_or_else(start));
        }
    }
}

async fn offer(build: DriverBuild, machine: Arc<Machine>, inventory: Arc<Inventory>) {
    let folder = machine.scratch.join(format!("driver-{:.8}", uuid::Uuid::new_v4().to_string()));
    let files = folder.join("files");
    let offered = Offered { inventory, driver: Driver::uploaded(&build, &files, &folder), folder };
    tracing::info!(build = build.name, "loading a job's driver");
    let driver = offered.driver.clone();
    match fetch(&build, &files, &machine).await {
        Ok(()) => offered.inventory.list(driver, machine.config.driver_timeout).await,
        Err(cause) => {
            offered.inventory.add_broken(driver, format!("its files cannot be fetched: {cause}"))
        }
    }
    std::future::pending().await
}

/// Only plain files are made, so none can lead out of the folder.
async fn fetch(build: &DriverBuild, folder: &Path, machine: &Machine) -> Result<(), String> {
    build.check()?;
    let mut fetched = HashMap::new();
    for file in &build.files {
        let path = folder.join(&file.path);
        let failed = |error: std::io::Error| format!("{}: {error}", file.path);
        fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(failed)?;
        // What were links are one file again, which the linker must not load twice.
        if let Some(same) = fetched.insert((&file.digest, file.executable), path.clone()) {
            fs::hard_link(same, &path).map_err(failed)?;
            continue;
        }
        let written = machine.cache.source.write_to(&path, &file.digest).await;
        written.map_err(|error| error.to_string())?;
        let mode = if file.executable { 0o755 } else { 0o644 };
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).map_err(failed)?;
    }
    Ok(())
}
