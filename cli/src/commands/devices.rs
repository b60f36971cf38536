//! `farm devices`.

use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::terminal;

pub async fn run(settings: &Settings) -> Result<Exit, Error> {
    let hosts = settings.connect().await?.hosts().await?;
    let devices: Vec<_> = hosts.iter().flat_map(|host| host.devices.clone()).collect();
    settings.output.print(&devices, || terminal::devices::list(&devices))?;
    for host in hosts.iter().filter(|host| !host.advice.is_empty()) {
        terminal::note(&format!("{}: {}", host.name, host.advice));
    }
    for device in &devices {
        if let Some(other) = device.shared_with.iter().find(|other| **other > device.id) {
            terminal::note(&farm_model::text::shared_device_warning(&device.id, other));
        }
    }
    if hosts.is_empty() {
        terminal::note("no agent has connected yet: run `farm join` or `farm agent` on each host");
    }
    Ok(Exit::Done)
}
