//! The coordinator: a scheduler, its store, and the gRPC services and pages in front of them.

mod access;
mod admission;
mod api;
pub mod change;
mod clock;
mod dashboard;
pub mod engine;
mod error;
mod history;
mod listener;
mod metrics;
pub mod planner;
mod runtime;
pub mod scheduler;
mod server;
mod services;
mod state;
mod store;
mod sweeps;

pub use crate::access::setup::Setup;
pub use crate::clock::wall_clock;
pub use crate::error::RequestError;
pub use crate::listener::{Io, ListenError, Listener};
pub use crate::server::{Coordinator, CoordinatorError};
pub use crate::services::{BackupPlan, Limits};
pub use crate::state::Settings;
pub use crate::store::{
    BackupFolder, DAMAGED_ENDING, Identity, IdentityError, Retention, Salvaged, Store, StoreError,
    write_durably,
};

/// All that a coordinator keeps in its data directory.
pub const DATA_DIR_ENTRIES: [&str; 9] =
    ["acknowledged", "blobs", "format", "lock", "reports", "reserve", "sled", "tls", "tokens"];
