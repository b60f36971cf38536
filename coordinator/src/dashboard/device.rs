//! One device: how it is now, its drivers and its health over time, and its results.

use axum::Extension;
use axum::extract::Path;
use farm_model::{Device, DeviceEvent, DeviceId, DeviceRecord, DeviceState};
use maud::{Markup, html};

use super::actions::Action;
use super::page::Page;
use super::parts::{badge, cells, encoded, table, when};
use super::{Answer, FarmState, fleet, jobs};
use crate::access::Caller;
use crate::error::refuse;

const JOBS_SHOWN: usize = 20;

fn last_seen(device: Option<&Device>, record: &DeviceRecord) -> Markup {
    html! { @match record.health.last() {
        _ if device.is_some_and(|device| device.state != DeviceState::Offline) => "Its agent is connected now.",
        Some(last) if last.state == DeviceState::Offline => { "Last seen " (when(last.at)) " UTC." }
        Some(last) => { "Last seen when the coordinator stopped, some time after " (when(last.at)) " UTC." }
        None => "It has not been seen since the farm was upgraded.",
    } }
}

fn timeline(
    title: &str,
    events: &[DeviceEvent],
    header: [&str; 3],
    row: fn(&DeviceEvent) -> [Markup; 3],
) -> Markup {
    html! { @if !events.is_empty() { section data-key=(title) {
        h2 { (title) }
        (table(header, events.iter().rev().map(|event| (format!("{} {}", event.at, event.state), row(event)))))
    } } }
}

pub async fn page(
    farm: FarmState,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Answer {
    let id = DeviceId::from(&id);
    let fleet = farm.fleet().await?;
    let device = fleet.matching("").into_iter().find(|device| device.id == id);
    let own = id.clone();
    let record = farm.storage.with(move |store| store.device_record(&own)).await?;
    let is_drained = farm.storage.with(|store| store.drained()).await?.contains(&id);
    let own = id.clone();
    let numbers = farm.job_numbers(move |job| job.devices.contains(&own)).await?;
    if device.is_none() && record.health.is_empty() && numbers.is_empty() {
        refuse!(NotFound, "there is no device `{id:.300}`");
    }
    let mut latest = farm.first_jobs(&numbers, JOBS_SHOWN).await?;
    latest.iter_mut().for_each(|job| job.classes.retain(|class| class.has_device(&id)));
    let body = html! {
        h1 { (id) " " @match device { Some(device) => (fleet.state(device)), None => (badge(&"removed")) } }
        p.lead { @if device.is_some() || !record.health.is_empty() { (last_seen(device, &record)) } }
        @if let Some(device @ Device { info, .. }) = device { section #now {
            h2 { (super::parts::device(info)) }
            p {
                (info.vendor) " " (info.kind) ", " (info.opencl_version) ", " (info.limits.compute_units) " compute units, "
                (info.limits.global_memory_bytes >> 20) " MiB. Class " code { (device.class) } ". "
                @for (key, value) in &device.labels { span.label { (key) "=" (value) } " " }
            }
            div { (fleet::work_or_trouble(device)) }
            ((if is_drained { Action::Resume } else { Action::Drain }).button(&caller, &id))
        } }
        (timeline("Drivers", &record.drivers, ["First seen (UTC)", "Driver", "State then"], |event| cells! {
            { (when(event.at)) } { (event.driver) } { (badge(&event.state)) }
        }))
        (timeline("Health", &record.health, ["When (UTC)", "State", "Why"], |event| cells! {
            { (when(event.at)) } { (badge(&event.state)) } { @if !event.reason.is_empty() { pre { (event.reason) } } }
        }))
        section #results {
            h2 { "Results of its class" }
            @if latest.is_empty() { p.empty { "No job has been for it yet." } } @else { (jobs::rows(&latest)) }
            @if numbers.len() > JOBS_SHOWN { p { a href={ "/jobs?device=" (encoded(&id)) } { "All " (numbers.len()) " jobs →" } } }
        }
    };
    Ok(Page::new(&*id, "/fleet", body).live_if(true))
}
