//! Finishing and claiming uploads, and how much each owner has uploaded.

use farm_model::{Digest, TokenName};

use super::batch::Batch;
use super::blobs::NewBlob;
use super::read::number;
use super::{Store, StoreError, keys};

impl Store {
    pub fn finish_upload(&self, owner: &TokenName, new: NewBlob) -> Result<Digest, StoreError> {
        let digest = new.digest();
        let mut batch = Batch::default();
        self.blobs.pending.lock().add(owner, &digest);
        batch.insert(keys::uploaded(owner, &digest), &new.bytes().to_be_bytes());
        self.apply_if_room(batch)?;
        self.blobs.finish(new)
    }

    /// Whether a blob is here and whole. If so, it is kept as if it had just been uploaded.
    pub fn claim_blob(&self, owner: &TokenName, digest: &Digest) -> bool {
        // First, so that it cannot go between the look and the claim.
        self.blobs.pending.lock().add(owner, digest);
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
        let mut pending = self.blobs.pending.lock();
        digests.into_iter().for_each(|digest| pending.remove(owner, digest));
    }

    /// Of the blobs that are still here.
    pub fn bytes_uploaded_by(&self, owner: &TokenName) -> Result<u64, StoreError> {
        let sizes = self.db.scan_prefix(keys::hashed(keys::UPLOADED, owner)).values();
        sizes.map(|size| number(&size?)).sum()
    }
}
