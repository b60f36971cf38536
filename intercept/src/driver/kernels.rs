//! Hooks that keep each kernel object's arguments, and what a launch needs to know of its kernel.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::memory;
use super::real::{Handle, Info, Pointer, SUCCESS, hooks, items, locked};
use crate::launch::Argument;

const KERNEL_NAME: u32 = 0x1190;
const KERNEL_ARGUMENTS: u32 = 0x1191;
const KERNEL_PROGRAM: u32 = 0x1194;

/// An entry stays until a new kernel object has the same address.
static OBJECTS: Mutex<BTreeMap<Handle, KernelObject>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct KernelObject {
    arguments: Vec<Setting>,
    /// With the device that it was last launched on.
    known: Option<(Handle, Arc<dyn Any + Send + Sync>)>,
}

#[derive(Clone, PartialEq)]
pub struct Setting {
    pub argument: Argument,
    /// The object, if the argument is one.
    pub handle: Handle,
}

impl From<Argument> for Setting {
    fn from(argument: Argument) -> Self {
        Self { argument, handle: Handle::NULL }
    }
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
        true => Argument::Size { bytes: bytes as u64 }.into(),
        false => {
            let bytes = items(value, bytes);
            let handle = Handle(bytes.try_into().map_or(0, usize::from_ne_bytes));
            let object = handle.unless_null().and_then(memory::argument).map(|argument| Setting { argument, handle });
            object.unwrap_or_else(|| Argument::Value { bytes: bytes.into() }.into())
        }
    });
    134 clSetKernelArgSVMPointer(kernel: Handle, index: u32, pointer: Pointer) -> i32,
        |pass_on| set(kernel, index, pass_on(), || Argument::SvmPointer.into());
}

unsafe fn add(kernel: Handle) {
    // SAFETY: the driver has just made the kernel.
    let count = unsafe { Info::Kernel.get::<u32>(kernel, KERNEL_ARGUMENTS) }.unwrap_or(0);
    let arguments = vec![Argument::Unset.into(); count as usize];
    locked(&OBJECTS).insert(kernel, KernelObject { arguments, known: None });
}

fn set(kernel: Handle, index: u32, status: i32, describe: impl FnOnce() -> Setting) -> i32 {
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

/// What has been worked out about a kernel object on a device. `work_out` is called only once for it.
pub fn about<T: Any + Send + Sync>(
    object: Handle,
    device: Handle,
    work_out: impl FnOnce() -> Option<Arc<T>>,
) -> Option<Arc<T>> {
    let known = locked(&OBJECTS).get(&object)?.known.clone();
    if let Some((_, known)) = known.filter(|(own, _)| *own == device) {
        return known.downcast().ok();
    }
    let known = work_out()?;
    locked(&OBJECTS).get_mut(&object)?.known = Some((device, known.clone()));
    Some(known)
}

/// `read` must not call the driver.
pub fn with_arguments<T>(object: Handle, read: impl FnOnce(&[Setting]) -> T) -> Option<T> {
    Some(read(&locked(&OBJECTS).get(&object)?.arguments))
}

/// The kernel's program and name.
///
/// # Safety
/// `object` is live.
pub unsafe fn origin(object: Handle) -> Option<(Handle, Vec<u8>)> {
    // SAFETY: the caller's promise.
    unsafe {
        Some((Info::Kernel.get(object, KERNEL_PROGRAM)?, Info::Kernel.text(object, KERNEL_NAME)))
    }
}
