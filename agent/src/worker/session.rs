//! An open device: launching kernels on it.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null;
use std::sync::Mutex;
use std::time::Instant;

use farm_model::{DeviceInfo, DeviceKind, Reason, Status};
use farm_spec::launch::Dispatch;
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, CL_RUNNING, Event, create_user_event, set_user_event_status};
use opencl3::kernel::Kernel;
use opencl3::memory::Buffer;
use opencl3::types::{cl_event, cl_int};

use super::channel::announce;
use super::errors::{Called, refused};
use super::thread_clock::ThreadClock;
use super::{devices, refusal};
use crate::mutex::locked;
use crate::protocol::{Cause, DriverFile, Failure, Listed, Phase};
use crate::timing::Sample;

/// When the launch in progress began to run, once that has been announced.
static RUNNING_SINCE: Mutex<Option<Start>> = Mutex::new(None);

pub struct Session {
    pub device: Device,
    pub info: DeviceInfo,
    pub context: Context,
    pub queue: CommandQueue,
    /// By their kernels' names and build options.
    pub helpers: Mutex<HashMap<(&'static str, String), BuiltHelper>>,
    /// How many programs that may have variables were built, by their options.
    pub builds: Mutex<HashMap<String, u32>>,
    spent: Mutex<Vec<Box<dyn Any + Send>>>,
}

type BuiltHelper = Result<Helper, Failure>;

/// A kernel of the worker's own, and a small buffer for it to signal in.
pub struct Helper {
    pub kernel: Kernel,
    pub flags: Buffer<u8>,
}

/// A launch's sizes. With no local sizes the driver chooses, and the offset may be empty too.
#[derive(Clone, Copy, Default)]
pub struct Grid<'a> {
    pub global: &'a [usize],
    pub local: &'a [usize],
    pub offset: &'a [usize],
}

impl<'a> Grid<'a> {
    pub fn of(global: &'a [usize]) -> Self {
        Self { global, ..Self::default() }
    }

    pub fn in_groups(self, local: &'a [usize]) -> Self {
        Self { local, ..self }
    }

    pub fn enqueue(
        self,
        queue: &CommandQueue,
        kernel: &Kernel,
        after: &[cl_event],
    ) -> Result<Event, ClError> {
        let rank = self.global.len();
        let or_null = |sizes: &[usize]| if sizes.len() == rank { sizes.as_ptr() } else { null() };
        let [offset, global, local] = [self.offset, self.global, self.local].map(or_null);
        // SAFETY: each size array is null or has the stated number of dimensions. What the kernel
        // itself does is not safe at all, which is why this is a process of its own.
        unsafe {
            queue.enqueue_nd_range_kernel(kernel.get(), rank as u32, offset, global, local, after)
        }
    }
}

impl<'a> From<&'a Dispatch> for Grid<'a> {
    fn from(launch: &'a Dispatch) -> Self {
        Self { global: &launch.global, local: &launch.local, offset: &launch.offset }
    }
}

impl Session {
    pub fn open(listed: &Listed) -> Result<Self, Failure> {
        let is_listed = |found: &Listed| {
            found.tag == listed.tag
                && listed.info.class().may_serve(&found.info.class())
                && listed.files.iter().all(DriverFile::is_unchanged)
        };
        let changed = || {
            let detail = "the device is gone, or its driver changed";
            Failure::new(Status::NotRun, Cause::Changed, detail)
        };
        let (device, found) =
            devices::list()?.into_iter().find(|(_, found)| is_listed(found)).ok_or_else(changed)?;
        Self::on(device, found.info)
    }

