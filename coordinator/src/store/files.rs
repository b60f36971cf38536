//! Small files that must be whole after a power cut.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use farm_files::Draft;

use super::error::{StoreError, at};

/// Replaces a text file, which only its owner may read.
pub fn write_durably(path: &Path, text: &str) -> Result<(), StoreError> {
    replace(path, format!("{}\n", text.trim_end()).as_bytes())
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let folder = path.parent().unwrap_or(path);
    let draft = Draft::new_in(folder).map_err(at(folder))?;
    draft.file().write_all(bytes).and_then(|()| draft.persist(path)).map_err(at(path))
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
