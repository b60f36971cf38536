//! The inventory as the coordinator is told of it, with advice for a host that has no device.

use farm_model::{DeviceInfo, DeviceState, Host, HostName};

use super::{Inventory, Listing, NO_LOADER};
use crate::drivers;

const DRIVERS_TO_INSTALL: &str =
    "install your GPU vendor's OpenCL driver, or pocl-opencl-icd for the CPU";

impl Inventory {
    pub fn host(&self) -> Host {
        let config = &self.machine.config;
        let listings = self.listings();
        let name = HostName::from(&config.host_name());
        let mut devices = Vec::new();
        for (driver, listing) in &listings {
            match listing {
                Listing::Devices(listed) => {
                    devices.extend(listed.iter().map(|device| device.describe()))
                }
                Listing::Broken(reason) => devices.push(farm_model::Device {
                    id: (&format!("{name}/{}", driver.name)).into(),
                    state: DeviceState::Broken,
                    reason: reason.clone(),
                    upload: driver.upload.clone(),
                    info: DeviceInfo { name: driver.library.clone(), ..DeviceInfo::default() },
                    ..farm_model::Device::default()
                }),
                Listing::NoLoader => {}
            }
        }
        for device in &mut devices {
            device.host = name.clone();
            device.labels = config.labels.clone();
            device.libraries = self.libraries();
        }
        let advice = if listings.iter().any(|(_, listing)| matches!(listing, Listing::NoLoader)) {
            NO_LOADER.to_owned()
        } else if listings.is_empty() {
            format!(
                "there is no OpenCL driver in {}: {DRIVERS_TO_INSTALL}",
                drivers::vendors_path().display()
            )
        } else if devices.is_empty() && config.allocation.is_some() {
            "no driver has a device in this Slurm job's allotment; for a GPU, ask with --gpus"
                .into()
        } else if devices.is_empty() {
            let names: Vec<_> = listings.iter().map(|(driver, _)| driver.name.as_str()).collect();
            format!(
                "no OpenCL device was found by the drivers ({}): {DRIVERS_TO_INSTALL}",
                names.join(", ")
            )
        } else {
            String::new()
        };
        Host {
            name,
            devices,
            advice,
            connected: true,
            accepts_drivers: config.accept_drivers == Some(true),
            refused_protocol: None,
        }
    }
}
