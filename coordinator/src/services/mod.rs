//! What users can ask of jobs, devices and the store, whether over gRPC, from a page or by a sweep.

mod backups;
mod devices;
mod driver_builds;
mod exports;
mod jobs;
mod limits;
mod locks;
mod once;
mod sessions;
mod storage;
mod uploads;

pub use self::backups::BackupPlan;
pub use self::devices::Devices;
pub use self::driver_builds::DriverBuilds;
pub use self::exports::{Export, Exports};
pub use self::jobs::{Jobs, Submitter};
pub use self::limits::Limits;
pub use self::locks::NamedLocks;
pub use self::once::RecentRequests;
pub use self::sessions::Sessions;
pub use self::storage::Storage;
pub use self::uploads::Uploads;
