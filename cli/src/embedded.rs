//! The embedded farm: a coordinator and an agent in one background process, behind a socket in a
//! folder that only its user can enter.
//!
//! Every command holds a shared lock on one file. The process ends when it can lock that file
//! alone and no job is running, and it keeps the lock until it is gone, so a command never meets
//! a farm that is just leaving.

use std::fs::{File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use farm_coordinator::{Coordinator, Io};
use farm_proto::{Connection, connection};
use tokio::net::UnixListener;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

use crate::error::{Error, Exit, at};
use crate::services;
use crate::settings::{Settings, data_dir};

/// Keeps the embedded farm running for as long as it lives.
pub struct Presence {
    _lock: File,
    _home: Home,
}

struct Home {
    path: PathBuf,
    folder: File,
}

pub fn folder() -> Result<PathBuf, Error> {
    Ok(data_dir()?.join("embedded"))
}

impl Home {
    fn open() -> Result<Self, Error> {
        let path = folder()?;
        std::fs::create_dir_all(&path).map_err(at(&path))?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o700)).map_err(at(&path))?;
        Ok(Self { folder: File::open(&path).map_err(at(&path))?, path })
    }

    /// A socket's path may hold only about 100 bytes, so it is reached through the open folder.
    fn socket(&self) -> String {
        format!("/proc/self/fd/{}/socket", self.folder.as_raw_fd())
    }

    fn endpoint(&self) -> Result<Endpoint, Error> {
        Endpoint::from_shared(format!("unix://{}", self.socket()))
            .map_err(|e| std::io::Error::other(e).into())
    }

    fn file(&self, name: &str) -> Result<File, Error> {
        let path = self.path.join(name);
        File::create(&path).map_err(at(&path))
    }
}

/// Connects to the embedded farm, starting it if need be.
pub async fn join(settings: &Settings) -> Result<(Connection, Presence), Error> {
    let home = Home::open()?;
    let lock = home.file("commands.lock")?;
    lock.lock_shared()?;
    let starting = home.file("starting.lock")?;
    starting.lock()?;
    let mut started: Option<std::process::Child> = None;
    loop {
        if let Ok(channel) = home.endpoint()?.connect().await {
            return Ok((connection(channel, None), Presence { _lock: lock, _home: home }));
        }
        match started.as_mut().map(std::process::Child::try_wait).transpose()? {
            None => started = Some(start(&home, settings)?),
            Some(Some(_)) => {
                let log = std::fs::read_to_string(home.path.join("log")).unwrap_or_default();
                let cause = log
                    .lines()
                    .last()
                    .unwrap_or("it ended at once")
                    .trim_start_matches("farm: ")
                    .into();
                return Err(Error::Unreachable { farm: "the embedded farm".into(), cause });
            }
            Some(None) => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    }
}

fn start(home: &Home, settings: &Settings) -> Result<std::process::Child, Error> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("embedded").stdin(Stdio::null()).stdout(Stdio::null()).stderr(home.file("log")?);
    let files = [("FARM_CONFIG", &settings.file), ("FARM_TOKEN_FILE", &settings.token_file)];
    command.envs(files.into_iter().filter_map(|(name, file)| Some((name, file.as_ref()?))));
    Ok(command.env_remove("FARM_TOKEN").spawn()?)
}

pub async fn serve(settings: Settings) -> Result<Exit, Error> {
    // Neither Ctrl-C nor a closed terminal is meant for the farm that other terminals share.
    rustix::process::setsid().map_err(std::io::Error::from)?;
    services::logging::start(settings.log_format);
    let home = Home::open()?;
    let coordinator = Coordinator::open(&home.path, settings.server.settings(true))?;
    // The store's lock is held, so a socket that is still there is a dead farm's.
    drop(std::fs::remove_file(home.socket()));
    let listener = UnixListener::bind(home.socket()).map_err(at(&home.path))?;

    let (commands, jobs) = (home.file("commands.lock")?, coordinator.clone());
    let deserted = tokio::task::spawn_blocking(move || {
        while commands.lock().is_ok() && jobs.is_busy() && commands.unlock().is_ok() {
            std::thread::sleep(Duration::from_millis(100));
        }
        std::mem::forget(commands);
    });
    let agent = async {
        // `farm jobs` and its like need no driver loaded.
        coordinator.devices_are_wanted().await;
        let (own, never) =
            (connection(home.endpoint()?.connect_lazy(), None), CancellationToken::new());
        let config = farm_agent::Config { idle_exit: None, ..settings.agent };
        Ok::<_, Error>(farm_agent::run(config, &home.path, own, never, || ()).await?)
    };
    let incoming = UnixListenerStream::new(listener).map(|stream| Ok(Box::new(stream?) as Io));
    let ended = tokio::select! {
        served = coordinator.clone().serve(incoming) => served.map_err(Error::from),
        ran = agent => ran,
        _ = deserted => Ok(()),
        stopped = services::stop_signal() => stopped,
    };
    drop(std::fs::remove_file(home.socket()));
    ended.map(|()| Exit::Done)
}
