//! A folder of scheduled backups, of which the oldest go.

use std::fs;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use farm_files::Draft;
use farm_model::StoreCheck;
use farm_model::text::date;

use super::{Store, StoreError, at};

const START: &str = "farm-";
const WHOLE: &str = ".bak";
pub const DAMAGED_ENDING: &str = ".damaged";

#[derive(Clone, Debug)]
pub struct BackupFolder {
    pub path: PathBuf,
    pub keep: usize,
}

/// As in 20260131T023000Z.
pub fn time_in_name(time: u64) -> String {
    date(time).replace(['-', ':'], "")
}

impl BackupFolder {
    /// Oldest first. Files that the store with this id did not name are not its own.
    fn files(&self, id: &str, ending: &str) -> Vec<PathBuf> {
        let ending = &format!("-{id}{ending}");
        let is_own = |name: &str| {
            let time = name.strip_prefix(START).and_then(|rest| rest.strip_suffix(ending));
            time.is_some_and(|time| {
                time.replace(|c: char| c.is_ascii_digit(), "0") == "00000000T000000Z"
            })
        };
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let own = entries.filter(|entry| is_own(&entry.file_name().to_string_lossy()));
        let mut files: Vec<_> = own.map(|entry| entry.path()).collect();
        files.sort();
        files
    }

    /// When the latest whole one was written.
    pub fn latest(&self, store: &Store) -> Option<u64> {
        let latest = self.files(&store.id().ok()?, WHOLE).pop()?;
        let written = latest.metadata().ok()?.modified().ok()?;
        Some(written.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
    }

    /// Writes one, and reads it back. One with damage in it takes no whole one's place.
    pub fn add(&self, store: &Store, now: u64) -> Result<(PathBuf, StoreCheck), StoreError> {
        let id = store.id()?;
        let name = format!("{START}{}-{id}", time_in_name(now));
        fs::create_dir_all(&self.path).map_err(at(&self.path))?;
        let draft = Draft::new_in(&self.path).map_err(at(&self.path))?;
        store.back_up(draft.file())?;
        let check = Store::check_backup(draft.path())?;
        let ending = if check.damage.is_empty() { WHOLE } else { DAMAGED_ENDING };
        let path = self.path.join(name + ending);
        draft.persist(&path).map_err(at(&path))?;
        // A clock that was set back must not make the newest the first to go.
        let others = self.files(&id, ending).into_iter().filter(|other| *other != path);
        for old in others.rev().skip(self.keep.saturating_sub(1)) {
            fs::remove_file(&old).map_err(at(&old))?;
        }
        Ok((path, check))
    }
}
