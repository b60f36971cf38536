//! Every device, its health and its current work.

use std::collections::HashSet;

use farm_model::text::shared_device_warning;
use farm_model::{Device, DeviceInfo, DeviceState, Host, HostName};
use maud::{Markup, html};

use super::page::Page;
use super::params::{Params, matches};
use super::parts::{badge, cells, device_link, job_path, table, tile};
use super::{Answer, FarmState};
use crate::error::RequestError;

const DEVICES_SHOWN: usize = 200;
const ADVICE_SHOWN: usize = 12;

pub struct Fleet {
    hosts: Vec<Host>,
    /// The hosts whose agents speak another protocol.
    refused: HashSet<HostName>,
    /// The coordinator has only just started, so an agent that is not connected may be on its way.
    is_starting: bool,
}

impl FarmState {
    pub(super) async fn fleet(&self) -> Result<Fleet, RequestError> {
        let hosts = self.devices.hosts().await?;
        let is_starting = match self.settings.is_embedded {
            // Its one agent starts when devices are first asked for.
            true => !hosts.iter().any(|host| host.connected),
            false => self.started.elapsed() < self.sweeps.settling_time,
        };
        let refused = hosts.iter().filter(|host| host.refused_protocol.is_some());
        let refused = refused.map(|host| host.name.clone()).collect();
        Ok(Fleet { hosts, refused, is_starting })
    }
}

impl Fleet {
    fn is_connecting(&self, device: &Device) -> bool {
        self.is_starting
            && device.state == DeviceState::Offline
            && !self.refused.contains(&device.host)
    }

    fn needs_attention(&self, device: &Device) -> bool {
        use DeviceState::{Broken, Offline, Quarantined};
        matches!(device.state, Quarantined | Broken | Offline) && !self.is_connecting(device)
    }

    pub fn state(&self, device: &Device) -> Markup {
        if self.is_connecting(device) { badge(&"connecting") } else { badge(&device.state) }
    }

    /// Those that need attention come first.
    pub fn matching(&self, query: &str) -> Vec<&Device> {
        let words = |device: &Device| {
            let labels: String =
                device.labels.iter().map(|(key, value)| format!(" {key}={value}")).collect();
            let Device { id, class, state, info, .. } = device;
            let DeviceInfo { vendor, board, driver, .. } = info;
            format!("{id} {class} {state} {} {vendor} {board} {driver}{labels}", info.label())
                .to_lowercase()
        };
        let all = self.hosts.iter().flat_map(|host| &host.devices);
        let mut devices: Vec<_> =
            all.filter(|device| query.is_empty() || matches(&words(device), query)).collect();
        let is_idle = |device: &Device| device.state != DeviceState::Busy;
        devices.sort_by_key(|device| (!self.needs_attention(device), is_idle(device)));
        devices
    }

    pub fn tiles(&self) -> Markup {
        let devices = self.matching("");
        let in_state = |state| devices.iter().filter(|device| device.state == state).count();
        let hosts = self.hosts.iter().filter(|host| host.connected).count();
        let ready = in_state(DeviceState::Ready);
        let troubled = devices.iter().filter(|device| self.needs_attention(device)).count();
        html! { div.tiles {
            (tile(hosts, if hosts == 1 { "host connected" } else { "hosts connected" }, ""))
            (tile(ready, if ready == 1 { "device ready" } else { "devices ready" }, ""))
            (tile(in_state(DeviceState::Busy), "busy", ""))
            (tile(troubled, "sick or offline", if troubled > 0 { "fail" } else { "" }))
        } }
    }

    pub fn table(&self, devices: &[&Device]) -> Markup {
        let row = |device: &&Device| {
            let cells = cells! {
                { (device_link(&device.id)) }
                { (self.state(device)) }
                { (super::parts::device(&device.info)) }
                { @for (key, value) in &device.labels { span.label { (key) "=" (value) } " " } }
                { (work_or_trouble(device)) }
            };
            (device.id.clone(), cells)
        };
        table(["Device", "State", "Model", "Labels", "Work or trouble"], devices.iter().map(row))
    }

    /// What hosts lack, or that there are no devices at all.
    pub fn advice(&self) -> Markup {
        html! {
            @if self.hosts.iter().all(|host| host.devices.is_empty()) {
                p.empty { @if self.is_starting { "Waiting for devices." } @else { "No devices yet. Start " code { "farm agent" } " on a host." } }
            }
            @for host in self.hosts.iter().filter(|host| !host.advice.is_empty()).take(ADVICE_SHOWN) {
                p { (badge(&"attention")) " " (host.name) ": " (host.advice) }
            }
        }
    }
}

pub fn work_or_trouble(device: &Device) -> Markup {
    html! {
        @for job in &device.jobs { a href=(job_path(job)) { "job " (job.short()) } " " }
        @if !device.reason.is_empty() { pre { (device.reason) } }
        @if let Some(other) = device.shared_with.first() { p { (shared_device_warning(&device.id, other)) } }
    }
}

pub async fn page(farm: FarmState, params: Params) -> Answer {
    let fleet = farm.fleet().await?;
    let devices = fleet.matching(params.text("q"));
    let (shown, pager) = params.page(&devices, DEVICES_SHOWN)?;
    let body = html! {
        h1 { "Fleet" }
        (fleet.tiles())
        form.filters #filters { (params.field("q", "Id, model, state or label")) button { "Filter" } }
        section #devices {
            @if !shown.is_empty() { (fleet.table(shown)) } @else if !params.text("q").is_empty() { p.empty { "No device matches." } }
            (fleet.advice())
        }
        (pager)
    };
    Ok(Page::new("Fleet", "/fleet", body).live_if(true))
}
