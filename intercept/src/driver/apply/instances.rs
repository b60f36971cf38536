//! Winners as the driver's objects. Those of a context are let go when the program lets go of it, so
//! that it ends when it would have.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, OnceLock};

use super::builds::build;
use crate::driver::kernels::Setting;
use crate::driver::real::{self, Handle, SUCCESS, hooks, locked};
use crate::launch::Argument;
use crate::winners::{Kernel, Outcome, Winner};

/// By context, device and the winner's address.
static INSTANCES: Mutex<BTreeMap<(Handle, Handle, usize), Arc<Instance>>> =
    Mutex::new(BTreeMap::new());
/// How often the program has retained each context, beyond creating it.
static RETAINED: Mutex<BTreeMap<Handle, u64>> = Mutex::new(BTreeMap::new());

hooks! {
    6 clRetainContext(context: Handle) -> i32, |pass_on| {
        let status = pass_on();
        *locked(&RETAINED).entry(context).or_default() += u64::from(status == SUCCESS);
        status
    };
    7 clReleaseContext(context: Handle) -> i32, |pass_on| {
        let mut retained = locked(&RETAINED);
        let left = retained.remove(&context).and_then(|count| count.checked_sub(1));
        retained.extend(left.map(|count| (context, count)));
        drop(retained);
        if left.is_none() {
            let mut instances = locked(&INSTANCES);
            let (own, others): (BTreeMap<_, _>, _) = std::mem::take(&mut *instances).into_iter().partition(|(key, _)| key.0 == context);
            *instances = others;
            drop((instances, own));
        }
        pass_on()
    };
}

#[derive(Default)]
pub struct Instance {
    /// `None` inside if it does not build.
    program: OnceLock<Option<Handle>>,
    /// A kernel object holds its arguments, so each thread that launches at one time needs its own.
    idle: Mutex<Vec<Object>>,
}

pub struct Object {
    pub handle: Handle,
    /// What it has been given, and need not be given again.
    arguments: Vec<Setting>,
}

/// Calls `launch` with a kernel object of the winner, and builds it if this is the first time.
///
/// # Safety
/// The objects are live.
pub unsafe fn with_object<T>(
    [context, device]: [Handle; 2],
    kernel: &Kernel,
    winner: &'static Winner,
    launch: impl FnOnce(&mut Object) -> Result<T, Outcome>,
) -> Result<T, Outcome> {
    let instance = locked(&INSTANCES)
        .entry((context, device, std::ptr::from_ref(winner) as usize))
        .or_default()
        .clone();
    let create = || {
        let name = CString::new(kernel.name.clone()).ok()?;
        // SAFETY: the caller's promise.
        let handle = unsafe {
            let program = instance.program.get_or_init(|| build(context, device, kernel, winner));
            real::create_kernel((*program)?, name.as_ptr(), null_mut())
        };
        Some(Object { handle: handle.unless_null()?, arguments: Vec::new() })
    };
    let idle = locked(&instance.idle).pop();
    let mut object = idle.or_else(create).ok_or(Outcome::BuildFailed)?;
    let result = launch(&mut object);
    locked(&instance.idle).push(object);
    result
}

impl Object {
    /// # Safety
    /// The argument's object is live.
    pub unsafe fn set(&mut self, index: usize, setting: &Setting) -> Result<(), Outcome> {
        if self.arguments.get(index) == Some(setting) {
            return Ok(());
        }
        let (bytes, value) = match &setting.argument {
            Argument::Value { bytes } => (bytes.len(), bytes.as_ptr()),
            Argument::Size { bytes } => (*bytes as usize, null()),
            _ => (size_of::<Handle>(), (&raw const setting.handle).cast()),
        };
        self.arguments.resize(self.arguments.len().max(index + 1), Argument::Unset.into());
        // SAFETY: the value has that many bytes, and the rest is the caller's promise.
        let is_set =
            unsafe { real::set_argument(self.handle, index as u32, bytes, value) } == SUCCESS;
        self.arguments[index] = if is_set { setting.clone() } else { Argument::Unset.into() };
        is_set.then_some(()).ok_or(Outcome::Refused)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let objects = std::mem::take(&mut *locked(&self.idle));
        // SAFETY: they are ours, and are not used again. A launch in a queue holds its own kernel.
        unsafe {
            objects.into_iter().for_each(|object| _ = real::release_kernel(object.handle));
            self.program
                .take()
                .flatten()
                .into_iter()
                .for_each(|program| _ = real::release_program(program));
        }
    }
}
