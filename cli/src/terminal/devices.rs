//! Devices as a table.

use farm_model::Device;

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

pub fn list(devices: &[Device]) -> String {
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
            info.driver_label(),
            limits,
            labels.join(" "),
        ]
    };
    let header =
        ["HOST/DRIVER/DEVICE", "STATE", "TYPE", "NAME", "VENDOR", "DRIVER", "LIMITS", "LABELS"];
    let troubled = devices.iter().filter(|device| !device.reason.is_empty());
    let reasons = troubled
        .map(|device| format!("\n\n{}: {}", device.id, device.reason.replace('\n', "\n  | ")));
    super::table(&header, devices.iter().map(row)) + &reasons.collect::<String>()
}
