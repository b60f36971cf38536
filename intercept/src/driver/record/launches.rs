//! The hooks that every launch passes through. For most launches they only keep the ledger.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::kernels;
use super::process::{self, Process};
use super::recording::Recording;
use crate::choice::Choice;
use crate::driver::real::{self, Handle, Info, Pointer, SUCCESS, hooks, items, locked};
use crate::driver::user_events::has_unset_user_events;
use crate::driver::{device, memory};
use crate::launch::Launch;
use crate::ledger::Tally;
use crate::protocol::Offer;

const KERNEL_LOCAL_BYTES: u32 = 0x11b2;
const PROFILING_START: u32 = 0x1282;
const PROFILING_END: u32 = 0x1283;
const COMPLETE: i32 = 0;

/// Any launch may be the one that crashes, so the recorder also gets the inputs of some that are no
/// cases: where the host has written new data, and a kernel's first launches if they are small.
const STANDBY_LAUNCHES: u64 = 128;
const STANDBY_BYTES: u64 = 1 << 20;
/// Those may hold the program up for this long, and for this share of its run.
const STANDBY_TIME: Duration = Duration::from_secs(1);
const STANDBY_SHARE: u32 = 20;
static STANDBY_NANOSECONDS: AtomicU64 = AtomicU64::new(0);

hooks! {
    59 clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize,
        local: *const usize, waits: u32, wait_list: *const Handle, event: *mut Handle,
    ) -> i32, |pass_on| {
        if !(1..=3).contains(&dimensions) || global.is_null() {
            return pass_on();
        }
        let sizes = [global, local, offset].map(|sizes| items(sizes, dimensions as usize));
        let call = Call { queue, kernel, sizes, wait_list: items(wait_list, waits as usize) };
        call.run(event, |event| {
            real::launch(queue, kernel, dimensions, offset, global, local, waits, wait_list, event)
        })
    };
    60 clEnqueueTask(queue: Handle, kernel: Handle, waits: u32, wait_list: *const Handle, event: *mut Handle)
    -> i32, |_| {
        let call = Call { queue, kernel, sizes: [&[1], &[1], &[]], wait_list: items(wait_list, waits as usize) };
        call.run(event, |event| real::launch_task(queue, kernel, waits, wait_list, event))
    };
}

struct Call<'a> {
    queue: Handle,
    kernel: Handle,
    /// Global, local and offset.
    sizes: [&'a [usize]; 3],
    wait_list: &'a [Handle],
}

/// A launch that the driver has not finished.
struct Pending {
    process: &'static Process,
    queue: Handle,
    number: u64,
    /// Its kernel's, and its variant's.
    tallies: [Option<Tally>; 2],
    /// How many launches its time stands for. With none, it is not watched.
    weight: u64,
}

