//! Runs a winner on copies of a launch's memory, and the original on the program's own.

use std::ptr::null_mut;

use crate::driver::kernels::Setting;
use crate::driver::memory;
use crate::driver::real::{self, Handle, Info, SUCCESS};
use crate::driver::snapshot::Snapshot;
use crate::driver::user_events::has_unset_user_events;
use crate::launch::{Argument, Image, Memory};
use crate::winners::Outcome;

const MEM_FLAGS: u32 = 0x1101;
const KERNEL_ACCESS: u64 = 0b111;

pub struct Comparison {
    pub context: Handle,
    pub queue: Handle,
    pub waits: u32,
    pub wait_list: *const Handle,
    pub may_round: bool,
}

struct Copy {
    of: Memory,
    handle: Handle,
}

impl Drop for Copy {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is not used again.
        unsafe { real::release_memory(self.handle) };
    }
}

/// Waits for what `enqueue` has enqueued.
unsafe fn finish(enqueue: impl FnOnce(*mut Handle) -> Result<(), Outcome>) -> Result<(), Outcome> {
    let mut event = Handle::NULL;
    enqueue(&raw mut event)?;
    // SAFETY: the event is ours, and is not used again.
    let status = unsafe { (real::wait_for_events(1, &event), real::release_event(event)).0 };
    (status == SUCCESS).then_some(()).ok_or(Outcome::NotCompared)
}

impl Comparison {
    /// Each closure is given where to put its event. Also returns the original's status.
    ///
    /// # Safety
    /// The objects are live, and `event` is null or gets the original's.
    pub unsafe fn run(
        &self,
        arguments: &[Setting],
        winner: impl FnOnce(&[Setting], *mut Handle) -> Result<(), Outcome>,
        original: impl FnOnce(*mut Handle) -> i32,
        event: *mut Handle,
    ) -> (Outcome, i32) {
        // SAFETY: the caller's promise.
        unsafe {
            let copies = match self.run_on_copies(arguments, winner) {
                Ok(copies) => copies,
                Err(outcome) => return (outcome, original(event)),
            };
            let mut own = Handle::NULL;
            let status = original(&raw mut own);
            if status != SUCCESS {
                return (Outcome::NotCompared, status);
            }
            let read =
                |memory: Memory| Snapshot::enqueue(self.queue, &[memory], &[own]).wait().ok();
            let is_same = |copy: &Copy| {
                Some(read(copy.of.clone())? == read(memory::memory_of(copy.handle)?)?)
            };
            let outcome = match copies.iter().map(is_same).collect::<Option<Vec<_>>>() {
                None => Outcome::NotCompared,
                Some(all) if !all.contains(&false) => Outcome::Same,
                Some(_) if self.may_round => Outcome::DifferentWithTolerance,
                Some(_) => Outcome::Different,
            };
            match event.as_mut() {
                Some(event) => *event = own,
                None => _ = real::release_event(own),
            }
            (outcome, status)
        }
    }

    unsafe fn run_on_copies(
        &self,
        arguments: &[Setting],
        winner: impl FnOnce(&[Setting], *mut Handle) -> Result<(), Outcome>,
    ) -> Result<Vec<Copy>, Outcome> {
        // Waiting would then never end.
        if has_unset_user_events() {
            return Err(Outcome::NotCompared);
        }
        let mut copies = Vec::<Copy>::new();
        let mut arguments = arguments.to_vec();
        for setting in &mut arguments {
            let Argument::Memory { memory } = setting.argument.clone() else { continue };
            let shares = |other: &&Copy| other.of.overlaps(&memory);
            let handle = match copies.iter().find(shares) {
                Some(copy) if copy.of == memory => copy.handle,
                Some(_) => return Err(Outcome::NotCompared),
                None => {
                    // SAFETY: the object is the program's.
                    copies.push(unsafe { self.copy(setting.handle, memory) }?);
                    copies[copies.len() - 1].handle
                }
            };
            *setting =
                Setting { argument: memory::argument(handle).ok_or(Outcome::NotCompared)?, handle };
        }
        // SAFETY: the closure gives an event if it succeeds.
        unsafe { finish(|event| winner(&arguments, event)) }.map(|()| copies)
    }

    unsafe fn copy(&self, from: Handle, memory: Memory) -> Result<Copy, Outcome> {
        let Self { context, queue, waits, wait_list, .. } = *self;
        let bytes = memory.bytes as usize;
        // SAFETY: the objects are live, and the copy has the original's sizes.
        unsafe {
            let access = Info::Memory.get::<u64>(from, MEM_FLAGS).ok_or(Outcome::NotCompared)?
                & KERNEL_ACCESS;
            let handle = match &memory.image {
                None => real::create_buffer(context, access, bytes, null_mut(), null_mut()),
                Some(image) if image.is_in_buffer() => Handle::NULL,
                Some(image) => {
                    let format = [image.order as u32, image.channel_type as u32];
                    real::create_image(
                        context,
                        access,
                        &format,
                        &description(image),
                        null_mut(),
                        null_mut(),
                    )
                }
            };
            let handle = memory::add_memory(handle).unless_null().ok_or(Outcome::NotCompared)?;
            let copy = Copy { of: memory, handle };
            finish(|event| {
                let status = match copy.of.image.as_ref().map(Image::region) {
                    None => {
                        real::copy_buffer(queue, from, handle, 0, 0, bytes, waits, wait_list, event)
                    }
                    Some(all) => real::copy_image(
                        queue, from, handle, &[0; 3], &[0; 3], &all, waits, wait_list, event,
                    ),
                };
                (status == SUCCESS).then_some(()).ok_or(Outcome::NotCompared)
            })?;
            Ok(copy)
        }
    }
}

/// A `cl_image_desc`: its kind, width, height, depth and layers, and then zeros.
fn description(image: &Image) -> [usize; 9] {
    let mut words = [0; 9];
    words[0] = image.kind as usize;
    for (index, extent) in image.extents.iter().enumerate() {
        let is_layers = image.is_array() && index + 1 == image.extents.len();
        words[if is_layers { 4 } else { 1 + index }] = *extent as usize;
    }
    words
}
