//! The parts of a running coordinator, which the gRPC services and the dashboard share.

use std::sync::Arc;
use std::time::Instant;

use farm_model::Best;
use farm_model::selector::Selector;

use crate::access::Access;
use crate::error::RequestError;
use crate::metrics::Metrics;
use crate::runtime::EngineHandle;
use crate::services::{
    BackupPlan, Devices, Exports, Jobs, Limits, RecentRequests, Sessions, Storage, Uploads,
};
use crate::store::Retention;
use crate::sweeps::{ReadBuild, Sweeps};
use crate::{history, scheduler};

#[derive(Clone, Debug)]
pub struct Settings {
    pub scheduling: scheduler::Settings,
    pub retention: Retention,
    pub limits: Limits,
    pub backups: Option<BackupPlan>,
    /// How many jobs may be running or queued.
    pub max_jobs: usize,
    /// It runs only while commands use it, so it keeps no schedules, and it serves its dashboard
    /// when asked to.
    pub is_embedded: bool,
    /// For the builds that sweeps read anew each night.
    pub read_build: ReadBuild,
}

impl Default for Settings {
    fn default() -> Self {
        let (scheduling, retention, limits, backups) = Default::default();
        let read_build: ReadBuild = |_, _| Err("this coordinator reads no builds".into());
        Self {
            scheduling,
            retention,
            limits,
            backups,
            max_jobs: 1000,
            is_embedded: false,
            read_build,
        }
    }
}

#[derive(Clone)]
pub struct FarmState {
    pub access: Arc<Access>,
    pub engine: EngineHandle,
    pub storage: Storage,
    pub jobs: Jobs,
    pub devices: Devices,
    pub sweeps: Sweeps,
    pub sessions: Sessions,
    pub exports: Exports,
    pub uploads: Uploads,
    pub posted_forms: RecentRequests,
    pub metrics: Arc<Metrics>,
    pub settings: Arc<Settings>,
    pub started: Instant,
}

impl FarmState {
    pub async fn best(
        &self,
        kernel: String,
        selector: Selector,
    ) -> Result<Vec<Best>, RequestError> {
        let devices = self.devices.known().await?;
        self.storage.with(move |store| history::best(store, &kernel, &selector, &devices)).await
    }
}
