//! Every device, its health and its current work.

use axum::extract::State;
use farm_workload::model::{Device, DeviceState, Host};
use farm_workload::text::shared_device_warning;
use maud::{Markup, html};

use super::parts::{badge, job_path, table, tile};
use super::{Answer, Dashboard, Page};

/// Those that need attention come first, so a large fleet's cut hides only healthy ones.
const DEVICES_SHOWN: usize = 500;

fn needs_attention(device: &Device) -> bool {
    matches!(device.state, DeviceState::Quarantined | DeviceState::Broken | DeviceState::Offline)
}

pub fn tiles(hosts: &[Host]) -> Markup {
    let devices = || hosts.iter().flat_map(|host| &host.devices);
    let in_state = |state| devices().filter(|device| device.state == state).count();
    let troubled = devices().filter(|device| needs_attention(device)).count();
    html! { div.tiles {
        (tile(hosts.iter().filter(|host| host.connected).count(), "hosts connected", ""))
        (tile(in_state(DeviceState::Ready), "devices ready", ""))
        (tile(in_state(DeviceState::Busy), "busy", ""))
        (tile(troubled, "sick or offline", if troubled > 0 { "fail" } else { "" }))
    } }
}

pub fn devices(hosts: &[Host], limit: usize) -> Markup {
    let mut devices: Vec<_> = hosts.iter().flat_map(|host| &host.devices).collect();
    devices.sort_by_key(|device| (!needs_attention(device), device.state != DeviceState::Busy));
    let rows = html! { @for device in devices.iter().take(limit) { tr {
        td { code { (device.id) } }
        td { (badge(&device.state)) }
        td { (super::parts::device(&device.info)) }
        td { @for (key, value) in &device.labels { span.label { (key) "=" (value) } " " } }
        td {
            @for job in &device.jobs { a href=(job_path(job)) { "job " (job.short()) } " " }
            @if !device.reason.is_empty() { pre { (device.reason) } }
            @if let Some(other) = device.shared_with.first() { p { (shared_device_warning(&device.id, other)) } }
        }
    } } };
    html! {
        @if devices.is_empty() {
            p.empty { "No devices yet. Start " code { "farm agent" } " on a host." }
        } @else {
            (table(&["Device", "State", "Model", "Labels", "Work or trouble"], rows))
        }
        @if devices.len() > limit { p { "And " (devices.len() - limit) " more." } }
        @for host in hosts.iter().filter(|host| !host.advice.is_empty()).take(limit) { p { (badge(&"attention")) " " (host.name) ": " (host.advice) } }
    }
}

pub async fn page(State(farm): State<Dashboard>) -> Answer {
    let hosts = farm.devices.hosts().await?;
    let body =
        html! { h1 { "Fleet" } (tiles(&hosts)) section { (devices(&hosts, DEVICES_SHOWN)) } };
    Ok(Page { title: "Fleet".into(), section: "/fleet", is_live: true, body })
}