impl Call<'_> {
    /// `enqueue` is given where to put the launch's event.
    unsafe fn run(&self, event: *mut Handle, enqueue: impl FnOnce(*mut Handle) -> i32) -> i32 {
        // SAFETY: the objects are the program's, and `event` is null or gets the launch's event.
        unsafe {
            let Some((pending, recording)) = self.prepare() else { return enqueue(event) };
            let mut own = Handle::NULL;
            let place = if event.is_null() && pending.weight > 0 { &raw mut own } else { event };
            let status = enqueue(place);
            let made = || place.as_ref().copied().unwrap_or_default();
            let launched = if status == SUCCESS { Ok(made()) } else { Err(status) };
            pending.watch(launched.ok());
            if let Some(recording) = recording {
                recording.finish(launched);
            }
            if status == SUCCESS && own != Handle::NULL {
                real::release_event(own);
            }
            status
        }
    }

    unsafe fn prepare(&self) -> Option<(Pending, Option<Recording>)> {
        let process = process::this()?;
        // SAFETY: the objects are the program's.
        let (kernel, arguments) =
            unsafe { kernels::about(process.ledger, self.kernel, device::of_queue(self.queue)?)? };
        let [global, local, offset] =
            self.sizes.map(|sizes| sizes.iter().map(|size| *size as u64).collect());
        let number = process.count_launch();
        let launch = Launch { number, kernel: kernel.id, global, local, offset, arguments };
        let is_asked_for = process.asked_for == Some(number);
        // On a CPU watching is cheap, and a kernel's crash ends the process at once.
        let must_be_timed = kernel.is_on_cpu
            || is_asked_for
            || locked(&process.running).needs_watching(self.queue.0);
        let mut history = locked(&kernel.history);
        let Choice { tally, is_case, weight } =
            history.choose(process.ledger, &launch, must_be_timed);
        let whole = history.whole;
        drop(history);

        let is_case = is_case || is_asked_for;
        let mut recording = None;
        if kernel.is_wanted && (is_case || is_worth_standby(process, &launch, whole.launches())) {
            let began = Instant::now();
            let variant = is_case.then(|| tally.unwrap_or(whole).key());
            // SAFETY: as above.
            recording = unsafe {
                let local_bytes =
                    real::about_group(self.kernel, kernel.device, KERNEL_LOCAL_BYTES).unwrap_or(0);
                let offer =
                    Offer { process: process.id, launch: launch.clone(), variant, local_bytes };
                Recording::start(process, kernel, offer, self.queue, self.wait_list)
            };
            let spent = if is_case { 0 } else { began.elapsed().as_nanos() as u64 };
            STANDBY_NANOSECONDS.fetch_add(spent, Ordering::Relaxed);
        }
        locked(&process.running).begin(self.queue.0, &launch, weight > 0);
        Some((
            Pending { process, queue: self.queue, number, tallies: [Some(whole), tally], weight },
            recording,
        ))
    }
}

fn is_worth_standby(process: &Process, launch: &Launch, earlier_launches: u64) -> bool {
    let is_small = || launch.memories().map(|memory| memory.bytes).sum::<u64>() <= STANDBY_BYTES;
    let has_time = || {
        let spent = Duration::from_nanos(STANDBY_NANOSECONDS.load(Ordering::Relaxed));
        spent < STANDBY_TIME + process.started.elapsed() / STANDBY_SHARE
    };
    let is_wanted =
        earlier_launches < STANDBY_LAUNCHES && is_small() || memory::has_news(launch.memories());
    is_wanted && has_time() && !has_unset_user_events()
}

impl Pending {
    /// `event` is `None` if the driver has refused the launch, and null if nobody has asked for one.
    unsafe fn watch(self, event: Option<Handle>) {
        let running = &self.process.running;
        let Some(event) = event else {
            return locked(running).end(self.queue.0, self.number, None);
        };
        self.tallies.into_iter().flatten().for_each(Tally::count_launch);
        if self.weight == 0 {
            return locked(running).set_event(self.queue.0, self.number, event.0);
        }
        let pending = Box::into_raw(Box::new(self));
        // SAFETY: the event is live, and whichever call gets the box takes it back.
        unsafe {
            if real::on_event(event, COMPLETE, ended, pending.cast()) != SUCCESS {
                ended(event, COMPLETE, pending.cast());
            }
        }
    }
}

extern "C" fn ended(event: Handle, status: i32, pending: Pointer) {
    // SAFETY: a driver calls back once, with the box that `watch` gave it.
    let pending = unsafe { Box::from_raw(pending.cast::<Pending>()) };
    let Pending { process, queue, number, tallies, weight } = *pending;
    let mut running = locked(&process.running);
    if status >= 0 {
        running.end_unwatched(queue.0, number);
    }
    running.end(queue.0, number, (status < 0).then_some(status));
    drop(running);
    // SAFETY: the event is live during its callback, and each time is a `cl_ulong`.
    let times = [PROFILING_START, PROFILING_END]
        .map(|name| unsafe { Info::Profiling.get::<u64>(event, name) });
    // Intel's runtime gives an empty launch no start.
    let is_possible = |time: &u64| u128::from(*time) <= process.started.elapsed().as_nanos();
    if let [Some(start), Some(end)] = times
        && let Some(time) = end.checked_sub(start).filter(is_possible)
    {
        let time = time.saturating_mul(weight);
        tallies.into_iter().flatten().for_each(|tally| tally.add_time(time));
    }
}
