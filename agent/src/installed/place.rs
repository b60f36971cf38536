//! Where a device comes among its driver's, which is how other programs are told to use it.

use farm_workload::model::DeviceInfo;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub platform: usize,
    /// Among the platform's devices.
    pub device: usize,
    /// Among the platform's devices of the same type.
    pub device_of_type: usize,
    /// A search for the start of its name finds it, and not a twin that comes earlier.
    pub is_first_of_its_name: bool,
    pub is_drivers_only_device: bool,
}

impl Place {
    /// `all` are the driver's devices, in its own order.
    pub fn of(index: usize, all: &[DeviceInfo]) -> Self {
        let (own, before) = (&all[index], &all[..index]);
        let siblings = before.iter().rev().take_while(|other| other.platform == own.platform);
        let hides_it = |other: &DeviceInfo| {
            other.platform.starts_with(&own.platform) && other.name.starts_with(&own.name)
        };
        Self {
            platform: all[..=index].chunk_by(|a, b| a.platform == b.platform).count() - 1,
            device: siblings.clone().count(),
            device_of_type: siblings.filter(|other| other.kind == own.kind).count(),
            is_first_of_its_name: !before.iter().any(hides_it),
            is_drivers_only_device: all.len() == 1,
        }
    }
}
