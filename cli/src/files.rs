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

/// Checks that a folder can be written to, and is empty if it is there.
pub fn check_empty_folder(folder: &Path) -> Result<(), Error> {
    let is_new = !folder.exists();
    std::fs::create_dir_all(folder).map_err(at(folder))?;
    if folder.read_dir().map_err(at(folder))?.next().is_some() {
        let folder = folder.display();
        return Err(Error::Usage(format!("{folder} is not empty; choose another --out")));
    }
    if is_new { std::fs::remove_dir(folder).map_err(at(folder)) } else { Ok(()) }
}

/// For files that hold a job's arrays.
pub fn write_privately(folder: &Path, files: Vec<File>) -> Result<Vec<PathBuf>, Error> {
    farm_files::create_private_folder(folder).map_err(at(folder))?;
    write_all(folder, files)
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
