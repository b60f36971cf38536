//! A fixture's buffers on the device, with a guard zone on either side of each.

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;

use farm_workload::data::Fill;
use farm_workload::data::{self, compare};
use farm_workload::launch::{Argument, Data};
use farm_workload::model::Status;
use memmap2::Mmap;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::types::CL_BLOCKING;

use super::fixture::{expected_file, input_file};
use super::session::{Called, Session, refused};
use crate::protocol::{Cause, Failure};

/// A multiple of every device's base address alignment.
const GUARD_BYTES: usize = 4096;

pub struct Buffers {
    pub data: Data,
    slots: Vec<Slot>,
    /// Reused for every read-back, since fresh pages cost more than the copy.
    scratch: RefCell<Vec<u8>>,
}

struct Slot {
    /// What the kernel is given: the part of `whole` between the guards.
    view: Buffer<u8>,
    whole: Buffer<u8>,
    /// A copy of `whole` to restore from, where the device has room for one.
    pristine: Option<Buffer<u8>>,
    guard: Vec<u8>,
    /// Mapped read-only, so that a wild write cannot change the inputs or the right answer.
    input: Mmap,
    expected: Option<Mmap>,
}

pub fn allocate(session: &Session, bytes: usize) -> Result<Buffer<u8>, Failure> {
    // SAFETY: no host pointer is passed.
    let buffer =
        unsafe { Buffer::create(&session.context, CL_MEM_READ_WRITE, bytes, std::ptr::null_mut()) };
    buffer.called(&format!("clCreateBuffer of {bytes} bytes"))
}

pub fn read(
    session: &Session,
    buffer: &Buffer<u8>,
    offset: usize,
    into: &mut [u8],
) -> Result<(), Failure> {
    // SAFETY: the read blocks, so `into` outlives it.
    let done = unsafe { session.queue.enqueue_read_buffer(buffer, CL_BLOCKING, offset, into, &[]) };
    done.map(drop).called("clEnqueueReadBuffer")
}

fn upload(
    session: &Session,
    buffer: &mut Buffer<u8>,
    guard: &[u8],
    input: &[u8],
) -> Result<(), Failure> {
    for (offset, bytes) in [(0, guard), (GUARD_BYTES, input), (GUARD_BYTES + input.len(), guard)] {
        // SAFETY: the write blocks, so `bytes` outlives it.
        let done =
            unsafe { session.queue.enqueue_write_buffer(buffer, CL_BLOCKING, offset, bytes, &[]) };
        done.called("clEnqueueWriteBuffer")?;
    }
    Ok(())
}

pub fn map(path: &Path) -> Result<Mmap, Failure> {
    // SAFETY: fixture files are never changed once they are written.
    let mapped = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
    mapped.map_err(|error| Failure::of_host(&path.display().to_string(), error))
}

pub fn wrong(detail: String) -> Failure {
    Failure::new(Status::Fail, Cause::Ran, detail)
}

impl Buffers {
    pub fn new(session: &Session, data: Data, fixture: &Path) -> Result<Self, Failure> {
        let has_room = (data.bytes() as u64) < session.info.limits.global_memory_bytes / 8;
        Self::holding(session, data, has_room, |index, _| {
            let expected = Some(expected_file(fixture, index)).filter(|file| file.exists());
            Ok((map(&input_file(fixture, index))?, expected.as_deref().map(map).transpose()?))
        })
    }

