//! The limits that specs, suites and T1 problems have in common. The manual lists them.

use farm_data::npy::Items;
use farm_model::Bundle;

use super::error::SpecError;
use super::files::{MAX_ARRAY_BYTES, MAX_TEXT_BYTES};
use crate::allowance::Allowance;

/// For each table of macros, and for `checks`.
pub const MAX_ENTRIES: usize = 256;
/// This limit also keeps the sum of the buffers' sizes within 64 bits.
pub const MAX_ARGUMENTS: usize = 1024;

/// A bundle that came over the network was not gathered here, so nothing has checked it yet.
pub fn check_bundle(bundle: &Bundle) -> Result<(), SpecError> {
    let refuse = |cause| Err(SpecError::new(&bundle.name, cause));
    if bundle.sources.values().chain([&bundle.text]).any(|text| text.len() > MAX_TEXT_BYTES) {
        return refuse(format!("it or a source is past the limit of {MAX_TEXT_BYTES} bytes"));
    }
    for (name, array) in &bundle.arrays {
        let element_bytes =
            Items::from_text(&array.element).map_or(1, |items| items.packed_bytes());
        if array.length > (MAX_ARRAY_BYTES / element_bytes) as u64 {
            let limit = MAX_ARRAY_BYTES >> 30;
            return refuse(format!("`{name}` is past the limit of {limit} GiB"));
        }
        if !array.digest.is_well_formed() {
            return refuse(format!("`{name}` has a malformed digest"));
        }
    }
    Ok(())
}

pub fn at_most(limit: usize, what: &str, count: usize) -> Result<(), String> {
    match count <= limit {
        true => Ok(()),
        false => Err(format!("it is past the limit of {limit} {what}, with {count}")),
    }
}

/// Expressions are counted as parsed, since a hundred bytes can stand for thousands of operations.
pub fn operations(limit: usize, of: &str) -> Allowance {
    Allowance::new(limit, format!("{of} are past the limit of {limit} operations in all"))
}

/// Words for `bytes` that are past a device's `limit`, if they are.
pub fn past_memory(bytes: usize, limit: u64) -> Option<String> {
    let needed = bytes.div_ceil(1 << 20);
    (bytes as u64 > limit)
        .then(|| format!("{needed} MiB, past the device's memory limit of {} MiB", limit >> 20))
}
