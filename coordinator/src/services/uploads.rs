//! Uploads, within each owner's limit.

use std::collections::HashMap;
use std::sync::Arc;

use farm_model::{Digest, TokenName};
use farm_spec::bundle::MAX_ARRAY_BYTES;
use parking_lot::Mutex;
use tokio_stream::{Stream, StreamExt};

use super::Storage;
use crate::error::RequestError;

#[derive(Clone)]
pub struct Uploads {
    storage: Storage,
    /// The bytes of each owner's uploads that have not ended.
    arriving: Arc<Mutex<HashMap<TokenName, u64>>>,
}

/// One upload's share of its owner's arriving bytes.
struct Arrival<'a> {
    uploads: &'a Uploads,
    owner: &'a TokenName,
    bytes: u64,
}

impl Arrival<'_> {
    /// Returns the owner's total.
    fn grow(&mut self, bytes: u64) -> u64 {
        self.bytes += bytes;
        let mut arriving = self.uploads.arriving.lock();
        *arriving.entry(self.owner.clone()).and_modify(|total| *total += bytes).or_insert(bytes)
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.uploads
            .arriving
            .lock()
            .entry(self.owner.clone())
            .and_modify(|total| *total -= self.bytes);
    }
}

impl Uploads {
    pub fn new(storage: Storage) -> Self {
        Self { storage, arriving: Arc::default() }
    }

    pub async fn receive<E: From<RequestError>>(
        &self,
        owner: TokenName,
        limit: Option<u64>,
        mut chunks: impl Stream<Item = Result<Vec<u8>, E>> + Unpin,
    ) -> Result<Digest, E> {
        let mut new = self.storage.with(|store| store.blobs.begin()).await?;
        let mut arrival = Arrival { uploads: self, owner: &owner, bytes: 0 };
        while let Some(chunk) = chunks.next().await.transpose()? {
            self.storage.refuse_if_full()?;
            let arriving = arrival.grow(chunk.len() as u64);
            let owner = owner.clone();
            if arrival.bytes > MAX_ARRAY_BYTES as u64 {
                let refusal =
                    format!("the file is past the limit of {} GiB", MAX_ARRAY_BYTES >> 30);
                return Err(RequestError::Invalid(refusal).into());
            }
            let append = move |store: &crate::store::Store| match limit {
                Some(limit) if store.bytes_uploaded_by(&owner)? + arriving > limit => {
                    Err(RequestError::Invalid(format!(
                        "`{owner}`'s arrays would be past this farm's `max_upload_mib` of {}; \
                         make room with `farm delete JOB`, or wait an hour for those of refused submits to go",
                        limit >> 20
                    )))
                }
                _ => Ok(new.append(&chunk).map(|()| new)?),
            };
            new = self.storage.with(append).await?;
        }
        let own = owner.clone();
        Ok(self.storage.with(move |store| store.finish_upload(&own, new)).await?)
    }

    /// Those that are not here and whole.
    pub async fn missing(
        &self,
        owner: TokenName,
        mut digests: Vec<Digest>,
    ) -> Result<Vec<Digest>, RequestError> {
        let find = move |store: &crate::store::Store| {
            digests.sort();
            digests.dedup();
            digests.retain(|digest| !store.claim_blob(&owner, digest));
            Ok::<_, RequestError>(digests)
        };
        self.storage.with(find).await
    }
}
