//! The coordinator: a scheduler, its store, and the gRPC services in front of them.

mod admission;
mod api;
mod board;
mod committer;
mod dashboard;
mod engine;
mod insight;
pub mod scheduler;
mod store;
mod sweeps;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use farm_proto::MAX_MESSAGE_BYTES;
use farm_proto::v1::agents_server::AgentsServer;
use farm_proto::v1::farm_server::FarmServer;
use farm_proto::v1::sweeps_server::SweepsServer;
use farm_workload::model::Sweep;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_stream::Stream;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use crate::board::Board;
use crate::engine::Engine;
pub use crate::store::{Retention, Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum CoordinatorError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the gRPC server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
    #[error("the coordinator stopped, with every acknowledged result on disk: {0}")]
    Halted(String),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub scheduling: scheduler::Settings,
    pub retention: Retention,
    /// It runs only while commands use it, so it keeps no schedules, and it serves its dashboard
    /// when asked to.
    pub is_embedded: bool,
}

#[derive(Clone)]
pub struct Coordinator {
    settings: Settings,
    /// Held while a sweep or one of its runs changes.
    sweeping: Arc<tokio::sync::Mutex<()>>,
    dashboard_url: Arc<tokio::sync::OnceCell<String>>,
    store: Arc<Store>,
    board: Arc<Board>,
    engine: Engine,
    /// Held while a job is submitted, paused, resumed or cancelled, which reads before it writes.
    steering: Arc<tokio::sync::Mutex<()>>,
}

impl Coordinator {
    /// Opens or creates the store in `data_dir`, and resumes the jobs that were running.
    pub fn open(data_dir: &Path, settings: Settings) -> Result<Self, CoordinatorError> {
        let store = Arc::new(Store::open(data_dir)?);
        let board = Arc::new(Board::default());
        let scheduler = admission::recover(&store, settings.scheduling)?;
        scheduler.jobs().for_each(|job| board.publish(job));
        let engine = Engine::start(scheduler, store.clone(), board.clone());
        Ok(Self {
            store,
            board,
            engine,
            settings,
            steering: Arc::default(),
            sweeping: Arc::default(),
            dashboard_url: Arc::default(),
        })
    }

    /// Whether a job or a sweep's run is going.
    pub fn is_busy(&self) -> bool {
        let is_sweeping =
            |sweeps: Vec<Sweep>| sweeps.iter().any(|sweep| !sweep.unsettled.is_empty());
        !self.board.is_empty() || self.store.sweeps().is_ok_and(is_sweeping)
    }

    /// Resolves once a job is running or someone has asked about devices.
    pub async fn devices_are_wanted(&self) {
        self.board.demand.cancelled().await;
    }

    /// Serves connections until the store fails. Stopping it at any moment loses nothing.
    pub async fn serve<Io>(
        self,
        incoming: impl Stream<Item = std::io::Result<Io>>,
    ) -> Result<(), CoordinatorError>
    where
        Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
    {
        let server = Server::builder()
            .http2_keepalive_interval(Some(Duration::from_secs(30)))
            .add_service(FarmServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(
                AgentsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(
                SweepsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .serve_with_incoming(incoming);
        tokio::select! {
            served = server => Ok(served?),
            never = self.run_sweeps() => match never {},
            never = self.apply_retention() => match never {},
            reason = self.engine.halted() => Err(CoordinatorError::Halted(reason)),
        }
    }
}
