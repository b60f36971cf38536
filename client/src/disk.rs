//! The files of this machine.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use farm_workload::spec::bundle::Files;
use tempfile::NamedTempFile;

use crate::error::Error;

pub struct Disk;

impl Files for Disk {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        if file.metadata()?.len() <= limit as u64
            && file.take(limit as u64 + 1).read_to_end(&mut bytes)? <= limit
        {
            return Ok(bytes);
        }
        Err(io::Error::other(format!("it is past the limit of {} MiB", limit >> 20)))
    }
}

/// A text file that a user wrote.
pub fn read_text(path: &Path) -> Result<String, Error> {
    Disk.read_text(path).map_err(Error::at(path))
}

/// Gives a written file its absolute name, durably and all at once.
pub(crate) fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
