//! `farm devices` and `farm device`.

use farm_proto::v1::ControlDeviceRequest;
use farm_workload::model::{Device, DeviceAction, DeviceState};
use farm_workload::wire::Wire;

use crate::client::Client;
use crate::error::{Error, Exit};
use crate::show;

pub async fn list(client: &Client<'_>) -> Result<Exit, Error> {
    let hosts = client.hosts().await?;
    let devices: Vec<_> = hosts.iter().flat_map(|host| host.devices.clone()).collect();
    show::either(client.settings, &devices, || describe(&devices))?;
    for host in hosts.iter().filter(|host| !host.advice.is_empty()) {
        show::note(&format!("{}: {}", host.name, host.advice));
    }
    if hosts.is_empty() {
        show::note("no agent has connected yet: run `farm join` or `farm agent` on each host");
    }
    Ok(Exit::Done)
}

pub async fn control(
    client: &Client<'_>,
    action: DeviceAction,
    device: String,
) -> Result<Exit, Error> {
    client.hosts().await?;
    let answer = client
        .api()
        .control_device(ControlDeviceRequest { device, action: action.to_wire() })
        .await?;
    let devices: Vec<Device> = Wire::from_wire(answer.into_inner().devices)?;
    show::either(client.settings, &devices, || describe(&devices))?;
    let failed = |device: &Device| {
        !matches!(device.state, DeviceState::Ready | DeviceState::Busy | DeviceState::Drained)
    };
    Ok(if action == DeviceAction::Probe && devices.iter().any(failed) {
        Exit::Unsuccessful
    } else {
        Exit::Done
    })
}

pub fn limits(device: &Device) -> String {
    let limits = &device.info.limits;
    format!(
        "{} units, {}, {} local, groups of {}",
        limits.compute_units,
        indicatif::BinaryBytes(limits.global_memory_bytes),
        indicatif::BinaryBytes(limits.local_memory_bytes).to_string().replace(".00", ""),
        limits.max_work_group_size
    )
}

fn describe(devices: &[Device]) -> String {
    let row = |device: &Device| {
        let info = &device.info;
        let labels: Vec<_> =
            device.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let (kind, limits) = match device.class.is_empty() {
            true => Default::default(),
            false => (info.kind.to_string(), limits(device)),
        };
        vec![
            device.id.to_string(),
            device.state.to_string(),
            kind,
            info.name.clone(),
            info.vendor.clone(),
            info.driver.clone(),
            limits,
            labels.join(" "),
        ]
    };
    let header =
        ["HOST/DRIVER/DEVICE", "STATE", "TYPE", "NAME", "VENDOR", "DRIVER", "LIMITS", "LABELS"];
    let troubled = devices.iter().filter(|device| !device.reason.is_empty());
    let reasons = troubled
        .map(|device| format!("\n\n{}: {}", device.id, device.reason.replace('\n', "\n  | ")));
    show::table(&header, devices.iter().map(row)) + &reasons.collect::<String>()
}
