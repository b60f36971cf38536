//! Small files that must be whole after a power cut.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use super::error::{StoreError, at};

/// Replaces a text file, which only its owner may read.
pub fn write_durably(path: &Path, text: &str) -> Result<(), StoreError> {
    replace(path, format!("{}\n", text.trim_end()).as_bytes())
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let folder = path.parent().unwrap_or(path);
    let mut file = NamedTempFile::new_in(folder).map_err(at(folder))?;
    file.write_all(bytes).map_err(at(path))?;
    persist(file, path)
}

/// Gives a written file its name, durably and all at once.
pub(super) fn persist(file: NamedTempFile, path: &Path) -> Result<(), StoreError> {
    file.as_file().sync_all().map_err(at(path))?;
    file.persist(path).map_err(|error| at(path)(error.error))?;
    path.parent().map_or(Ok(()), sync)
}

pub(super) fn sync(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|file| file.sync_data()).map_err(at(path))
}

/// The bytes, behind their digest.
pub(super) fn sealed(bytes: &[u8]) -> Vec<u8> {
    [blake3::hash(bytes).as_bytes(), bytes].concat()
}

/// `None` if they are not as they were sealed.
pub(super) fn unsealed(sealed: &[u8]) -> Option<&[u8]> {
    let (digest, bytes) = sealed.split_first_chunk::<32>()?;
    (blake3::hash(bytes) == *digest).then_some(bytes)
}