    /// `contents` gives each buffer's input and right answer.
    pub fn holding(
        session: &Session,
        data: Data,
        keep_copies: bool,
        contents: impl Fn(usize, &data::Buffer) -> Result<(Mmap, Option<Mmap>), Failure>,
    ) -> Result<Self, Failure> {
        let slot = |(index, buffer): (usize, &data::Buffer)| {
            let (input, expected) = contents(index, buffer)?;
            // Ordinary numbers that differ between buffers, so that copying one guard into
            // another, or adding to one, shows.
            let length = GUARD_BYTES / buffer.element.size();
            let pattern = data::Buffer {
                length,
                fill: Fill::Random { low: 2.0, high: 100.0 },
                ..buffer.clone()
            };
            let guard = data::generate(&pattern, usize::MAX - index).unwrap_or_default();
            let size = input.len() + 2 * GUARD_BYTES;
            let mut pristine = keep_copies.then(|| allocate(session, size)).transpose()?;
            pristine.iter_mut().try_for_each(|copy| upload(session, copy, &guard, &input))?;
            let whole = allocate(session, size)?;
            // SAFETY: the region lies inside the buffer, which outlives it in `Slot`.
            let view =
                unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, GUARD_BYTES, input.len()) };
            Ok(Slot {
                view: view.called("clCreateSubBuffer")?,
                whole,
                pristine,
                guard,
                input,
                expected,
            })
        };
        let slots = data.buffers.iter().enumerate().map(slot).collect::<Result<_, Failure>>()?;
        Ok(Self { data, slots, scratch: RefCell::default() })
    }

    pub fn view(&self, index: usize) -> &Buffer<u8> {
        &self.slots[index].view
    }

    pub fn bind(&self, kernel: &Kernel, args: &[Argument]) -> Result<(), Failure> {
        let wanted = kernel.num_args().called("clGetKernelInfo")? as usize;
        if wanted != args.len() {
            let detail =
                format!("the kernel takes {wanted} arguments, but the spec gives {}", args.len());
            return Err(Failure::new(Status::LaunchError, Cause::Refused, detail));
        }
        for (index, arg) in (0..).zip(args) {
            // SAFETY: each pointer is valid for the size given with it, for the whole call.
            let set = unsafe {
                match arg {
                    Argument::Buffer(slot) => kernel.set_arg(index, self.view(*slot)),
                    Argument::Local(bytes) => kernel.set_arg_local_buffer(index, *bytes),
                    Argument::Scalar(bytes) => {
                        set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
                            .map_err(Into::into)
                    }
                }
            };
            set.called(&format!("clSetKernelArg for argument {}", index + 1)).map_err(refused)?;
        }
        Ok(())
    }

    /// Puts every buffer back as it was before any run. Kernels also write to what is not output,
    /// such as a work counter, and a second run on that would do less and seem faster.
    pub fn restore(&mut self, session: &Session) -> Result<(), Failure> {
        for slot in &mut self.slots {
            let size = slot.input.len() + 2 * GUARD_BYTES;
            match &slot.pristine {
                None => upload(session, &mut slot.whole, &slot.guard, &slot.input)?,
                Some(pristine) => {
                    // SAFETY: both buffers have this size.
                    let copy = unsafe {
                        session.queue.enqueue_copy_buffer(
                            pristine,
                            &mut slot.whole,
                            0,
                            0,
                            size,
                            &[],
                        )
                    };
                    copy.called("clEnqueueCopyBuffer")?;
                }
            }
        }
        session.queue.finish().called("clFinish")
    }

    /// Hands each output to `judge`, after making sure that the guards are whole.
    pub fn read_outputs(
        &self,
        session: &Session,
        mut judge: impl FnMut(usize, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut scratch = self.scratch.borrow_mut();
        for (index, (slot, buffer)) in self.slots.iter().zip(&self.data.buffers).enumerate() {
            let (size, mut zone) = (buffer.element.size(), [0; GUARD_BYTES]);
            for (offset, side) in
                [(GUARD_BYTES + slot.input.len(), "past the end"), (0, "before the start")]
            {
                read(session, &slot.whole, offset, &mut zone)?;
                if zone[..] != slot.guard[..] {
                    let byte = zone
                        .iter()
                        .zip(&slot.guard)
                        .take_while(|(got, guard)| got == guard)
                        .count();
                    let element = ((offset + byte) / size) as i64 - (GUARD_BYTES / size) as i64;
                    return Err(wrong(format!(
                        "a write {side} of the buffer, at {}[{element}]",
                        buffer.name
                    )));
                }
            }
            if buffer.output {
                scratch.resize(slot.input.len(), 0);
                read(session, &slot.whole, GUARD_BYTES, &mut scratch)?;
                judge(index, &scratch)?;
            }
        }
        Ok(())
    }

    pub fn check(&self, session: &Session) -> Result<(), Failure> {
        let verdict = self.read_outputs(session, |index, got| {
            let (slot, buffer) = (&self.slots[index], &self.data.buffers[index]);
            match &slot.expected {
                Some(expected) => compare(buffer, got, expected).map_err(wrong),
                None if buffer.fill == Fill::Poison && *got == *slot.input => {
                    Err(wrong(format!("{} was not written", buffer.name)))
                }
                None => Ok(()),
            }
        });
        verdict.map_err(|failure| match self.copies_are_whole(session) {
            true => failure,
            false => Failure { cause: Cause::Damaged, ..failure },
        })
    }

    fn copies_are_whole(&self, session: &Session) -> bool {
        self.slots.iter().all(|Slot { pristine, guard, input, .. }| {
            pristine.as_ref().is_none_or(|copy| {
                let mut got = vec![0; input.len() + 2 * GUARD_BYTES];
                read(session, copy, 0, &mut got).is_ok()
                    && got == [guard, &input[..], guard].concat()
            })
        })
    }
}
