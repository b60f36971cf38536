//! The hook that every launch passes through.

use std::ptr::null;
use std::sync::Arc;

use super::compare::Comparison;
use super::identities::UNKNOWN_BINARY;
use super::instances::with_object;
use super::table::table;
use crate::driver::kernels::{self, Setting};
use crate::driver::real::{self, Handle, Info, SUCCESS, about_group, hooks, items};
use crate::driver::{device, memory, programs};
use crate::fit::{Limits, Sizes};
use crate::launch::Argument;
use crate::winners::{Kernel, Outcome, Winner};

const DEVICE_LONGEST_SIDES: u32 = 0x1005;
const KERNEL_CONTEXT: u32 = 0x1193;
const KERNEL_MOST_IN_GROUP: u32 = 0x11b0;
const KERNEL_REQUIRED_GROUP: u32 = 0x11b1;

hooks! {
    59 clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize,
        local: *const usize, waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32, |pass_on| {
        let device = device::of_queue(queue).filter(|_| (1..=3).contains(&dimensions) && !global.is_null());
        let Some(known) = device.and_then(|device| kernels::about(kernel, device, || Known::look_up(kernel, device))) else {
            return pass_on();
        };
        let [own_global, own_local, own_offset] = [global, local, offset].map(|sizes| items(sizes, dimensions as usize));
        let launch = Launch { known: &known, queue, sizes: Sizes { global: own_global, local: own_local, offset: own_offset } };
        let (outcome, status) = match launch.choose(kernel) {
            Err(outcome) => (outcome, pass_on()),
            Ok(choice) if table().compares => {
                let comparison = Comparison { context: known.context, queue, waits, wait_list, may_round: choice.winner.may_round };
                let winner = |arguments: &[Setting], own| launch.enqueue(&choice, arguments, (0, null()), own);
                let original = |own| real::launch(queue, kernel, dimensions, offset, global, local, waits, wait_list, own);
                comparison.run(&choice.arguments, winner, original, event)
            }
            Ok(choice) => match launch.enqueue(&choice, &choice.arguments, (waits, wait_list), event) {
                Ok(()) => (Outcome::Used, SUCCESS),
                Err(outcome) => (outcome, pass_on()),
            },
        };
        table().count(known.row, outcome);
        status
    };
}

/// What holds for all launches of a kernel object on one device.
struct Known {
    context: Handle,
    device: Handle,
    row: Option<u64>,
    /// The table's kernels that it is, one for each size.
    kernels: Result<Vec<&'static Kernel>, Outcome>,
    limits: Limits,
}

struct Launch<'a> {
    known: &'a Known,
    queue: Handle,
    sizes: Sizes<'a>,
}

struct Choice {
    kernel: &'static Kernel,
    winner: &'static Winner,
    arguments: Vec<Setting>,
}

impl Known {
    unsafe fn look_up(object: Handle, device: Handle) -> Option<Arc<Self>> {
        // SAFETY: the objects are live, and each type is the one that OpenCL answers with.
        unsafe {
            let (program, name) = kernels::origin(object)?;
            let named = Vec::from_iter(table().kernels.iter().filter(|kernel| kernel.name == name));
            let row = named.first().map(|kernel| kernel.row);
            let kernels = Self::narrow(named, program, device);
            let mut limits = Limits::default();
            if kernels.is_ok() {
                let sides = Info::Device.list::<usize>(device, DEVICE_LONGEST_SIDES)?;
                limits = Limits {
                    most_in_group: about_group(object, device, KERNEL_MOST_IN_GROUP)?,
                    longest_sides: *sides.first_chunk()?,
                    has_required_group: about_group::<[usize; 3]>(
                        object,
                        device,
                        KERNEL_REQUIRED_GROUP,
                    )? != [0; 3],
                };
            }
            Some(
                Self {
                    context: Info::Kernel.get(object, KERNEL_CONTEXT)?,
                    device,
                    row,
                    kernels,
                    limits,
                }
                .into(),
            )
        }
    }

