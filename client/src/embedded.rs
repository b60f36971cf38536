//! Starts or joins the embedded farm: a coordinator and an agent in one background process, behind
//! a socket in a folder that only its user can enter.
//!
//! Every client holds a shared lock on one file. The process ends when it can lock that file alone
//! and no job is running, and it keeps the lock until it is gone, so a client never meets a farm
//! that is just leaving.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use farm_proto::{Connection, connection};
use tonic::transport::{Channel, Endpoint};

use crate::error::Error;
use crate::location::{CONFIG_VARIABLE, Location, TOKEN_FILE_VARIABLE, data_dir};
use crate::tokens::TOKEN_VARIABLE;

const LOG: &str = "log";
const CONNECT_EVERY: Duration = Duration::from_millis(5);

/// Keeps the embedded farm running for as long as it lives.
pub(crate) struct KeepAlive {
    _lock: File,
    _folder: EmbeddedFolder,
}

/// The embedded farm's data directory.
pub struct EmbeddedFolder {
    pub path: PathBuf,
    handle: File,
}

pub fn folder_path() -> Result<PathBuf, Error> {
    Ok(data_dir()?.join("embedded"))
}

impl EmbeddedFolder {
    pub fn open() -> Result<Self, Error> {
        let path = folder_path()?;
        let open = || {
            std::fs::create_dir_all(&path)?;
            std::fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            File::open(&path)
        };
        Ok(Self { handle: open().map_err(Error::at(&path))?, path })
    }

    /// A socket's path may hold only about 100 bytes, so it is reached through the open folder.
    pub fn socket(&self) -> String {
        format!("/proc/self/fd/{}/socket", self.handle.as_raw_fd())
    }

    /// It connects when it is first used, and does not keep the farm running.
    pub fn connection(&self) -> Result<Connection, Error> {
        Ok(connection(self.endpoint()?.connect_lazy(), None))
    }

    /// The file on which every client holds a shared lock.
    pub fn clients_lock(&self) -> Result<File, Error> {
        self.create("commands.lock")
    }

    fn endpoint(&self) -> io::Result<Endpoint> {
        Endpoint::from_shared(format!("unix://{}", self.socket())).map_err(io::Error::other)
    }

    fn create(&self, name: &str) -> Result<File, Error> {
        let path = self.path.join(name);
        File::create(&path).map_err(Error::at(&path))
    }

    fn spawn(&self, location: &Location, program: &Path) -> Result<Child, Error> {
        let mut command = Command::new(program);
        command.arg("embedded").stdin(Stdio::null()).stdout(Stdio::null());
        command.envs(location.config_path().map(|file| (CONFIG_VARIABLE, file)));
        command.envs(location.token_file.iter().map(|file| (TOKEN_FILE_VARIABLE, file)));
        Ok(command.env_remove(TOKEN_VARIABLE).stderr(self.create(LOG)?).spawn()?)
    }

    async fn start(&self, location: &Location, program: &Path) -> Result<Channel, Error> {
        let (endpoint, mut farm) = (self.endpoint()?, self.spawn(location, program)?);
        let connected = (|| endpoint.connect())
            .retry(ConstantBuilder::new().with_delay(CONNECT_EVERY).without_max_times())
            .when(|_| matches!(farm.try_wait(), Ok(None)));
        connected.await.map_err(|_| {
            let log = std::fs::read_to_string(self.path.join(LOG)).unwrap_or_default();
            let last_line = log.lines().last().unwrap_or("it ended at once");
            let cause = last_line.trim_start_matches("farm: ").into();
            Error::Unreachable { farm: "the embedded farm".into(), cause }
        })
    }
}

/// Connects to the embedded farm, and first starts it with `program` if need be.
pub(crate) async fn join(
    location: &Location,
    program: &Path,
) -> Result<(Connection, KeepAlive), Error> {
    let folder = EmbeddedFolder::open()?;
    let (lock, starting) = (folder.clients_lock()?, folder.create("starting.lock")?);
    // The holder may be another client on this very thread, so the wait is elsewhere.
    let locked = tokio::task::spawn_blocking(move || {
        lock.lock_shared().and_then(|()| starting.lock()).map(|()| (lock, starting))
    });
    let (lock, _starting) = locked.await.map_err(io::Error::from)??;
    let channel = match folder.endpoint()?.connect().await {
        Ok(channel) => channel,
        Err(_) => folder.start(location, program).await?,
    };
    Ok((connection(channel, None), KeepAlive { _lock: lock, _folder: folder }))
}
