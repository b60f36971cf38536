//! Where a device comes among its driver's, which is how other programs are told to use it.

use farm_model::DeviceKind;

use crate::protocol::Listed;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub platform: usize,
    /// Among the platform's devices.
    pub device: usize,
    /// Among the platform's devices of the same type.
    pub device_of_type: usize,
    /// The device's type, as its driver claims it.
    pub kind: DeviceKind,
    /// A search for the start of its name finds it, and not a twin that comes earlier.
    pub is_first_of_its_name: bool,
    pub is_drivers_only_device: bool,
}

impl Place {
    /// `all` are the driver's devices, in its own order.
    pub fn of(index: usize, all: &[Listed]) -> Self {
        let own = &all[index].info;
        let before = &all[..index];
        let kind = all[index].claimed_kind;
        let siblings = before.iter().rev().take_while(|other| other.info.platform == own.platform);
        let hides_it = |Listed { info: other, .. }: &Listed| {
            other.platform.starts_with(&own.platform) && other.name.starts_with(&own.name)
        };
        Self {
            platform: all[..=index].chunk_by(|a, b| a.info.platform == b.info.platform).count() - 1,
            device: siblings.clone().count(),
            device_of_type: siblings.filter(|other| other.claimed_kind == kind).count(),
            kind,
            is_first_of_its_name: !before.iter().any(hides_it),
            is_drivers_only_device: all.len() == 1,
        }
    }
}
