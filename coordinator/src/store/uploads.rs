//! Uploads that no job refers to yet, and how much each owner has uploaded.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use farm_model::{Digest, TokenName};

use super::batch::Batch;
use super::blobs::NewBlob;
use super::read::number;
use super::{Store, StoreError, keys, locked};

/// How long an upload waits for its job.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// Each upload of a blob that is still waiting, with its time.
#[derive(Default)]
pub struct Pending(HashMap<Digest, Vec<(TokenName, Instant)>>);

impl Pending {
    fn add(&mut self, owner: &TokenName, digest: &Digest) {
        self.0.entry(digest.clone()).or_default().push((owner.clone(), Instant::now()));
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, uploads| {
            uploads.retain(|(_, time)| time.elapsed() < KEPT_FOR);
            !uploads.is_empty()
        });
    }

    pub fn contains(&self, digest: &Digest) -> bool {
        self.0.contains_key(digest)
    }
}

impl Store {
    pub fn finish_upload(&self, owner: &TokenName, new: NewBlob) -> Result<Digest, StoreError> {
        let (digest, mut batch) = (new.digest(), Batch::default());
        locked(&self.blobs.pending).add(owner, &digest);
        batch.insert(keys::uploaded(owner, &digest), &new.bytes().to_be_bytes());
        self.apply_if_room(batch)?;
        self.blobs.finish(new)
    }

    /// Whether a blob is here and whole. If so, it is kept as if it had just been uploaded.
    pub fn claim_blob(&self, owner: &TokenName, digest: &Digest) -> bool {
        // First, so that it cannot go between the look and the claim.
        locked(&self.blobs.pending).add(owner, digest);
        let is_whole = self.blobs.file(digest).is_ok();
        if !is_whole {
            self.end_waiting(owner, [digest]);
        }
        is_whole
    }

    /// For uploads whose job has come. Another job's upload of the same blob waits on.
    pub fn end_waiting<'a>(
        &self,
        owner: &TokenName,
        digests: impl IntoIterator<Item = &'a Digest>,
    ) {
        let mut pending = locked(&self.blobs.pending);
        for digest in digests {
            if let Some(uploads) = pending.0.get_mut(digest) {
                uploads.iter().position(|(own, _)| own == owner).map(|at| uploads.remove(at));
            }
        }
    }

    /// Of the blobs that are still here.
    pub fn bytes_uploaded_by(&self, owner: &TokenName) -> Result<u64, StoreError> {
        let sizes = self.db.scan_prefix(keys::hashed(keys::UPLOADED, owner)).values();
        sizes.map(|size| number(&size?)).sum()
    }
}
