//! What Prometheus scrapes.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use farm_workload::model::{DeviceState, Status};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::VariantNames;

use crate::Coordinator;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    pub refusals: Counter,
    pub commit_seconds: Histogram,
    results: Family<Label, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let results = Family::default();
        // A counter that first appears at 1 shows no increase.
        Status::VARIANTS.iter().for_each(|name| drop(results.get_or_create(&[("status", *name)])));
        let commit_seconds = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        Self { refusals: Counter::default(), commit_seconds, results }
    }

    pub fn count_result(&self, status: Status) {
        self.results.get_or_create(&[("status", Status::VARIANTS[status as usize])]).inc();
    }
}

pub async fn page(State(farm): State<Coordinator>) -> Result<Response, StatusCode> {
    let census = farm.engine.ask(|core| core.scheduler.census()).await;
    let (agents, states) = census.or(Err(StatusCode::SERVICE_UNAVAILABLE))?;
    let devices = Family::<Label, Gauge>::default();
    for name in DeviceState::VARIANTS {
        let count = name.parse().ok().and_then(|state| states.get(&state).copied());
        devices.get_or_create(&[("state", name)]).set(count.unwrap_or(0) as i64);
    }
    let (own, now) = (&farm.metrics, |count: usize| ConstGauge::new(count as i64));
    let mut all = Registry::with_prefix("farm");
    all.register("agents", "Agents that are connected", now(agents));
    all.register("devices", "Devices, by state", devices);
    all.register("jobs", "Jobs that are running or queued", now(farm.board.len()));
    all.register("disk_full", "1 while jobs wait for disk space", now(farm.store.is_full().into()));
    all.register("results", "Results made durable, by status", own.results.clone());
    all.register("refusals", "Requests refused for their token", own.refusals.clone());
    all.register("commit_seconds", "Time to write and sync a batch", own.commit_seconds.clone());
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &all);
    encoded.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response())
}
