//! The files that commands write.

use std::path::{Path, PathBuf};

use farm_report::File;

use crate::error::{Error, at};

/// Finds out before a job, not after it, whether a file can be written. What it holds is kept.
pub fn check_writable(path: Option<&Path>) -> Result<(), Error> {
    let Some(path) = path else { return Ok(()) };
    let is_new = path.symlink_metadata().is_err();
    std::fs::File::options().append(true).create(true).open(path).map_err(at(path))?;
    if is_new {
        std::fs::remove_file(path).map_err(at(path))?;
    }
    Ok(())
}

pub fn write_all(folder: &Path, files: Vec<File>) -> Result<Vec<PathBuf>, Error> {
    let write = |File { name, contents }| {
        let path = folder.join(name);
        let parent = path.parent().unwrap_or(folder);
        std::fs::create_dir_all(parent).map_err(at(parent))?;
        std::fs::write(&path, contents).map_err(at(&path))?;
        Ok(path)
    };
    files.into_iter().map(write).collect()
}
