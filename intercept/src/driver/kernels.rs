//! Hooks that keep each kernel object's arguments, and what a launch needs to know of its kernel.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::real::{Handle, Info, Pointer, SUCCESS, hooks, items, locked};
use super::recorder::ask;
use super::{memory, programs};
use crate::choice::History;
use crate::launch::Argument;
use crate::ledger::Ledger;
use crate::protocol::{Device, NOTHING, Request};

const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_NAME: u32 = 0x102b;
const DRIVER_VERSION: u32 = 0x102d;
const DEVICE_EXTENSIONS: u32 = 0x1030;
const DEVICE_PLATFORM: u32 = 0x1031;
const KERNEL_NAME: u32 = 0x1190;
const KERNEL_ARGUMENTS: u32 = 0x1191;
const KERNEL_PROGRAM: u32 = 0x1194;
const TYPE_CPU: u64 = 1 << 1;

/// An entry stays until a new kernel object has the same address.
static OBJECTS: Mutex<BTreeMap<Handle, KernelObject>> = Mutex::new(BTreeMap::new());
static KERNELS: Mutex<BTreeMap<KernelKey, Arc<Kernel>>> = Mutex::new(BTreeMap::new());

/// Its program's id, its name and its device.
type KernelKey = (u64, Vec<u8>, Handle);

#[derive(Clone, Default)]
struct KernelObject {
    arguments: Vec<Argument>,
    /// As it was last launched.
    kernel: Option<Arc<Kernel>>,
}

/// One build of a kernel on one device. Some programs make a new object of it for each launch.
pub struct Kernel {
    pub id: u64,
    pub device: Handle,
    pub is_on_cpu: bool,
    pub is_wanted: bool,
    pub history: Mutex<History>,
}

hooks! {
    34 clCreateKernel(program: Handle, name: Pointer, error: Pointer) -> Handle, |pass_on| {
        let kernel = pass_on();
        kernel.unless_null().into_iter().for_each(|kernel| add(kernel));
        kernel
    };
    35 clCreateKernelsInProgram(program: Handle, room: u32, kernels: *const Handle, count: *mut u32) -> i32,
    |_| {
        let mut made = 0;
        let count = if count.is_null() { &raw mut made } else { count };
        let status = super::real::call_real!(35 (program: Handle, room: u32, kernels: *const Handle, count: *mut u32) -> i32);
        if status == SUCCESS {
            items(kernels, room.min(*count) as usize).iter().for_each(|kernel| add(*kernel));
        }
        status
    };
    137 clCloneKernel(kernel: Handle, error: Pointer) -> Handle, |pass_on| {
        let clone = pass_on();
        let mut objects = locked(&OBJECTS);
        let original = objects.get(&kernel).cloned();
        objects.extend(clone.unless_null().zip(original));
        clone
    };
    38 clSetKernelArg(kernel: Handle, index: u32, bytes: usize, value: *const u8) -> i32,
    |pass_on| set(kernel, index, pass_on(), || match value.is_null() {
        true => Argument::Size { bytes: bytes as u64 },
        false => memory::argument(items(value, bytes)),
    });
    134 clSetKernelArgSVMPointer(kernel: Handle, index: u32, pointer: Pointer) -> i32,
        |pass_on| set(kernel, index, pass_on(), || Argument::SvmPointer);
}

unsafe fn add(kernel: Handle) {
    // SAFETY: the driver has just made the kernel.
    let count = unsafe { Info::Kernel.get::<u32>(kernel, KERNEL_ARGUMENTS) }.unwrap_or(0);
    let arguments = vec![Argument::Unset; count as usize];
    locked(&OBJECTS).insert(kernel, KernelObject { arguments, kernel: None });
}

fn set(kernel: Handle, index: u32, status: i32, describe: impl FnOnce() -> Argument) -> i32 {
    if status == SUCCESS {
        let argument = describe();
        let mut objects = locked(&OBJECTS);
        if let Some(own) =
            objects.get_mut(&kernel).and_then(|own| own.arguments.get_mut(index as usize))
        {
            *own = argument;
        }
    }
    status
}

/// What a launch of this object would run, and its arguments.
///
/// # Safety
/// `device` is live, and so is `object` if a hook has seen it.
pub unsafe fn about(
    ledger: &Ledger,
    object: Handle,
    device: Handle,
) -> Option<(Arc<Kernel>, Vec<Argument>)> {
    let KernelObject { arguments, kernel } = locked(&OBJECTS).get(&object)?.clone();
    if let Some(kernel) = kernel.filter(|kernel| kernel.device == device) {
        return Some((kernel, arguments));
    }
    // SAFETY: the caller's promise.
    let kernel = unsafe { look_up(ledger, object, device) }?;
    locked(&OBJECTS).get_mut(&object)?.kernel = Some(kernel.clone());
    Some((kernel, arguments))
}

unsafe fn look_up(ledger: &Ledger, object: Handle, device: Handle) -> Option<Arc<Kernel>> {
    // SAFETY: both are live.
    let (program, name) = unsafe {
        (Info::Kernel.get(object, KERNEL_PROGRAM)?, Info::Kernel.text(object, KERNEL_NAME))
    };
    let program = programs::id_of(program);
    let key = (program, name.clone(), device);
    if let Some(known) = locked(&KERNELS).get(&key) {
        return Some(known.clone());
    }
    // SAFETY: the device is live.
    let described = unsafe { describe(device) }?;
    let is_on_cpu = described.is_cpu;
    let id = ask(Request::Kernel { program, name, device: described });
    let is_wanted = ask(Request::Wants { kernel: id }) != NOTHING;
    let kernel =
        Kernel { id, device, is_on_cpu, is_wanted, history: History::new(ledger, id)?.into() };
    Some(locked(&KERNELS).entry(key).or_insert(kernel.into()).clone())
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
            is_cpu: Info::Device.get::<u64>(device, DEVICE_TYPE)? & TYPE_CPU != 0,
        })
    }
}
