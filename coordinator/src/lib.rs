//! The coordinator: a scheduler, its store, and the gRPC services in front of them.

mod access;
mod admission;
mod api;
mod board;
mod committer;
mod dashboard;
mod engine;
mod insight;
mod listener;
mod metrics;
pub mod scheduler;
mod server;
mod store;
mod sweeps;

use std::path::Path;
use std::sync::Arc;

use farm_workload::model::Sweep;

use crate::access::Access;
pub use crate::access::identity::{Identity, IdentityError};
pub use crate::access::setup::Setup;
use crate::board::Board;
use crate::engine::Engine;
pub use crate::engine::wall_clock;
pub use crate::listener::{Io, ListenError, Listener};
use crate::metrics::Metrics;
pub use crate::store::{Retention, Store, StoreError, write_durably};

/// All that a coordinator keeps in its data directory.
pub const DATA_DIR_ENTRIES: [&str; 6] = ["blobs", "format", "lock", "reports", "sled", "tls"];

#[derive(Debug, thiserror::Error)]
pub enum CoordinatorError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error("cannot describe the API: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error("the gRPC server failed: {0}")]
    Transport(#[from] tonic::transport::Error),
    #[error("the coordinator stopped, with every acknowledged result on disk: {0}")]
    Halted(String),
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub scheduling: scheduler::Settings,
    pub retention: Retention,
    /// How many jobs may be running or queued.
    pub max_jobs: usize,
    /// It runs only while commands use it, so it keeps no schedules, and it serves its dashboard
    /// when asked to.
    pub is_embedded: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let (scheduling, retention) = Default::default();
        Self { scheduling, retention, max_jobs: 1000, is_embedded: false }
    }
}

#[derive(Clone)]
pub struct Coordinator {
    settings: Settings,
    /// Held while a sweep or one of its runs changes.
    sweeping: Arc<tokio::sync::Mutex<()>>,
    dashboard_url: Arc<tokio::sync::OnceCell<String>>,
    store: Arc<Store>,
    access: Arc<Access>,
    metrics: Arc<Metrics>,
    board: Arc<Board>,
    engine: Engine,
    /// Held while a job is submitted, paused, resumed or cancelled, which reads before it writes.
    steering: Arc<tokio::sync::Mutex<()>>,
}

impl Coordinator {
    /// Opens or creates the store in `data_dir`, and resumes the jobs that were running.
    pub fn open(data_dir: &Path, settings: Settings) -> Result<Self, CoordinatorError> {
        let store = Arc::new(Store::open(data_dir)?);
        // Only its own user can reach an embedded farm, even one restored from a secured farm.
        let access = Arc::new(match settings.is_embedded {
            true => Access::default(),
            false => Access::new(&store, Identity::load(data_dir)?)?,
        });
        let (board, metrics) = (Arc::new(Board::default()), Arc::new(Metrics::new()));
        let scheduler = admission::recover(&store, settings.scheduling)?;
        scheduler.jobs().for_each(|job| board.publish(job));
        let engine = Engine::start(scheduler, store.clone(), board.clone(), metrics.clone());
        Ok(Self {
            store,
            access,
            metrics,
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

    /// `None` on a farm that is not secured.
    pub fn identity(&self) -> Option<&Identity> {
        self.access.identity.as_ref()
    }

    /// Resolves when the scheduler answers, which one that hangs never does.
    pub async fn is_responsive(&self) -> bool {
        self.engine.ask(|_| ()).await.is_ok()
    }

    /// Resolves once every result that has arrived is on disk.
    pub async fn settle(&self) {
        drop(self.engine.commit(|_| ()).await);
    }
}
