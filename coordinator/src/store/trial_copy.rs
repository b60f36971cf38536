//! A copy of sled's files, to see what they hold. Opening the files themselves would cut them off at
//! the first damage, for good.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use farm_files::TemporaryFolder;
use farm_model::text::count;

use super::error::{Damage, StoreError, at};
use super::ledger::{self, Summary};
use super::space::SLED_BYTES;
use super::tokens::{self, TokenCopy};
use super::{keys, open_sled};

const SHARED_MEMORY: &str = "/dev/shm";

pub struct TrialCopy {
    folder: TemporaryFolder,
    original: PathBuf,
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let (path, copy) = entry.map(|entry| (entry.path(), to.join(entry.file_name())))?;
        let copied = match path.is_dir() {
            true => fs::create_dir(&copy).and_then(|()| copy_folder(&path, &copy)),
            false => fs::copy(&path, &copy).map(drop),
        };
        // A running sled removes the pages that it has replaced.
        copied.or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
    }
    Ok(())
}

/// Damage can make sled panic.
pub fn guarded<T>(work: impl FnOnce() -> sled::Result<T>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(sled::Error::Corruption { .. })) => Err("a checksum in it is wrong".into()),
        Ok(done) => done.map_err(|error| error.to_string()),
        Err(_) => Err("sled cannot make sense of it".into()),
    }
}

impl TrialCopy {
    /// It goes beside the store. If that disk has no room it goes to the temporary folder, or to memory.
    pub fn of(data_dir: &Path) -> Result<Self, StoreError> {
        let original = data_dir.join("sled");
        let copy_to = |place: &Path| {
            let folder = TemporaryFolder::new_in(place)?;
            original.exists().then(|| copy_folder(&original, folder.path())).transpose()?;
            // Opening the copy writes to it, and a failure of that would pass for damage.
            let has_room = farm_files::free_bytes(place) >= SLED_BYTES;
            if has_room { Ok(folder) } else { Err(io::Error::from(io::ErrorKind::StorageFull)) }
        };
        let folder = copy_to(data_dir)
            .or_else(|_| copy_to(&env::temp_dir()))
            .or_else(|_| copy_to(SHARED_MEMORY.as_ref()));
        let no_copy = |error: io::Error| {
            io::Error::other(format!("it cannot be copied, to be checked: {error}"))
        };
        Ok(Self { folder: folder.map_err(no_copy).map_err(at(&original))?, original })
    }

    pub fn open(&self) -> Result<sled::Db, String> {
        guarded(|| open_sled(self.folder.path()))
    }

    /// sled can do without its settings and snapshots, which may be what is damaged.
    pub fn keep_only_the_log(&self) {
        let entries = fs::read_dir(self.folder.path()).into_iter().flatten().flatten();
        let others = entries.filter(|entry| entry.file_name() != "db");
        others.for_each(|entry| drop(fs::remove_file(entry.path())));
    }

    /// Reads every record, and makes sure that they are all that was `acknowledged`. A store of
    /// format 1 has no such summary.
    pub fn verify(
        &self,
        acknowledged: Option<Summary>,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<Summary, Damage> {
        let log = self.original.join("db");
        let state = match log.metadata().map(|metadata| metadata.len()) {
            Err(_) => Some("is missing"),
            Ok(0) => Some("is empty"),
            Ok(_) => None,
        };
        let damaged = |cause: String| {
            let held =
                acknowledged.map_or(String::new(), |Summary { records, last_job, .. }| {
                    let records = count(records, "record");
                    format!(". It should hold {records}, of jobs up to number {last_job}")
                });
            match state {
                Some(state) => Damage::new(&log, format!("{state}{held}")),
                None => {
                    Damage::new(&self.original, format!("is damaged or cut short: {cause}{held}"))
                }
            }
        };
        let db = self.open().map_err(damaged)?;
        let mut found = Summary::default();
        let mut stored = None;
        let read = guarded(|| {
            db.iter().try_for_each(|record| {
                let (key, value) = record?;
                if key == keys::SUMMARY {
                    stored = Summary::from_bytes(&value);
                } else {
                    found.add(&key, &value);
                    visit(&key, &value);
                }
                Ok(())
            })
        });
        let records = count(found.records, "record");
        read.map_err(|cause| damaged(format!("{cause}, after {records}")))?;
        let stored = stored.unwrap_or_default();
        let data_dir = self.original.parent().unwrap_or(&self.original);

        let Some(acknowledged) = acknowledged else {
            // The copy of the tokens is written after the format, so it too shows a later store.
            return match stored.commit > 1 || data_dir.join(tokens::FILE).exists() {
                true => Err(Damage::new(data_dir.join(ledger::FILE), ledger::IS_LOST)),
                false => Ok(found),
            };
        };
        if (stored.commit > acknowledged.commit || stored == acknowledged)
            && stored.has_same_records(&found)
        {
            let Some(copy) = TokenCopy::read(data_dir) else { return Ok(stored) };
            return copy.check_against(&stored, data_dir).map(|()| stored);
        }
        let state = state.unwrap_or("is damaged or cut short");
        Err(Damage::new(log, format!("{state}: {}", loss(&acknowledged, &stored, &found))))
    }
}

fn loss(acknowledged: &Summary, stored: &Summary, found: &Summary) -> String {
    let first = found.last_job.max(stored.last_job) + 1;
    let jobs = match acknowledged.last_job {
        last if first < last => format!(". Jobs number {first} to {last} are among what is lost"),
        last if first == last => format!(". Job number {last} is among what is lost"),
        _ => String::new(),
    };
    let (readable, records) = (count(found.records, "record"), stored.records);
    let commits = count(acknowledged.commit, "commit");
    match acknowledged.commit.saturating_sub(stored.commit) {
        0 => {
            format!("{readable} can be read, and they are not the {records} that were stored{jobs}")
        }
        lost => format!("it lacks the last {lost} of the {commits} that were acknowledged{jobs}"),
    }
}
