//! A device's energy meter: NVML, or else a sensor of the host.

use std::path::Path;

use farm_model::DeviceKind;

use super::devices::pci_address;
use super::nvml::NvidiaCard;
use super::session::Session;
use crate::linux::energy::Sensor;

pub enum Meter {
    Nvml(NvidiaCard),
    Host(Sensor),
}

impl Meter {
    /// An error says why the device has no meter.
    pub fn open(session: &Session, sysfs: &Path) -> Result<Self, String> {
        if session.info.kind == DeviceKind::Cpu {
            return Sensor::of_cpu(sysfs).map(Self::Host);
        }
        if let Some(card) = NvidiaCard::open(session).filter(|card| card.joules().is_some()) {
            return Ok(Self::Nvml(card));
        }
        let address =
            pci_address(&session.device, &session.info).ok_or("its driver gives no PCI address")?;
        Sensor::of_card(sysfs, &address).map(Self::Host)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Nvml(_) => "NVML",
            Self::Host(sensor) => sensor.name,
        }
    }

    /// The energy used since some time in the past.
    pub fn joules(&mut self) -> Result<f64, String> {
        match self {
            Self::Nvml(card) => card.joules().ok_or("NVML stopped answering".into()),
            Self::Host(sensor) => sensor.joules(),
        }
    }
}
