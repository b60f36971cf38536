//! What users can ask of jobs, devices and the store, whether over gRPC, from a page or by a sweep.

mod devices;
mod exports;
mod jobs;
mod locks;
mod storage;

pub use self::devices::Devices;
pub use self::exports::{Export, Exports};
pub use self::jobs::Jobs;
pub use self::locks::NamedLocks;
pub use self::storage::Storage;
