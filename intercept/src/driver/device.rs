//! What a device says of itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::real::{Handle, Info, locked};
use crate::protocol::Device;

const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_TYPE: u32 = 0x1000;
const COMPUTE_UNITS: u32 = 0x1002;
const DEVICE_NAME: u32 = 0x102b;
const DRIVER_VERSION: u32 = 0x102d;
const DEVICE_EXTENSIONS: u32 = 0x1030;
const DEVICE_PLATFORM: u32 = 0x1031;
const QUEUE_DEVICE: u32 = 0x1091;
const TYPE_CPU: u64 = 1 << 1;

/// # Safety
/// `queue` is null or live.
pub unsafe fn of_queue(queue: Handle) -> Option<Handle> {
    // SAFETY: the caller's promise.
    unsafe { Info::Queue.get(queue.unless_null()?, QUEUE_DEVICE) }
}

/// Some programs make a new kernel object for each launch, so the answers are kept. An address may
/// come to be another sub-device's, which its count of compute units shows.
///
/// # Safety
/// `device` is live.
pub unsafe fn described(device: Handle) -> Option<Arc<Device>> {
    static KNOWN: Mutex<BTreeMap<(Handle, u32), Arc<Device>>> = Mutex::new(BTreeMap::new());
    // SAFETY: the caller's promise.
    let key = (device, unsafe { Info::Device.get(device, COMPUTE_UNITS) }?);
    let known = locked(&KNOWN).get(&key).cloned();
    // SAFETY: likewise.
    let known = known.or_else(|| unsafe { describe(device) }.map(Arc::new))?;
    Some(locked(&KNOWN).entry(key).or_insert(known).clone())
}

unsafe fn describe(device: Handle) -> Option<Device> {
    // SAFETY: the device is live, and each type is the one that OpenCL answers with.
    unsafe {
        Some(Device {
            platform: Info::Platform
                .text(Info::Device.get(device, DEVICE_PLATFORM)?, PLATFORM_NAME),
            name: Info::Device.text(device, DEVICE_NAME),
            driver: Info::Device.text(device, DRIVER_VERSION),
            extensions: Info::Device.text(device, DEVICE_EXTENSIONS),
            compute_units: Info::Device.get::<u32>(device, COMPUTE_UNITS)?.into(),
            is_cpu: Info::Device.get::<u64>(device, DEVICE_TYPE)? & TYPE_CPU != 0,
        })
    }
}
