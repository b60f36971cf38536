//! The Debian package's services, which `init`, `join` and `restore` set up when root runs them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use farm_client::location::named_data_dir;
use farm_coordinator::DATA_DIR_ENTRIES;

use crate::error::Error;
use crate::settings::{PACKAGED_DATA_DIR, Settings};

pub const AGENT: &str = "farm-agent.service";
pub const COORDINATOR: &str = "farm-coordinator.service";

/// Whoever names a config or a data directory is setting up something else.
pub fn is_in_use(settings: &Settings) -> bool {
    rustix::process::geteuid().is_root()
        && !settings.location.config.as_ref().is_some_and(|config| config.is_named)
        && named_data_dir().is_none()
        && Path::new("/lib/systemd/system").join(AGENT).exists()
}

fn run(command: &mut Command) -> Result<(), Error> {
    let output = command.output()?;
    let failed =
        || format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    if output.status.success() { Ok(()) } else { Err(Error::NoResult(failed())) }
}

/// False where systemd is not running, as in most containers.
fn systemctl(verb: &str, unit: &str) -> Result<bool, Error> {
    if !sd_notify::booted()? {
        return Ok(false);
    }
    run(Command::new("systemctl").args([verb, unit])).map(|()| true)
}

/// Starts it now and at every boot, and returns once it is ready.
pub fn start(unit: &str) -> Result<bool, Error> {
    Ok(systemctl("enable", unit)? && systemctl("restart", unit)?)
}

/// A coordinator's data directory, as a command that prepares one sees it.
pub struct DataDir {
    pub path: PathBuf,
    pub is_packaged: bool,
    is_default: bool,
}

impl DataDir {
    pub fn of(settings: &Settings, named: Option<PathBuf>) -> Result<Self, Error> {
        let is_packaged = named.is_none() && is_in_use(settings);
        let is_default = named.is_none() && !is_packaged;
        let path = match is_packaged {
            true => settings.server.data_dir.clone().unwrap_or(PACKAGED_DATA_DIR.into()),
            false => settings.coordinator_dir(named)?,
        };
        Ok(Self { path, is_packaged, is_default })
    }

    /// What another command needs in order to use it.
    pub fn flag(&self) -> String {
        let path = self.path.to_string_lossy();
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        if self.is_default { String::new() } else { format!(" --data-dir {quoted}") }
    }

    pub fn stop_service(&self) -> Result<bool, Error> {
        Ok(self.is_packaged && systemctl("stop", COORDINATOR)?)
    }

    pub fn start_service(&self) -> Result<bool, Error> {
        if !self.is_packaged {
            return Ok(false);
        }
        run(Command::new("chown").args(["farm:farm", "--"]).arg(&self.path))?;
        give_to_owner_of_folder(&self.path)?;
        start(COORDINATOR)
    }
}

/// For a store that root has written in, and a service's user is to open.
pub fn give_to_owner_of_folder(data_dir: &Path) -> Result<(), Error> {
    let folder = data_dir.metadata()?;
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    // The folder may be a link, and may hold other things than the store.
    let entries = DATA_DIR_ENTRIES.iter().map(|name| data_dir.join(name));
    let owner = format!("{}:{}", folder.uid(), folder.gid());
    run(Command::new("chown")
        .args(["-R", &owner, "--"])
        .args(entries.filter(|entry| entry.exists())))
}
