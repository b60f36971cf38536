//! Remembers recent requests, so that one which comes twice is carried out once.

use std::collections::VecDeque;
use std::sync::Arc;

use farm_model::Digest;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::error::RequestError;

/// A repeat comes within seconds, and nobody gets through so many requests by hand in that time.
const REQUESTS_KEPT: usize = 1024;

#[derive(Clone, Default)]
pub struct RecentRequests(Arc<Mutex<VecDeque<Request>>>);

struct Request {
    key: Digest,
    answer: Arc<OnceCell<String>>,
}

impl RecentRequests {
    /// Gives the answer of the request with this key, and does the work only if none has succeeded.
    pub async fn once(
        &self,
        key: Digest,
        work: impl Future<Output = Result<String, RequestError>> + Send + 'static,
    ) -> Result<String, RequestError> {
        let answer = self.answer_to(key);
        // A task of its own, since a browser hangs up on the first request as it sends the second.
        tokio::spawn(async move { answer.get_or_try_init(|| work).await.cloned() }).await?
    }

    fn answer_to(&self, key: Digest) -> Arc<OnceCell<String>> {
        let mut recent = self.0.lock();
        if let Some(known) = recent.iter().find(|request| request.key == key) {
            return known.answer.clone();
        }
        let answer = Arc::new(OnceCell::new());
        recent.push_front(Request { key, answer: answer.clone() });
        recent.truncate(REQUESTS_KEPT);
        answer
    }
}
