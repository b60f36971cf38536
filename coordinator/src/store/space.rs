//! The room on the store's disk. sled cannot go on after a failed write, so none is tried without room.

use std::fs::{self, File};
use std::path::Path;

use farm_files::free_bytes;
use rustix::fs::{FallocateFlags, fallocate};

use super::batch::Batch;
use super::{Store, StoreError};

/// With less than this free, the disk counts as full. It covers the largest commit with room to spare.
const FULL_BELOW_BYTES: u64 = 24 << 20;
/// What sled needs in order to open, or to remove a batch of records.
pub const SLED_BYTES: u64 = 4 << 20;
/// This file only holds room. It is given up when a start or a removal finds no other.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 3 * SLED_BYTES;

/// Returns whether sled then has room. The disk still counts as full, so nothing else takes that.
pub fn use_reserve_if_needed(data_dir: &Path) -> bool {
    if free_bytes(data_dir) < SLED_BYTES {
        drop(fs::remove_file(data_dir.join(RESERVE)));
    }
    free_bytes(data_dir) >= SLED_BYTES
}

impl Store {
    pub fn is_full(&self) -> bool {
        free_bytes(&self.folder) < FULL_BELOW_BYTES
    }

    /// Makes the reserve, if the disk can spare it. Not every file system can hold room.
    pub fn keep_reserve(&self) {
        if free_bytes(&self.folder) >= FULL_BELOW_BYTES + RESERVE_BYTES
            && let Ok(file) =
                File::options().append(true).create(true).open(self.data_dir().join(RESERVE))
        {
            fallocate(file, FallocateFlags::KEEP_SIZE, 0, RESERVE_BYTES).unwrap_or_default();
        }
    }

    pub(super) fn apply_if_room(&self, batch: Batch) -> Result<(), StoreError> {
        if self.is_full() { Err(StoreError::Full) } else { self.apply(batch) }
    }

    /// For a batch that makes room, or without which the coordinator cannot start.
    pub(super) fn apply_even_if_full(&self, batch: Batch) -> Result<(), StoreError> {
        if use_reserve_if_needed(self.data_dir()) {
            self.apply(batch)
        } else {
            Err(StoreError::Full)
        }
    }
}
