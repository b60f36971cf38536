//! The host's PCI devices.

use std::fs;

/// The PCI domains that have a device of this vendor at `bus_and_slot`, in order.
pub fn domains_with(vendor: u16, bus_and_slot: &str) -> Vec<String> {
    let domain = |entry: fs::DirEntry| {
        let address = entry.file_name().into_string().ok()?;
        let domain = address.strip_suffix(&format!(":{bus_and_slot}.0"))?;
        let found = fs::read_to_string(entry.path().join("vendor")).ok()?;
        (found.trim() == format!("{vendor:#06x}")).then(|| domain.to_owned())
    };
    let entries = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    let mut domains: Vec<_> = entries.filter_map(domain).collect();
    domains.sort();
    domains
}
