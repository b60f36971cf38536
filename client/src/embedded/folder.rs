//! The embedded farm's folder, with its socket and its locks.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use farm_files::create_private_folder;
use farm_proto::{Connection, connection};
use tonic::transport::Endpoint;

use crate::error::Error;
use crate::location::data_dir;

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
        let handle = create_private_folder(&path).and_then(|()| File::open(&path));
        Ok(Self { handle: handle.map_err(Error::at(&path))?, path })
    }

    /// A socket's path may hold only about 100 bytes, so it is reached through the open folder.
    pub fn socket(&self) -> String {
        format!("/proc/self/fd/{}/socket", self.handle.as_raw_fd())
    }

    /// The connection is made when it is first used, and does not keep the farm running.
    pub fn connection(&self) -> Result<Connection, Error> {
        Ok(connection(self.endpoint()?.connect_lazy(), None))
    }

    /// The file on which every client holds a shared lock.
    pub fn clients_lock(&self) -> Result<File, Error> {
        self.create("commands.lock")
    }

    pub(super) fn endpoint(&self) -> io::Result<Endpoint> {
        Endpoint::from_shared(format!("unix://{}", self.socket())).map_err(io::Error::other)
    }

    pub(super) fn create(&self, name: &str) -> Result<File, Error> {
        let path = self.path.join(name);
        File::create(&path).map_err(Error::at(&path))
    }
}
