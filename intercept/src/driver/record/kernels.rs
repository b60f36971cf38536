//! The kernels that the recorder knows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::recorder::ask;
use crate::choice::History;
use crate::driver::real::{Handle, locked};
use crate::driver::{device, kernels, programs};
use crate::launch::Argument;
use crate::ledger::Ledger;
use crate::protocol::{NOTHING, Request};

static KERNELS: Mutex<BTreeMap<KernelKey, Arc<Kernel>>> = Mutex::new(BTreeMap::new());

/// Its program's id, its name and its device.
type KernelKey = (u64, Vec<u8>, Handle);

/// One build of a kernel on one device. Some programs make a new object of it for each launch.
pub struct Kernel {
    pub id: u64,
    pub device: Handle,
    pub is_on_cpu: bool,
    pub is_wanted: bool,
    pub history: Mutex<History>,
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
    // SAFETY: the caller's promise.
    let kernel = kernels::about(object, device, || unsafe { look_up(ledger, object, device) })?;
    let arguments = kernels::with_arguments(object, |all| {
        all.iter().map(|own| own.argument.clone()).collect()
    })?;
    Some((kernel, arguments))
}

unsafe fn look_up(ledger: &Ledger, object: Handle, device: Handle) -> Option<Arc<Kernel>> {
    // SAFETY: it is live.
    let (program, name) = unsafe { kernels::origin(object) }?;
    let program = programs::id_of(program);
    let key = (program, name.clone(), device);
    if let Some(known) = locked(&KERNELS).get(&key) {
        return Some(known.clone());
    }
    // SAFETY: the device is live.
    let described = unsafe { device::described(device) }?;
    let is_on_cpu = described.is_cpu;
    let id = ask(Request::Kernel { program, name, device: (*described).clone() });
    let is_wanted = ask(Request::Wants { kernel: id }) != NOTHING;
    let kernel =
        Kernel { id, device, is_on_cpu, is_wanted, history: History::new(ledger, id)?.into() };
    Some(locked(&KERNELS).entry(key).or_insert(kernel.into()).clone())
}
