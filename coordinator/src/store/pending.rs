//! Uploads that no job refers to yet.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use farm_model::{Digest, TokenName};

/// How long an upload waits for its job.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// Each upload of a blob that is still waiting, with its time.
#[derive(Default)]
pub struct Pending(HashMap<Digest, Vec<(TokenName, Instant)>>);

impl Pending {
    pub fn add(&mut self, owner: &TokenName, digest: &Digest) {
        self.0.entry(digest.clone()).or_default().push((owner.clone(), Instant::now()));
    }

    /// Removes one of the owner's uploads of the blob.
    pub fn remove(&mut self, owner: &TokenName, digest: &Digest) {
        if let Some(uploads) = self.0.get_mut(digest) {
            uploads.iter().position(|(own, _)| own == owner).map(|at| uploads.remove(at));
        }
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
