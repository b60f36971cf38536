//! The store, for async code.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use farm_model::Sweep;
use tokio::sync::OwnedRwLockReadGuard;

use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::store::{Retention, Store, StoreError};

const TIDY_EVERY: Duration = Duration::from_secs(600);
const COLLECT_AGAIN_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Storage(pub Arc<Store>);

impl Storage {
    /// Runs store work off the threads that serve connections.
    pub async fn with<T: Send + 'static, E: Into<RequestError>>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, E> + Send + 'static,
    ) -> Result<T, RequestError> {
        let store = self.0.clone();
        tokio::task::spawn_blocking(move || work(&store).map_err(Into::into)).await?
    }

    pub async fn sweep(&self, name: &str) -> Result<Sweep, RequestError> {
        let own = name.to_owned();
        let missing =
            || RequestError::NotFound(format!("no sweep `{name:.80}`; see `farm sweep list`"));
        self.with(move |store| store.sweep(&own)).await?.ok_or_else(missing)
    }

    /// Applies retention, keeps the reserve of room, and removes the blobs that nothing needs.
    pub async fn keep_tidy(&self, limits: Retention) -> Infallible {
        loop {
            if let Err(error) = self.with(move |store| store.retain(limits, wall_clock())).await {
                tracing::warn!("retention failed: {error}");
            }
            self.0.keep_reserve();
            let pause = if self.collect_blobs().await { TIDY_EVERY } else { COLLECT_AGAIN_AFTER };
            drop(tokio::time::timeout(pause, self.0.is_untidy.notified()).await);
        }
    }

    /// False if that must wait for a submit or a backup.
    async fn collect_blobs(&self) -> bool {
        let collected = self.with(|store| store.collect_blobs()).await;
        collected.inspect_err(|error| tracing::warn!("unused files stay: {error}")).unwrap_or(true)
    }

    /// Removes unneeded blobs before it returns, or else soon.
    pub async fn free_space(&self) {
        if !self.collect_blobs().await {
            self.tidy_soon();
        }
    }

    pub fn tidy_soon(&self) {
        self.0.is_untidy.notify_one();
    }

    /// No blob is removed while this is held.
    pub async fn keep_blobs(&self) -> OwnedRwLockReadGuard<()> {
        self.0.blobs.in_use.clone().read_owned().await
    }

    pub fn refuse_if_full(&self) -> Result<(), RequestError> {
        if self.0.is_full() { Err(StoreError::Full.into()) } else { Ok(()) }
    }
}
