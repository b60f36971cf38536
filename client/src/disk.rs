//! The files of this machine.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use farm_spec::bundle::{Files, Opener, opener_in_memory};

use crate::error::Error;

pub struct Disk;

impl Files for Disk {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        if file.metadata()?.len() <= limit as u64
            && file.take(limit as u64 + 1).read_to_end(&mut bytes)? <= limit
        {
            return Ok(bytes);
        }
        Err(io::Error::other(format!("it is past the limit of {} MiB", limit >> 20)))
    }

    fn opener(&self, path: &Path, limit: usize) -> io::Result<Opener> {
        // A pipe can be read only once.
        if !path.metadata().is_ok_and(|about| about.is_file() && about.len() <= limit as u64) {
            return self.read(path, limit).map(opener_in_memory);
        }
        let path = path.to_owned();
        Ok(Arc::new(move || {
            let file = File::open(&path)?;
            let bytes = file.metadata()?.len();
            Ok((Box::new(file), bytes))
        }))
    }
}

/// A text file that a user wrote.
pub fn read_text(path: &Path) -> Result<String, Error> {
    Disk.read_text(path).map_err(Error::at(path))
}

/// Whether a file's name ends in one of these, in any case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
