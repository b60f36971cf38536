//! Files named by their digest.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use farm_workload::model::Digest;
use tempfile::NamedTempFile;

use super::{StoreError, at, persist};

pub struct Blobs {
    folder: PathBuf,
}

/// A blob being written. Dropping it leaves nothing behind.
pub struct Upload {
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl Upload {
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64, StoreError> {
        self.file.write_all(bytes).map_err(at(self.file.path()))?;
        Ok(self.hasher.update(bytes).count())
    }
}

impl Blobs {
    pub(super) fn open(folder: PathBuf) -> Result<Self, StoreError> {
        // Uploads that a crash cut short.
        let incoming = folder.join("incoming");
        fs::create_dir_all(&incoming).map_err(at(&incoming))?;
        for entry in fs::read_dir(&incoming).map_err(at(&incoming))?.flatten() {
            fs::remove_file(entry.path()).map_err(at(&incoming))?;
        }
        Ok(Self { folder })
    }

    pub fn begin(&self) -> Result<Upload, StoreError> {
        let file = NamedTempFile::new_in(self.folder.join("incoming")).map_err(at(&self.folder))?;
        Ok(Upload { file, hasher: blake3::Hasher::new() })
    }

    pub fn finish(&self, upload: Upload) -> Result<Digest, StoreError> {
        let digest = Digest::from(upload.hasher.finalize());
        persist(upload.file, &self.folder.join(&*digest)).map(|()| digest)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest, StoreError> {
        let digest = Digest::of(bytes);
        if self.file(&digest).is_ok() {
            return Ok(digest);
        }
        let mut upload = self.begin()?;
        upload.append(bytes)?;
        self.finish(upload)
    }

    pub fn file(&self, digest: &Digest) -> io::Result<File> {
        if !digest.is_well_formed() {
            return Err(io::ErrorKind::NotFound.into());
        }
        File::open(self.folder.join(&**digest))
    }

    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        let read = self.file(digest).and_then(|mut file| io::copy(&mut file, &mut bytes));
        read.map(|_| bytes).map_err(at(&self.folder.join(&**digest)))
    }
}
