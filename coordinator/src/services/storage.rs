//! The store, for async code.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use farm_workload::model::Sweep;

use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::store::{Retention, Store, StoreError};

const RETENTION_EVERY: Duration = Duration::from_secs(600);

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

    pub async fn keep_applying(&self, limits: Retention) -> Infallible {
        loop {
            if (limits.age_ms.is_some() || limits.bytes.is_some())
                && let Err(error) = self.with(move |store| store.retain(limits, wall_clock())).await
            {
                tracing::warn!("retention failed: {error}");
            }
            tokio::time::sleep(RETENTION_EVERY).await;
        }
    }

    pub fn refuse_if_full(&self) -> Result<(), RequestError> {
        if self.0.is_full() { Err(StoreError::Full.into()) } else { Ok(()) }
    }
}