    unsafe fn narrow(
        mut kernels: Vec<&'static Kernel>,
        program: Handle,
        device: Handle,
    ) -> Result<Vec<&'static Kernel>, Outcome> {
        let any = |kernels: &[&Kernel], otherwise| {
            if kernels.is_empty() { Err(otherwise) } else { Ok(()) }
        };
        any(&kernels, Outcome::NotCaptured)?;
        // SAFETY: both are live.
        let (own, is_built_alike) =
            unsafe { (device::described(device), programs::is_built_alike(program)) };
        let own = own.ok_or(Outcome::OtherDevice)?;
        kernels.retain(|kernel| {
            let pairs = [
                (&kernel.platform, &own.platform),
                (&kernel.device, &own.name),
                (&kernel.driver, &own.driver),
            ];
            kernel.compute_units == own.compute_units
                && pairs.iter().all(|(tuned, own)| **tuned == own.trim_ascii())
        });
        any(&kernels, Outcome::OtherDevice)?;
        let has_untuned = kernels.iter().any(|kernel| kernel.program.is_none());
        let has_winners = kernels.iter().any(|kernel| !kernel.winners.is_empty());
        let id = programs::id_of(program);
        kernels.retain(|kernel| kernel.program == Some(id) && is_built_alike);
        let otherwise = match id {
            _ if has_untuned || !has_winners => Outcome::NoWinner,
            UNKNOWN_BINARY => Outcome::UnknownBinary,
            _ => Outcome::OtherSource,
        };
        any(&kernels, otherwise).map(|()| kernels)
    }
}

impl Launch<'_> {
    /// The size that is nearest to the launch's decides, even if the original has won there.
    fn choose(&self, object: Handle) -> Result<Choice, Outcome> {
        let kernels = self.known.kernels.as_ref().map_err(|outcome| *outcome)?.iter();
        let nearest = kernels.min_by(|one, other| {
            one.distance_to(self.sizes).total_cmp(&other.distance_to(self.sizes))
        });
        let kernel =
            *nearest.filter(|kernel| !kernel.winners.is_empty()).ok_or(Outcome::NoWinner)?;
        kernel.check_sizes(self.sizes, &self.known.limits)?;
        let arguments =
            kernels::with_arguments(object, <[Setting]>::to_vec).ok_or(Outcome::UnknownArgument)?;
        let mut outcome = Outcome::NoWinner;
        for winner in &kernel.winners {
            match kernel.check(
                winner,
                self.sizes,
                arguments.iter().map(|own| &own.argument),
                memory::host_address,
            ) {
                Ok(()) => return Ok(Choice { kernel, winner, arguments }),
                Err(why) => outcome = why,
            }
        }
        Err(outcome)
    }

    unsafe fn enqueue(
        &self,
        choice: &Choice,
        arguments: &[Setting],
        (waits, wait_list): (u32, *const Handle),
        event: *mut Handle,
    ) -> Result<(), Outcome> {
        let Choice { kernel, winner, .. } = *choice;
        let Sizes { global, local, offset } = self.sizes;
        let own_global = winner.global_for(global);
        let own_local =
            [0, 1, 2].map(|axis| winner.group.get(axis).map_or(1, |side| *side as usize));
        let lists: [&[usize]; 3] = if winner.group.is_empty() {
            [offset, global, local]
        } else {
            [offset, &own_global, &own_local]
        };
        let [offset, own_global, local] =
            lists.map(|list| if list.is_empty() { null() } else { list.as_ptr() });
        // SAFETY: the objects are the program's or ours, and each list has a size for each dimension.
        unsafe {
            with_object([self.known.context, self.known.device], kernel, winner, |object| {
                arguments
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, setting)| object.set(index, setting))?;
                for (index, size) in (arguments.len()..).zip(global).filter(|_| winner.takes_sizes)
                {
                    object.set(
                        index,
                        &Argument::Value { bytes: (*size as i32).to_ne_bytes().into() }.into(),
                    )?;
                }
                let status = real::launch(
                    self.queue,
                    object.handle,
                    global.len() as u32,
                    offset,
                    own_global,
                    local,
                    waits,
                    wait_list,
                    event,
                );
                (status == SUCCESS).then_some(()).ok_or(Outcome::Refused)
            })
        }
    }
}
