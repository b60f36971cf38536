//! Files named by their digest. Each is held against its name whenever it is read.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use farm_files::Draft;
use farm_model::Digest;
use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::error::{Damage, StoreError, at};
use super::pending::Pending;

pub struct Blobs {
    folder: PathBuf,
    /// Shared by whoever is about to refer to blobs, or is copying them. None is removed meanwhile.
    pub in_use: Arc<RwLock<()>>,
    pub(super) pending: Mutex<Pending>,
}

/// A blob being written. Dropping it leaves nothing behind.
pub struct NewBlob {
    draft: Draft,
    hasher: blake3::Hasher,
}

impl NewBlob {
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.hasher.update(bytes);
        self.draft.file().write_all(bytes).map_err(at(self.draft.path()))
    }

    pub fn digest(&self) -> Digest {
        self.hasher.finalize().into()
    }

    pub fn bytes(&self) -> u64 {
        self.hasher.count()
    }
}

impl Blobs {
    pub(super) fn at(folder: PathBuf) -> Self {
        Self { folder, in_use: Arc::default(), pending: Mutex::default() }
    }

    pub(super) fn open(folder: PathBuf) -> Result<Self, StoreError> {
        // Uploads that a crash cut short.
        let incoming = folder.join("incoming");
        fs::create_dir_all(&incoming).map_err(at(&incoming))?;
        for entry in fs::read_dir(&incoming).map_err(at(&incoming))?.flatten() {
            fs::remove_file(entry.path()).map_err(at(&incoming))?;
        }
        Ok(Self::at(folder))
    }

    pub(super) fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join(&**digest)
    }

    pub fn begin(&self) -> Result<NewBlob, StoreError> {
        let draft = Draft::new_in(&self.folder.join("incoming")).map_err(at(&self.folder))?;
        Ok(NewBlob { draft, hasher: blake3::Hasher::new() })
    }

    /// It replaces any blob of its name, which repairs a damaged one.
    pub(super) fn finish(&self, new: NewBlob) -> Result<Digest, StoreError> {
        let digest = new.digest();
        let path = self.path(&digest);
        new.draft.persist(&path).map_err(at(&path)).map(|()| digest)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest, StoreError> {
        let digest = Digest::of(bytes);
        if self.file(&digest).is_ok() {
            return Ok(digest);
        }
        let mut new = self.begin()?;
        new.append(bytes)?;
        self.finish(new)
    }

    pub fn put_file(&self, path: &Path) -> Result<(), StoreError> {
        let mut file = File::open(path).map_err(at(path))?;
        let mut new = self.begin()?;
        let mut piece = vec![0; farm_proto::CHUNK_BYTES];
        while let bytes @ 1.. = file.read(&mut piece).map_err(at(path))? {
            new.append(&piece[..bytes])?;
        }
        if self.file(&new.digest()).is_ok() { Ok(()) } else { self.finish(new).map(drop) }
    }

    /// The file from its start, and its length.
    pub fn file(&self, digest: &Digest) -> Result<(File, u64), StoreError> {
        let path = self.path(digest);
        let mut hasher = blake3::Hasher::new();
        let damaged = |cause: String| Err(StoreError::Blob(Damage::new(&path, cause)));
        let mut file = match digest.is_well_formed().then(|| File::open(&path)) {
            Some(Ok(file)) => file,
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
                return Err(at(&path)(error));
            }
            _ => return damaged("is missing".into()),
        };
        match hasher.update_reader(&file).map(drop).and_then(|()| file.rewind()) {
            Ok(()) if Digest::from(hasher.finalize()) == *digest => Ok((file, hasher.count())),
            Ok(()) => damaged("is damaged: its contents do not match its digest".into()),
            Err(error) => damaged(format!("cannot be read: {error}")),
        }
    }

    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        io::copy(&mut self.file(digest)?.0, &mut bytes).map_err(at(&self.path(digest)))?;
        Ok(bytes)
    }

    /// Every blob, with its length.
    pub(super) fn sizes(&self) -> Result<HashMap<Digest, u64>, StoreError> {
        let entries = fs::read_dir(&self.folder).map_err(at(&self.folder))?.flatten();
        let sized = entries.filter_map(|entry| {
            Some((Digest::from(&entry.file_name().to_string_lossy()), entry.metadata().ok()?.len()))
        });
        Ok(sized.filter(|(digest, _)| digest.is_well_formed()).collect())
    }
}
