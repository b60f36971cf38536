//! What can be wrong with a store.

use std::io;
use std::path::{Path, PathBuf};

use farm_model::wire::WireError;

use super::FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("another coordinator is using {0}")]
    InUse(PathBuf),
    #[error(
        "{path} names store format `{found}`, and this farm reads format {FORMAT}; upgrade farm. If no later \
         farm has used this store, the file is damaged: write {FORMAT} in it"
    )]
    Format { path: PathBuf, found: u32 },
    #[error(
        "{damage}. Nothing was changed. Move {data_dir} aside and run `farm restore` with a backup (with \
         --embedded for the embedded farm), or run `farm store salvage {data_dir}` to go on with what can still be read"
    )]
    Refused { data_dir: PathBuf, damage: Damage },
    #[error("a restore into {0} was cut short; run it again")]
    HalfRestored(PathBuf),
    #[error("a salvage was cut short; run `farm store salvage {0}` again")]
    HalfSalvaged(PathBuf),
    #[error("{0} is not empty; move it aside, or name another --data-dir")]
    Occupied(PathBuf),
    #[error("{0} holds no store")]
    Absent(PathBuf),
    #[error("cannot use the backup: {0}")]
    Backup(io::Error),
    #[error("the store failed: {0}; `farm store check` looks for damage")]
    Sled(#[from] sled::Error),
    #[error("the coordinator's disk is full; free some space")]
    Full,
    #[error("a stored record is damaged: {0}; `farm store check` says more")]
    Damaged(String),
    #[error("{0}. Submitting the same files again repairs it")]
    Blob(Damage),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{path} {cause}")]
pub struct Damage {
    pub path: PathBuf,
    /// It goes on from the path, as in "is empty".
    pub cause: String,
}

impl Damage {
    pub fn new(path: impl Into<PathBuf>, cause: impl Into<String>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }

    pub fn refusing(self, data_dir: &Path) -> StoreError {
        StoreError::Refused { data_dir: data_dir.into(), damage: self }
    }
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
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io { path: path.to_owned(), source }
}
