//! The OpenCL calls that most routines make, on buffers of 32-bit words.

use std::ptr::null_mut;
use std::time::Duration;

use farm_model::{Reason, ReasonKind};
use farm_spec::launch;
use opencl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use opencl3::error_codes::{ClError, error_text};
use opencl3::event::{CL_COMPLETE, Event, create_user_event, set_user_event_status};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_event, cl_int, cl_map_flags};

use crate::protocol::{Failure, Phase};
use crate::worker::channel::announce;
use crate::worker::errors::{Called, wrong};
use crate::worker::session::{Grid, Session};
use crate::worker::support::lacks;

pub type Outcome<T = ()> = Result<T, Failure>;

/// The length of most routines' buffers.
pub const WORDS: usize = 256;
/// Long enough for a command that is wrongly free to run, or a second callback, to show.
pub const GRACE: Duration = Duration::from_millis(50);
/// What memory holds that a test has yet to write, or must not write.
pub const UNWRITTEN: u32 = 0xa5a5_a5a5;

#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub session: &'a Session,
    pub program: &'a launch::Program,
    pub source: &'a str,
}

impl Host<'_> {
    pub fn text(&self) -> String {
        self.program.text(self.source)
    }

    pub fn build(&self) -> Outcome<Program> {
        let program = self.session.build_text(&self.text(), &self.program.options)?;
        announce(Phase::Run);
        Ok(program)
    }

    pub fn kernel(&self, name: &str) -> Outcome<Kernel> {
        self.session.kernel(&self.build()?, name)
    }

    pub fn buffer(&self, contents: &[u32]) -> Outcome<Buffer<u32>> {
        let flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
        let from = contents.as_ptr().cast_mut().cast();
        // SAFETY: the driver only reads `contents`, and before it returns.
        unsafe { Buffer::create(&self.session.context, flags, contents.len(), from) }
            .called("clCreateBuffer")
    }

    pub fn queue(&self) -> Outcome<Queue> {
        self.queue_with(0)
    }

    pub fn queue_with(&self, properties: u64) -> Outcome<Queue> {
        let queue = CommandQueue::create_default(&self.session.context, properties);
        queue.map(Queue).called("clCreateCommandQueue")
    }

    pub fn out_of_order_queue(&self) -> Outcome<Queue> {
        let offered = self.session.device.queue_on_host_properties().called("clGetDeviceInfo")?;
        match offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE {
            0 => Err(lacks("out-of-order queues")),
            property => self.queue_with(property),
        }
    }

    /// Another context on the same device, with the start-up deadline.
    pub fn new_session(&self) -> Outcome<Session> {
        announce(Phase::Startup);
        let session = Session::on(self.session.device, self.session.info.clone())?;
        announce(Phase::Run);
        Ok(session)
    }

    pub fn gate(&self) -> Outcome<Gate> {
        let event = create_user_event(self.session.context.get()).called("clCreateUserEvent")?;
        Ok(Gate(Event::new(event)))
    }
}

/// A user event that holds commands back.
pub struct Gate(pub Event);

impl Gate {
    pub fn open(&self) -> Outcome {
        set_user_event_status(self.0.get(), CL_COMPLETE).called("clSetUserEventStatus")
    }
}

/// A routine that fails early must not leave commands waiting, or releasing its queue would hang.
impl Drop for Gate {
    fn drop(&mut self) {
        if status(&self.0).is_ok_and(|status| status > CL_COMPLETE) {
            drop(self.open());
        }
    }
}

pub fn status(event: &Event) -> Outcome<cl_int> {
    event.command_execution_status().map(|status| status.0).called("clGetEventInfo")
}

pub fn wait(event: &Event) -> Outcome {
    event.wait().called("clWaitForEvents")
}

pub fn handles(events: &[&Event]) -> Vec<cl_event> {
    events.iter().map(|event| event.get()).collect()
}

/// Sets a kernel's first arguments to these memory objects.
pub fn bind(kernel: &Kernel, memory: &[&dyn ClMem]) -> Outcome {
    (0..).zip(memory).try_for_each(|(index, object)| {
        // SAFETY: the argument is the handle of a live memory object.
        unsafe { kernel.set_arg(index, &object.get()) }.called("clSetKernelArg")
    })
}

pub struct Queue(pub CommandQueue);

impl Queue {
    pub fn enqueue(&self, kernel: &Kernel, grid: Grid) -> Result<Event, ClError> {
        grid.enqueue(&self.0, kernel, &[])
    }

    pub fn launch(&self, kernel: &Kernel, global: &[usize], after: &[&Event]) -> Outcome<Event> {
        Grid::of(global).enqueue(&self.0, kernel, &handles(after)).called("clEnqueueNDRangeKernel")
    }

