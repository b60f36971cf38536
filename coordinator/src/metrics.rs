//! What Prometheus scrapes.

use std::collections::BTreeMap;

use farm_model::{DeviceState, Status};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::VariantNames;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    pub commit_seconds: Histogram,
    results: Family<Label, Counter>,
}

/// What other parts know, read at the time of a scrape.
pub struct Readings {
    pub agents: usize,
    pub devices: BTreeMap<DeviceState, usize>,
    pub jobs: usize,
    pub disk_is_full: bool,
    pub refusals: Counter,
    /// `None` without scheduled backups.
    pub backed_up_at: Option<u64>,
}

impl Metrics {
    pub fn new() -> Self {
        let results = Family::default();
        // A counter that first appears at 1 shows no increase.
        Status::VARIANTS.iter().for_each(|name| drop(results.get_or_create(&[("status", *name)])));
        let commit_seconds = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        Self { commit_seconds, results }
    }

    pub fn count_result(&self, status: Status) {
        self.results.get_or_create(&[("status", Status::VARIANTS[status as usize])]).inc();
    }

    pub fn encode(&self, readings: Readings) -> Result<String, std::fmt::Error> {
        let devices = Family::<Label, Gauge>::default();
        for name in DeviceState::VARIANTS {
            let count = name.parse().ok().and_then(|state| readings.devices.get(&state).copied());
            devices.get_or_create(&[("state", name)]).set(count.unwrap_or(0) as i64);
        }
        let now = |count: usize| ConstGauge::new(count as i64);
        let mut all = Registry::with_prefix("farm");
        all.register("agents", "Agents that are connected", now(readings.agents));
        all.register("devices", "Devices, by state", devices);
        all.register("jobs", "Jobs that are running or queued", now(readings.jobs));
        let disk_full = now(readings.disk_is_full.into());
        all.register("disk_full", "1 while jobs wait for disk space", disk_full);
        all.register("results", "Results made durable, by status", self.results.clone());
        all.register("refusals", "Requests refused for their token", readings.refusals);
        let commit_seconds = self.commit_seconds.clone();
        all.register("commit_seconds", "Time to write and sync a batch", commit_seconds);
        if let Some(time) = readings.backed_up_at {
            let help = "When the latest whole backup was written";
            all.register("last_backup_timestamp_seconds", help, now(time as usize / 1000));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &all).map(|()| text)
    }
}
