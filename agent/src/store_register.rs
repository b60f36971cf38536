//! Where a user's coordinators say which folders hold their stores, for agents to hide from workers.
//!
//! Each entry is a link to a store's lock file, so it lapses when its folder no longer holds a store.

use std::path::{Path, PathBuf};
use std::{fs, io};

use farm_model::Digest;

#[derive(Clone, Debug, PartialEq)]
pub struct StoreRegister(PathBuf);

impl StoreRegister {
    pub fn in_data_dir(data_dir: PathBuf) -> Self {
        Self(data_dir.join("stores"))
    }

    pub fn add(&self, store: &Path) -> io::Result<()> {
        let lock = store.canonicalize()?.join("lock");
        let link = self.0.join(&*Digest::of(lock.as_os_str().as_encoded_bytes()));
        fs::create_dir_all(&self.0)?;
        if link.is_symlink() { Ok(()) } else { std::os::unix::fs::symlink(lock, link) }
    }

    pub(crate) fn stores(&self) -> impl Iterator<Item = PathBuf> {
        let links = fs::read_dir(&self.0).into_iter().flatten().flatten();
        links.filter_map(|link| Some(link.path().canonicalize().ok()?.parent()?.into()))
    }
}
