//! Which builds of its drivers this host has. A driver says only its version, which two builds may share.

use std::fs;
use std::path::{Path, PathBuf};

use farm_agent::{Config, Local, library_named_by, vendor_files};
use farm_files::create_private_folder;
use farm_model::{DeviceInfo, Digest};

use crate::files::write_private;

/// It changes whenever a package brings a library, which covers the drivers that are named without a path.
const LINKER_CACHE: &str = "/etc/ld.so.cache";

/// Listing the devices may take seconds, so that is kept in `folder` until a driver's file changes.
pub async fn of_this_host(folder: &Path, agent: &Config) -> Vec<DeviceInfo> {
    let libraries = vendor_files().into_iter().filter_map(|file| library_named_by(&file));
    let files = libraries.map(PathBuf::from).chain([LINKER_CACHE.into()]);
    let changes =
        files.map(|file| (fs::metadata(&file).and_then(|about| about.modified()).ok(), file));
    let path =
        folder.join(format!("devices-{:.16}.json", Digest::of_json(&Vec::from_iter(changes))));
    if let Some(known) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
        return known;
    }
    let Ok(local) = Local::survey(agent.clone()).await else { return Vec::new() };
    let devices = Vec::from_iter(local.host().devices.into_iter().map(|device| device.info));
    // Without the file, a later run is only slower to start.
    drop(
        create_private_folder(folder)
            .and_then(|()| write_private(&path, &[&serde_json::to_vec(&devices)?])),
    );
    devices
}

pub fn is_of_another_build(tuned: &DeviceInfo, own: &[DeviceInfo]) -> bool {
    let mut alike =
        own.iter().filter(|own| own.name == tuned.name && own.driver == tuned.driver).peekable();
    alike.peek().is_some() && alike.all(|own| own.has_other_driver_than(tuned))
}
