//! What the coordinator keeps: records in sled, and sources and arrays as files.
//!
//! Records are the API's protobuf messages, so they evolve by its rules. They share one tree,
//! which lets a commit be one atomic batch; `keys` lays them out.

mod backup;
mod batch;
mod blobs;
mod keys;
mod read;
mod retention;
mod sweeps;
mod tokens;
mod write;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, RwLock, Weak};
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use farm_workload::wire::WireError;

pub use self::blobs::Blobs;
pub use self::retention::Retention;

/// Raised, with a migration in `check_format`, whenever stored data changes its meaning.
const FORMAT: u32 = 1;
/// Holds the certificate and its key, which a backup includes.
pub const TLS_FOLDER: &str = "tls";
/// In place of the format, while a backup is being restored.
const RESTORING: &str = "restoring";
/// sled would take 1 GiB. It counts pages by their size on disk, and they take more in memory.
const CACHE_BYTES: u64 = 32 << 20;
/// With less than this free, nothing is written. It covers the largest commit with room to spare.
const RESERVE_BYTES: u64 = 24 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("another coordinator is using {0}")]
    InUse(PathBuf),
    #[error(
        "{path} holds store format `{found}`, and this farm reads format {FORMAT}; upgrade farm"
    )]
    Format { path: PathBuf, found: String },
    #[error("a restore into {0} was cut short; empty the folder, and restore again")]
    HalfRestored(PathBuf),
    #[error("{0} is not empty; move it aside, or name another --data-dir")]
    Occupied(PathBuf),
    #[error("cannot use the backup: {0}")]
    Backup(io::Error),
    #[error("the store failed: {0}")]
    Sled(#[from] sled::Error),
    #[error("the coordinator's disk is full; free some space")]
    Full,
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
}

impl From<WireError> for StoreError {
    fn from(error: WireError) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Names the path in an I/O error.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io { path: path.to_owned(), source }
}

pub struct Store {
    pub blobs: Blobs,
    db: sled::Db,
    folder: PathBuf,
    /// Held for writing from a commit's start until its sync, so nobody reads what is not durable.
    syncing: RwLock<()>,
    synced_pages: Mutex<HashSet<PathBuf>>,
    backups: Mutex<Vec<Weak<backup::Touched>>>,
    _lock: File,
}

impl Store {
    pub fn open(data_dir: &Path) -> Result<Self, StoreError> {
        fs::create_dir_all(data_dir).map_err(at(data_dir))?;
        let lock = lock(data_dir)?;
        check_format(data_dir)?;
        make_private(data_dir)?;
        let folder = data_dir.join("sled");
        let config =
            sled::Config::new().path(&folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = config.open()?;
        let blobs = Blobs::open(data_dir.join("blobs"))?;
        for path in [&folder.join("conf"), &folder, data_dir] {
            sync(path)?;
        }
        Ok(Self {
            blobs,
            db,
            folder,
            syncing: RwLock::default(),
            synced_pages: Mutex::default(),
            backups: Mutex::default(),
            _lock: lock,
        })
    }

    pub fn data_dir(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    pub fn is_full(&self) -> bool {
        let free =
            rustix::fs::statvfs(&self.folder).map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize));
        free.is_ok_and(|free| free < RESERVE_BYTES)
    }
}

/// Waits a moment, since a killed coordinator's lock can outlive the signal.
fn lock(data_dir: &Path) -> Result<File, StoreError> {
    let path = data_dir.join("lock");
    let file = File::create(&path).map_err(at(&path))?;
    let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(10)).with_max_times(200);
    (|| file.try_lock()).retry(pauses).call().or(Err(StoreError::InUse(data_dir.to_owned())))?;
    Ok(file)
}

/// The version is a plain file, so that it is read before anything that it governs.
fn check_format(data_dir: &Path) -> Result<(), StoreError> {
    let path = data_dir.join("format");
    match fs::read_to_string(&path) {
        Ok(found) if found.trim() == FORMAT.to_string() => Ok(()),
        Ok(found) if found.trim() == RESTORING => Err(StoreError::HalfRestored(data_dir.into())),
        Ok(found) => {
            Err(StoreError::Format { path: data_dir.to_owned(), found: found.trim().into() })
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            write_durably(&path, &FORMAT.to_string())
        }
        Err(error) => Err(at(&path)(error)),
    }
}

/// They hold users' sources and the key that signs tickets. The data directory itself may be shared.
fn make_private(data_dir: &Path) -> Result<(), StoreError> {
    for folder in ["sled", "blobs", "reports"].map(|name| data_dir.join(name)) {
        let closed = fs::create_dir_all(&folder)
            .and_then(|()| fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)));
        closed.map_err(at(&folder))?;
    }
    Ok(())
}

/// Replaces a text file, which only its owner may read.
pub fn write_durably(path: &Path, text: &str) -> Result<(), StoreError> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(at(folder))?;
    writeln!(file, "{}", text.trim_end()).map_err(at(path))?;
    persist(file, path)
}

/// Gives a written file its name, durably and all at once.
fn persist(file: tempfile::NamedTempFile, path: &Path) -> Result<(), StoreError> {
    file.as_file().sync_all().map_err(at(path))?;
    file.persist(path).map_err(|error| at(path)(error.error))?;
    path.parent().map_or(Ok(()), sync)
}

fn sync(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|file| file.sync_data()).map_err(at(path))
}