    /// Enqueues host.cl's `advance`, whose effect is that of [`advanced`].
    pub fn advance(
        &self,
        kernel: &Kernel,
        data: &Buffer<u32>,
        by: u32,
        after: &[&Event],
    ) -> Outcome<Event> {
        bind(kernel, &[data])?;
        // SAFETY: the kernel's second parameter is a uint.
        unsafe { kernel.set_arg(1, &by) }.called("clSetKernelArg")?;
        self.launch(kernel, &[WORDS], after)
    }

    pub fn read(&self, buffer: &Buffer<u32>, length: usize, after: &[&Event]) -> Outcome<Vec<u32>> {
        let mut words = vec![UNWRITTEN; length];
        // SAFETY: the read blocks, so `words` outlives it.
        unsafe { self.0.enqueue_read_buffer(buffer, CL_BLOCKING, 0, &mut words, &handles(after)) }
            .called("clEnqueueReadBuffer")?;
        Ok(words)
    }

    /// Reads the buffer once `after` are complete, and compares it.
    pub fn expect(&self, buffer: &Buffer<u32>, expected: &[u32], after: &[&Event]) -> Outcome {
        same("buffer", &self.read(buffer, expected.len(), after)?, expected)
    }

    /// Maps a range of words, lends it to `visit`, and waits until it is unmapped.
    pub fn mapped(
        &self,
        buffer: &Buffer<u32>,
        flags: cl_map_flags,
        range: std::ops::Range<usize>,
        visit: impl FnOnce(&mut [u32]) -> Outcome,
    ) -> Outcome {
        let mut start = null_mut();
        let offset = 4 * range.start;
        let size = 4 * range.len();
        // SAFETY: the driver checks the range, and `start` is ours to set.
        unsafe {
            self.0.enqueue_map_buffer(buffer, CL_BLOCKING, flags, offset, size, &mut start, &[])
        }
        .called("clEnqueueMapBuffer")?;
        ensure(!start.is_null() && start.cast::<u32>().is_aligned(), "a map gave a bad pointer")?;
        // SAFETY: the blocking map made this range ours until it is unmapped.
        let visited = visit(unsafe { std::slice::from_raw_parts_mut(start.cast(), range.len()) });
        // SAFETY: the pointer is the map's, and is not used again.
        let unmap = unsafe { self.0.enqueue_unmap_mem_object(buffer.get(), start, &[]) };
        visited.and(wait(&unmap.called("clEnqueueUnmapMemObject")?))
    }

    pub fn flush(&self) -> Outcome {
        self.0.flush().called("clFlush")
    }

    pub fn finish(&self) -> Outcome {
        self.0.finish().called("clFinish")
    }
}

/// Words that all differ, and differ for each seed.
pub fn pattern(seed: u32, length: usize) -> Vec<u32> {
    (0..length as u32).map(|index| (seed << 20) + index).collect()
}

/// What `advance` makes of the words, run once for each step. Another order gives other words.
pub fn advanced(words: &[u32], steps: impl IntoIterator<Item = u32>) -> Vec<u32> {
    steps.into_iter().fold(words.to_vec(), |words, by| {
        words.iter().map(|word| word.wrapping_mul(3).wrapping_add(by)).collect()
    })
}

pub fn ensure(holds: bool, otherwise: impl Into<String>) -> Outcome {
    if holds { Ok(()) } else { Err(wrong(otherwise.into())) }
}

pub fn same(name: &str, got: &[u32], expected: &[u32]) -> Outcome {
    assert_eq!(got.len(), expected.len(), "a routine compares like with like");
    let mut differing = (0..got.len()).filter(|&index| got[index] != expected[index]);
    let Some(index) = differing.next() else { return Ok(()) };
    let words = format!(
        "{name}[{index}] is {:#x}, expected {:#x} ({} of {} words are wrong)",
        got[index],
        expected[index],
        differing.count() + 1,
        got.len()
    );
    Err(wrong(Reason::new(ReasonKind::WrongAnswer, words).in_buffer(name, Some(index as i64))))
}

/// The call must fail, with one of the codes that the specification gives for it.
pub fn refuses<T>(what: &str, result: Result<T, ClError>, codes: &[cl_int]) -> Outcome {
    let got = result.err().map_or(0, |ClError(code)| code);
    let expected: Vec<_> = codes.iter().map(|&code| error_text(code)).collect();
    let told = format!("{what} gave {}, expected {}", error_text(got), expected.join(" or "));
    ensure(codes.contains(&got), told)
}

/// Runs `work` on several threads that start together, each with its own number.
pub fn on_threads(count: usize, work: impl Fn(usize) -> Outcome + Sync) -> Outcome {
    let start = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        let (start, work) = (&start, &work);
        let spawn = |number| {
            scope.spawn(move || {
                start.wait();
                work(number)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
