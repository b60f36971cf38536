//! What the store must hold. sled takes any damage for a write that a crash cut short, and drops all
//! that follows it. So each commit stores a summary of all records, and a file outside sled says
//! which commit was the last to be acknowledged.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::error::{StoreError, at};
use super::files::{replace, sealed, unsealed};
use super::keys;

pub const FILE: &str = "acknowledged";
pub const IS_LOST: &str = "is missing or damaged, so nothing shows that the store is whole";
/// Commits take turns at two slots in different blocks, so that a torn write spoils only one.
const SLOT_DISTANCE: usize = 4096;
const SUMMARY_BYTES: usize = 48;
const SLOT_BYTES: usize = 32 + SUMMARY_BYTES;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    pub commit: u64,
    /// The highest number that a job has had. A deleted job's is not used again.
    pub last_job: u64,
    pub records: u64,
    /// How many commits have changed a token. The copy of the tokens has the same count.
    pub token_changes: u64,
    /// Of every record's digest, so that it does not depend on their order.
    sum: u128,
}

fn digest(key: &[u8], value: &[u8]) -> u128 {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&key.len().to_be_bytes()).update(key).update(value);
    u128::from_be_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a digest is longer"))
}

impl Summary {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        (self.records, self.sum) = (self.records + 1, self.sum.wrapping_add(digest(key, value)));
        if let [keys::JOB, number @ ..] = key {
            self.last_job = self.last_job.max(number.try_into().map_or(0, u64::from_be_bytes));
        }
    }

    pub fn remove(&mut self, key: &[u8], value: &[u8]) {
        self.records = self.records.saturating_sub(1);
        self.sum = self.sum.wrapping_sub(digest(key, value));
    }

    pub fn has_same_records(&self, other: &Self) -> bool {
        (self.records, self.sum) == (other.records, other.sum)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let counts =
            [self.commit, self.last_job, self.records, self.token_changes].map(u64::to_be_bytes);
        [counts.as_flattened(), &self.sum.to_be_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (counts, sum) = bytes.split_at_checked(32)?;
        let [commit, last_job, records, token_changes] =
            <[_; 4]>::try_from(counts.as_chunks().0).ok()?.map(u64::from_be_bytes);
        let sum = u128::from_be_bytes(sum.try_into().ok()?);
        Some(Self { commit, last_job, records, token_changes, sum })
    }
}

pub struct Ledger {
    pub latest: Summary,
    file: File,
    path: PathBuf,
}

impl Ledger {
    /// `None` if the file is gone, or neither slot is whole.
    pub fn read(data_dir: &Path) -> Option<Summary> {
        let bytes = fs::read(data_dir.join(FILE)).ok()?;
        let slots = bytes.chunks(SLOT_DISTANCE).take(2).filter_map(|slot| slot.get(..SLOT_BYTES));
        let whole = slots.filter_map(unsealed).filter_map(Summary::from_bytes);
        whole.max_by_key(|summary| summary.commit)
    }

    /// `latest` must be durable in sled already.
    pub fn open(data_dir: &Path, latest: Summary) -> Result<Self, StoreError> {
        let path = data_dir.join(FILE);
        if Self::read(data_dir) != Some(latest) {
            let mut slot = sealed(&latest.to_bytes());
            slot.resize(SLOT_DISTANCE, 0);
            replace(&path, &slot.repeat(2))?;
        }
        let file = File::options().write(true).open(&path).map_err(at(&path))?;
        Ok(Self { latest, file, path })
    }

    /// For a commit that is durable in sled.
    pub fn acknowledge(&mut self, summary: Summary) -> Result<(), StoreError> {
        let offset = summary.commit % 2 * SLOT_DISTANCE as u64;
        let written = self.file.write_all_at(&sealed(&summary.to_bytes()), offset);
        written.and_then(|()| self.file.sync_data()).map_err(at(&self.path))
    }
}
