//! The folder that a capture goes to. What was there stays until the new capture is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use farm_client::Error;
use farm_files::create_private_folder;
use farm_model::Digest;
use farm_spec::suite::{FILE_IN_FOLDER, UNFINISHED_FOLDER};

pub const SUMMARY: &str = "summary.json";
pub const SOURCES: &str = "sources";
pub const ARRAYS: &str = "arrays";
/// In the order in which they take their places. The suite comes last, since it makes the capture.
const PARTS: [&str; 4] = [ARRAYS, SOURCES, SUMMARY, FILE_IN_FOLDER];

pub struct Folder {
    pub path: PathBuf,
    /// Where the new capture is made.
    pub unfinished: PathBuf,
    was_there: bool,
    _lock: File,
}

#[derive(serde::Deserialize)]
struct EarlierSummary {
    fingerprint: Digest,
}

/// Changes when a person edits the capture in `folder`, or adds to it.
pub fn fingerprint(folder: &Path) -> io::Result<Digest> {
    let mut digests = vec![Digest::of(fs::read(folder.join(FILE_IN_FOLDER))?)];
    for entry in
        [SOURCES, ARRAYS].into_iter().flat_map(|part| folder.join(part).read_dir()).flatten()
    {
        digests.push(
            blake3::Hasher::new().update_reader(File::open(entry?.path())?)?.finalize().into(),
        );
    }
    digests.sort();
    Ok(Digest::of_json(&digests))
}

impl Folder {
    /// It must be new or empty, or hold a capture that nobody has changed.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        let refusal = |cause| {
            Error::Setting(format!("{} {cause}; name another folder with --out", path.display()))
        };
        let was_there = path.exists();
        if was_there && !path.is_dir() {
            return Err(refusal("is a file"));
        }
        let lock =
            fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(Error::at(path))?;
        lock.try_lock().map_err(|_| refusal("is in use by another capture"))?;
        let names =
            path.read_dir().map_err(Error::at(path))?.flatten().map(|entry| entry.file_name());
        let names: Vec<_> = names.filter(|name| name != UNFINISHED_FOLDER).collect();
        let earlier = fs::read(path.join(SUMMARY)).ok();
        let earlier = earlier.and_then(|json| serde_json::from_slice::<EarlierSummary>(&json).ok());
        match earlier {
            None if names.is_empty() => {}
            None => return Err(refusal("holds something that is no capture")),
            Some(EarlierSummary { fingerprint: written }) => {
                let is_as_written = names.iter().all(|name| PARTS.iter().any(|part| name == part))
                    && fingerprint(path).is_ok_and(|now| now == written);
                is_as_written.then_some(()).ok_or_else(|| {
                    refusal("holds a capture that was changed, which a new one would replace")
                })?;
            }
        }
        let unfinished = path.join(UNFINISHED_FOLDER);
        drop(fs::remove_dir_all(&unfinished));
        let folder = Self { path: path.to_owned(), unfinished, was_there, _lock: lock };
        create_private_folder(path)
            .and_then(|()| create_private_folder(&folder.unfinished.join(SOURCES)))
            .and_then(|()| create_private_folder(&folder.unfinished.join(ARRAYS)))
            .map_err(Error::at(path))?;
        Ok(folder)
    }

    pub fn free_bytes(&self) -> u64 {
        farm_files::free_bytes(&self.path)
    }

    /// Puts the new capture in the place of the old one.
    pub fn commit(&self) -> io::Result<()> {
        for part in PARTS.into_iter().rev().filter(|part| self.path.join(part).exists()) {
            fs::rename(self.path.join(part), self.unfinished.join(format!("old-{part}")))?;
        }
        PARTS
            .into_iter()
            .try_for_each(|part| fs::rename(self.unfinished.join(part), self.path.join(part)))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.unfinished));
        if !self.was_there {
            // This removes it only if it has stayed empty.
            drop(fs::remove_dir(&self.path));
        }
    }
}
