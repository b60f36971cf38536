//! The winners, the counts of what becomes of each launch, and the files that are kept between runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::codec::Encode;
use crate::driver::system;
use crate::fingerprint::of_bytes;
use crate::winners::{CACHE, COMPARE_VARIABLE, COUNTS_VARIABLE, FILE, Kernel, Outcome};

pub struct Table {
    pub kernels: Vec<Kernel>,
    pub compares: bool,
    counts: &'static [AtomicU64],
    cache: PathBuf,
}

static TABLE: OnceLock<Table> = OnceLock::new();

pub fn load(folder: &Path) -> Option<()> {
    let kernels = Vec::read(&mut &fs::read(folder.join(FILE)).ok()?[..]).ok()?;
    let counts = || {
        system::map(
            &File::options()
                .read(true)
                .write(true)
                .open(std::env::var_os(COUNTS_VARIABLE)?)
                .ok()?,
        )
    };
    let compares = std::env::var_os(COMPARE_VARIABLE).is_some();
    TABLE
        .set(Table {
            kernels,
            compares,
            counts: counts().unwrap_or_default(),
            cache: folder.join(CACHE),
        })
        .ok()
}

/// It is loaded before any hook can be called.
pub fn table() -> &'static Table {
    TABLE.wait()
}

impl Table {
    /// `row` is `None` for a name that no kernel has.
    pub fn count(&self, row: Option<u64>, outcome: Outcome) {
        let last = (self.counts.len() / Outcome::ALL.len()).saturating_sub(1);
        if let Some(count) = self.counts.get(outcome.place(row.map_or(last, |row| row as usize))) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Returns `None` if nothing is kept under that name, or if that is damaged.
    pub fn recall(&self, name: &str) -> Option<Vec<u8>> {
        let file = fs::read(self.cache.join(name)).ok()?;
        let (sum, contents) = file.split_first_chunk()?;
        (u64::from_le_bytes(*sum) == of_bytes(contents)).then(|| contents.into())
    }

    /// Without the file, a later run is only slower.
    pub fn keep(&self, name: &str, contents: &[u8]) {
        drop(fs::write(
            self.cache.join(name),
            [&of_bytes(contents).to_le_bytes(), contents].concat(),
        ));
    }
}
