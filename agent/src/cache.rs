//! Files that workers read: blobs from the coordinator, and things made once from them.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use farm_model::{Digest, Remark};
use tokio::sync::OnceCell;

use crate::blob_source::{BlobError, BlobSource};
use crate::mutex::locked;

/// An entry that no trial has used for this long is deleted.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// Sizes that depend on parameters make an entry for each trial, so their number is bounded too.
const MAX_UNUSED: usize = 48;

pub struct Cache {
    pub blobs: PathBuf,
    /// Workers write here, so the agent opens nothing in it.
    pub fixtures: PathBuf,
    pub source: BlobSource,
    entries: Mutex<HashMap<PathBuf, (Arc<Entry>, Instant)>>,
}

/// A file or folder that exists for as long as someone holds this.
pub struct Entry {
    pub path: PathBuf,
    /// Set once it is complete, to the entries that it refers to.
    pub ready: OnceCell<Vec<Arc<Entry>>>,
    /// About a fixture's right answers.
    pub remarks: OnceLock<Vec<Remark>>,
    is_replaced: AtomicBool,
}

impl Entry {
    fn is_gone(&self) -> bool {
        let is_emptied =
            || std::fs::read_dir(&self.path).is_ok_and(|mut files| files.next().is_none());
        self.ready.get().is_some_and(|parts| {
            !self.path.exists() || is_emptied() || parts.iter().any(|part| part.is_gone())
        })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !*self.is_replaced.get_mut() {
            drop(std::fs::remove_file(&self.path).or_else(|_| std::fs::remove_dir_all(&self.path)));
        }
    }
}

impl Cache {
    pub fn new(scratch: &Path, source: BlobSource) -> io::Result<Self> {
        let (blobs, fixtures) = (scratch.join("blobs"), scratch.join("fixtures"));
        std::fs::create_dir_all(&blobs).and(std::fs::create_dir_all(&fixtures))?;
        Ok(Self { blobs, fixtures, source, entries: Mutex::default() })
    }

    fn entry(&self, path: PathBuf) -> Arc<Entry> {
        let mut entries = locked(&self.entries);
        // Something else has removed it. What trials still hold must not take the new files with it.
        if let Some((old, _)) = entries.get(&path).filter(|(entry, _)| entry.is_gone()) {
            old.is_replaced.store(true, Ordering::Relaxed);
            entries.remove(&path);
        }
        let new = || {
            let (ready, remarks, is_replaced) = Default::default();
            (Arc::new(Entry { path: path.clone(), ready, remarks, is_replaced }), Instant::now())
        };
        let (entry, used) = entries.entry(path.clone()).or_insert_with(new);
        *used = Instant::now();
        entry.clone()
    }

    /// The place for the fixture that is derived from `key`. A worker fills it.
    pub fn fixture(&self, key: &impl serde::Serialize) -> Arc<Entry> {
        self.entry(self.fixtures.join(&*Digest::of_json(key)))
    }

    /// The place for the source that is derived from `key`. The caller writes it.
    pub fn source(&self, key: &impl serde::Serialize) -> Arc<Entry> {
        self.entry(self.blobs.join(format!("{}.cl", Digest::of_json(key))))
    }

    pub async fn blob(&self, digest: &Digest) -> Result<Arc<Entry>, BlobError> {
        if !digest.is_well_formed() {
            return Err(BlobError::Lost("its digest is malformed".into()));
        }
        let entry = self.entry(self.blobs.join(&**digest));
        let fetch = async || self.source.write_to(&entry.path, digest).await.map(|()| Vec::new());
        entry.ready.get_or_try_init(fetch).await?;
        Ok(entry)
    }

    pub fn delete_unused(&self) {
        let mut entries = locked(&self.entries);
        let unused = entries.values().filter(|(entry, _)| Arc::strong_count(entry) == 1);
        let mut ages: Vec<_> = unused.map(|(_, used)| used.elapsed()).collect();
        ages.sort();
        let oldest_kept = ages.get(MAX_UNUSED).map_or(KEPT_FOR, |age| KEPT_FOR.min(*age));
        entries.retain(|_, (entry, used)| {
            Arc::strong_count(entry) > 1 || used.elapsed() < oldest_kept
        });
    }
}
