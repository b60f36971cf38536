//! The config file, with the environment and flags laid over it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use farm_coordinator::{Retention, scheduler};
use farm_workload::spec::Document;
use farm_workload::spec::bundle::Files;
use farm_workload::spec::deserialize_time;
use serde::Deserialize;

use crate::args::Global;
use crate::error::{Error, at};
use crate::services::logging::LogFormat;
use crate::services::package;

pub const SYSTEM_FOLDER: &str = "/etc/farm";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The farm to use. Default: the one that the token names, else the embedded one.
    pub coordinator: Option<String>,
    pub log_format: LogFormat,
    pub server: Server,
    pub agent: farm_agent::Config,
    /// The file that these were read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The file was named, not found.
    #[serde(skip)]
    pub is_named: bool,
    /// Where tokens are looked for. There is at least one.
    #[serde(skip)]
    pub folders: Vec<PathBuf>,
    #[serde(skip)]
    pub token_file: Option<PathBuf>,
    #[serde(skip)]
    pub json: bool,
}

/// For `farm coordinator`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Default: 127.0.0.1:7411, or every address after `farm init`.
    pub listen: Option<String>,
    /// Default: `coordinator` in the farm's data directory.
    pub data_dir: Option<PathBuf>,
    /// An agent that is silent for this long is lost. Default: 10s.
    #[serde(deserialize_with = "deserialize_time")]
    agent_timeout: Option<Duration>,
    /// How long a job waits for offline or drained devices. Default: 10m.
    #[serde(deserialize_with = "deserialize_time")]
    device_wait: Option<Duration>,
    /// Where the dashboard is served. Default: nowhere, or the next port after `farm init`.
    pub http: Option<String>,
    /// How long finished jobs keep their trials and logs. Default: for ever.
    #[serde(deserialize_with = "deserialize_time")]
    keep_for: Option<Duration>,
    /// How much all jobs' trials and logs may take together. Default: no limit.
    keep_mib: Option<u64>,
    /// How many jobs may be running or queued. Default: 1000.
    max_jobs: Option<usize>,
}

impl Server {
    pub fn settings(&self, is_embedded: bool) -> farm_coordinator::Settings {
        let defaults = scheduler::Settings::default();
        let ms = |time: Option<Duration>| time.map(|time| time.as_millis() as u64);
        let scheduling = scheduler::Settings {
            // Agents speak twice a second.
            agent_timeout_ms: ms(self.agent_timeout).unwrap_or(defaults.agent_timeout_ms).max(1000),
            device_wait_ms: ms(self.device_wait).unwrap_or(defaults.device_wait_ms),
        };
        let bytes = self.keep_mib.map(|mib| mib.saturating_mul(1 << 20));
        farm_coordinator::Settings {
            scheduling,
            retention: Retention { age_ms: ms(self.keep_for), bytes },
            max_jobs: self.max_jobs.unwrap_or(farm_coordinator::Settings::default().max_jobs),
            is_embedded,
        }
    }
}

impl Settings {
    pub fn load(global: &Global) -> Result<Self, Error> {
        let usual =
            || usual_folders().map(|folder| folder.join("config.toml")).find(|f| f.exists());
        let file = global.config.clone().or_else(usual);
        let written: Self = match &file {
            None => Self::default(),
            Some(file) => {
                let text = Disk.read_text(file).map_err(at(file))?;
                Document { name: &file.display().to_string(), text: &text }.parse()?
            }
        };
        let coordinator =
            global.coordinator.clone().or(written.coordinator).filter(|url| !url.trim().is_empty());
        let folders = match global.config.as_ref().and_then(|file| file.parent()) {
            Some(folder) => vec![folder.into()],
            None => usual_folders().collect(),
        };
        let (is_named, token_file) = (global.config.is_some(), global.token_file.clone());
        let mut settings =
            Self { coordinator, file, is_named, folders, token_file, json: global.json, ..written };
        let secrets = settings.secrets();
        settings.agent.hidden.extend(secrets);
        Ok(settings)
    }

    /// What workers must not read: tokens, farms' stores, and the user's other ways to log in.
    fn secrets(&self) -> Vec<PathBuf> {
        let data = data_dir().into_iter().chain(dirs::data_dir().map(|dir| dir.join("farm")));
        let stores = data.flat_map(|dir| ["coordinator", "embedded"].map(|name| dir.join(name)));
        let keys = dirs::home_dir().map(|home| [".ssh", ".gnupg"].map(|name| home.join(name)));
        let named =
            ["CREDENTIALS_DIRECTORY", "XDG_RUNTIME_DIR"].into_iter().filter_map(env::var_os);
        let others = [package::DATA_DIR, "/run/munge"].map(PathBuf::from);
        (stores.chain(self.server.data_dir.clone()).chain(crate::access::saved::places(self)))
            .chain(keys.into_iter().flatten().chain(named.map(PathBuf::from)).chain(others))
            .collect()
    }

    pub fn coordinator_dir(&self, named: Option<PathBuf>) -> Result<PathBuf, Error> {
        match named.or(self.server.data_dir.clone()) {
            Some(folder) => Ok(folder),
            None => Ok(data_dir()?.join("coordinator")),
        }
    }
}

/// Where the config and tokens are, this user's first.
pub fn usual_folders() -> impl Iterator<Item = PathBuf> {
    dirs::config_dir().map(|dir| dir.join("farm")).into_iter().chain([SYSTEM_FOLDER.into()])
}

pub fn named_data_dir() -> Option<PathBuf> {
    env::var_os("FARM_DATA_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from)
}

/// Where this user's farms keep their data.
pub fn data_dir() -> Result<PathBuf, Error> {
    let dir = named_data_dir().or_else(|| Some(dirs::data_dir()?.join("farm")));
    let dir =
        dir.ok_or_else(|| Error::Usage("this user has no home folder; set FARM_DATA_DIR".into()))?;
    std::path::absolute(&dir).map_err(at(&dir))
}

/// The files of this machine.
pub struct Disk;

impl Files for Disk {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        use io::Read;
        let (file, mut bytes) = (fs::File::open(path)?, Vec::new());
        if file.metadata()?.len() <= limit as u64
            && file.take(limit as u64 + 1).read_to_end(&mut bytes)? <= limit
        {
            return Ok(bytes);
        }
        Err(io::Error::other(format!("it is past the limit of {} MiB", limit >> 20)))
    }
}
