//! Finds which blobs are needed, and removes the others.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::sync::Arc;

use farm_model::{Digest, JobDefinition, Sweep, TokenName};

use super::batch::Batch;
use super::read::number;
use super::record::decode;
use super::{Store, StoreError, at, keys};

/// The blobs that a job's definition names.
pub struct Named {
    pub sources: BTreeSet<Digest>,
    pub arrays: BTreeSet<Digest>,
}

/// By each definition's digest, so that it is read only once.
pub type Definitions = HashMap<Digest, Arc<Named>>;

impl Named {
    pub fn in_definition(bytes: &[u8]) -> Result<Self, StoreError> {
        let definition: JobDefinition = decode(bytes)?;
        let sources = definition.specs.values().flat_map(|bundle| bundle.sources.values());
        Ok(Self { sources: sources.map(Digest::of).collect(), arrays: definition.request.arrays() })
    }
}

pub struct JobBlobs {
    pub job: u64,
    pub definition: Digest,
    /// `None` if the definition is damaged.
    pub named: Option<Arc<Named>>,
    pub keeps_arrays: bool,
}

impl JobBlobs {
    pub fn arrays(&self) -> impl Iterator<Item = &Digest> {
        self.named.iter().filter(|_| self.keeps_arrays).flat_map(|named| &named.arrays)
    }
}

impl Store {
    /// Oldest first.
    pub(super) fn blobs_of_jobs(&self) -> Result<Vec<JobBlobs>, StoreError> {
        let mut known = self.definitions.lock();
        let mut jobs = Vec::new();
        let mut earlier = std::mem::take(&mut *known);
        for record in self.db.scan_prefix([keys::DEFINITION]) {
            let (key, value) = record?;
            let job = number(&key[1..])?;
            let definition = keys::digest_in(&value);
            let read =
                || Named::in_definition(&self.blobs.get(&definition).ok()?).ok().map(Arc::new);
            let cached = known.get(&definition).cloned().or_else(|| earlier.remove(&definition));
            let named = cached.or_else(read);
            known.extend(named.clone().map(|named| (definition.clone(), named)));
            let keeps_arrays = !self.db.contains_key(keys::numbered(keys::WITHOUT_ARRAYS, job))?;
            jobs.push(JobBlobs { job, definition, named, keeps_arrays });
        }
        Ok(jobs)
    }

    pub(super) fn arrays_of_sweeps(&self) -> Result<HashSet<Digest>, StoreError> {
        Ok(self.sweeps()?.iter().flat_map(Sweep::arrays).collect())
    }

    fn unneeded_blobs(&self) -> Result<Vec<Digest>, StoreError> {
        let present = self.blobs.sizes()?;
        let mut needed = self.arrays_of_sweeps()?;
        for job in self.blobs_of_jobs()? {
            let Some(named) = &job.named else {
                let path = self.blobs.path(&job.definition);
                let whose =
                    format!("{} is the definition of job number {}", path.display(), job.job);
                let cause =
                    format!("{whose}, and no file is removed until that is whole or deleted");
                return Err(StoreError::Damaged(cause));
            };
            needed
                .extend(named.sources.iter().chain(job.arrays()).chain([&job.definition]).cloned());
        }
        Ok(present.into_keys().filter(|digest| !needed.contains(digest)).collect())
    }

    /// Counts each blob that nothing refers to as just uploaded. A running session's outputs are among
    /// those, and a restart has forgotten when they came.
    pub fn keep_unneeded_blobs(&self) -> Result<(), StoreError> {
        for digest in self.unneeded_blobs()? {
            self.blobs.pending.lock().add(&TokenName::default(), &digest);
        }
        Ok(())
    }

    /// Removes the blobs that nothing refers to. False if that must wait for a submit or a backup.
    pub fn collect_blobs(&self) -> Result<bool, StoreError> {
        // This first look reads the definitions, which submits then need not wait for.
        self.blobs.pending.lock().forget_old();
        if self.unneeded_blobs()?.iter().all(|digest| self.blobs.pending.lock().contains(digest)) {
            return Ok(true);
        }
        let Ok(_alone) = self.blobs.in_use.try_write() else { return Ok(false) };
        let mut unneeded = HashSet::<_>::from_iter(self.unneeded_blobs()?);
        let mut batch = Batch::default();
        let pending = self.blobs.pending.lock();
        unneeded.retain(|digest| !pending.contains(digest));
        for path in unneeded.iter().map(|digest| self.blobs.path(digest)) {
            fs::remove_file(&path).map_err(at(&path))?;
        }
        for key in self.db.scan_prefix([keys::UPLOADED]).keys() {
            let key = key?;
            let digest = keys::digest_in(&key);
            if !pending.contains(&digest) && !self.blobs.path(&digest).exists() {
                batch.remove(key);
            }
        }
        self.apply_even_if_full(batch).map(|()| true)
    }
}