    /// A new context and queue on the device.
    pub fn on(device: Device, info: DeviceInfo) -> Result<Self, Failure> {
        let context = Context::from_device(&device).called("clCreateContext")?;
        let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE);
        let queue = queue.called("clCreateCommandQueue")?;
        Ok(Self {
            device,
            info,
            queue,
            context,
            helpers: Mutex::default(),
            builds: Mutex::default(),
            spent: Mutex::default(),
        })
    }

    /// Keeps OpenCL objects until the result has been sent. Drivers crash in releasing them, and
    /// that must not cost a good result.
    pub fn release_later(&self, objects: impl Any + Send) {
        locked(&self.spent).push(Box::new(objects));
    }

    pub fn release_spent(&self) {
        locked(&self.spent).clear();
    }

    /// Launches a kernel for the first time, announcing the run phase when it really begins.
    ///
    /// PoCL generates a kernel's machine code only now. That is compiling: it has the compile
    /// deadline and may share the CPU. So the phase is announced from the event's callback, and
    /// the launch is held back until that callback is in place.
    pub fn first_launch(&self, kernel: &Kernel, grid: Grid) -> Result<Sample, Failure> {
        announce(Phase::Run);
        if !self.compiles_at_first_launch() {
            return self.launch(kernel, grid);
        }
        *locked(&RUNNING_SINCE) = None;
        let hold = Event::new(create_user_event(self.context.get()).called("clCreateUserEvent")?);
        let event = self.enqueue(kernel, grid, &[hold.get()]);
        let watched = event.and_then(|event| {
            event
                .set_callback(CL_RUNNING, on_running, std::ptr::null_mut())
                .called("clSetEventCallback")?;
            Ok(event)
        });
        announce(Phase::Compile);
        set_user_event_status(hold.get(), CL_COMPLETE).called("clSetUserEventStatus")?;
        let event = watched?;
        event.wait().called("clWaitForEvents")?;
        Ok(mark_running().sample(&event, &event))
    }

    /// PoCL's single-threaded device does too, but it runs commands inside the call that releases
    /// them, and deadlocks on one that was held back.
    fn compiles_at_first_launch(&self) -> bool {
        let is_threaded =
            !["basic-", "cpu-minimal-"].iter().any(|prefix| self.info.name.starts_with(prefix));
        self.is_pocl_on_cpu() && is_threaded
    }

    pub fn is_pocl_on_cpu(&self) -> bool {
        self.info.platform == "Portable Computing Language" && self.info.kind == DeviceKind::Cpu
    }

    pub fn launch(&self, kernel: &Kernel, grid: Grid) -> Result<Sample, Failure> {
        let start = self.start();
        let event = self.enqueue(kernel, grid, &[])?;
        event.wait().called("clWaitForEvents")?;
        Ok(start.sample(&event, &event))
    }

    pub fn start(&self) -> Start {
        Start::now(self.info.kind == DeviceKind::Cpu)
    }

    pub fn enqueue(
        &self,
        kernel: &Kernel,
        grid: Grid,
        after: &[cl_event],
    ) -> Result<Event, Failure> {
        let Grid { global, local, .. } = grid;
        let event = grid.enqueue(&self.queue, kernel, after);
        let function = "clEnqueueNDRangeKernel";
        event.called(function).map_err(|mut failure| {
            let code = failure.detail.code.unwrap_or_default();
            let words = failure.detail.words
                + &refusal::explain(self.device.id(), &self.info.limits, kernel, global, local);
            failure.detail = Reason::call_failed(function, code, words);
            refused(failure)
        })
    }
}

extern "C" fn on_running(_: cl_event, _: cl_int, _: *mut c_void) {
    mark_running();
}

fn mark_running() -> Start {
    let announced = || {
        let start = Start::now(true);
        announce(Phase::Run);
        start
    };
    locked(&RUNNING_SINCE).get_or_insert_with(announced).clone()
}

/// The clocks at the start of a run.
#[derive(Clone)]
pub struct Start {
    threads: Option<ThreadClock>,
    at: Instant,
}

impl Start {
    fn now(is_on_cpu: bool) -> Self {
        Self { threads: is_on_cpu.then(ThreadClock::read), at: Instant::now() }
    }

    /// The sample of a run that has just ended, from its first command to its last.
    pub fn sample(&self, first: &Event, last: &Event) -> Sample {
        let sample = self.by_host_clock();
        Sample { event_ms: span_ms(first, last), ..sample }
    }

    /// The sample of a run whose work on the host counts too.
    pub fn by_host_clock(&self) -> Sample {
        let host_ms = self.at.elapsed().as_secs_f64() * 1e3;
        let threads = self.threads.as_ref().map(|clock| clock.since(host_ms)).unwrap_or_default();
        Sample { event_ms: host_ms, host_ms, threads, steps: Vec::new() }
    }
}

/// The time from one command's start to another's end, or zero if the driver does not tell.
pub fn span_ms(first: &Event, last: &Event) -> f64 {
    let start = first.profiling_command_start();
    let span = start.and_then(|start| Ok(last.profiling_command_end()?.saturating_sub(start)));
    span.unwrap_or(0) as f64 / 1e6
}
