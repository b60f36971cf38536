//! A fixture's memory on the device, with a guard zone on either side of each buffer.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use farm_data::{self, Guard};
use farm_spec::launch::{Data, Memory};
use memmap2::Mmap;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};

use super::contents::{self, Contents};
use super::device_check::DeviceCheck;
use super::errors::Called;
use super::images;
use super::session::Session;
use super::support::lacks;
use super::transfer::{allocate, read, write};
use crate::protocol::Failure;

/// A multiple of every device's base address alignment.
pub const GUARD_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// Buffers have no guards.
    Bare,
    Guarded,
    /// Each buffer also has a copy on the device to be restored from.
    GuardedWithCopies,
}

pub struct Buffers {
    pub data: Data,
    /// The folder that the contents are from. Empty for a test's buffers.
    pub fixture: PathBuf,
    pub slots: Vec<Slot>,
    /// Reused for every read-back, since fresh pages cost more than the copy.
    pub scratch: RefCell<Vec<u8>>,
}

pub struct Slot {
    /// What the kernel is given: the part of `whole` between the guards, or an image.
    pub view: Buffer<u8>,
    /// An image has none, and no guards: where its pixels lie is the driver's own business.
    pub whole: Option<Buffer<u8>>,
    /// A copy of the guards and the input to restore from, where the device has room for one.
    pub pristine: Option<Buffer<u8>>,
    pub guard: Vec<u8>,
    guard_kind: Guard,
    /// How much of the guard stands before the contents too. None does where an image lies in the
    /// buffer, since few drivers can put an image in a sub-buffer.
    pub front: usize,
    /// Mapped read-only, so that a wild write cannot change the inputs or the right answer.
    pub input: Mmap,
    pub expected: Option<Mmap>,
    /// Made when it is first wanted. The inner `None` is for a device that cannot do it.
    pub device_check: Option<Option<DeviceCheck>>,
}

/// A sub-buffer, or an image on top of one.
pub struct View {
    image: Option<Buffer<u8>>,
    part: Buffer<u8>,
}

fn upload(
    session: &Session,
    buffer: &mut Buffer<u8>,
    (guard, front): (&[u8], usize),
    input: &[u8],
) -> Result<(), Failure> {
    let parts = [(0, &guard[..front]), (front, input), (front + input.len(), guard)];
    parts.into_iter().try_for_each(|(offset, bytes)| write(session, buffer, offset, bytes))
}

fn part_of(whole: &Buffer<u8>, offset: usize, bytes: usize) -> Result<Buffer<u8>, Failure> {
    // SAFETY: the driver checks the region, and keeps the buffer for as long as the part lives.
    unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, offset, bytes) }.called("clCreateSubBuffer")
}

impl View {
    pub fn object(&self) -> &Buffer<u8> {
        self.image.as_ref().unwrap_or(&self.part)
    }
}

impl Buffers {
    pub fn new(session: &Session, data: Data, fixture: &Path) -> Result<Self, Failure> {
        let has_room = (data.bytes() as u64) < session.info.limits.global_memory_bytes / 8;
        let placement = if has_room { Placement::GuardedWithCopies } else { Placement::Guarded };
        let made = Self::holding(session, data, placement, |index, buffer| {
            contents::in_fixture(fixture, index, buffer)
        });
        Ok(Self { fixture: fixture.to_owned(), ..made? })
    }

    pub fn holding(
        session: &Session,
        data: Data,
        placement: Placement,
        contents: impl Fn(usize, &farm_data::Buffer) -> Result<Contents, Failure>,
    ) -> Result<Self, Failure> {
        let slot = |(index, buffer): (usize, &farm_data::Buffer)| {
            let Contents { input, expected } = contents(index, buffer)?;
            let is_bare = buffer.image.is_some() || placement == Placement::Bare;
            let guard =
                Guard::Ordinary.bytes((index, buffer), if is_bare { 0 } else { GUARD_BYTES });
            let has_image =
                data.views.iter().any(|view| view.buffer == index && view.image.is_some());
            let front = if has_image { 0 } else { guard.len() };
            let size = front + input.len() + guard.len();
            let keeps_copy = placement == Placement::GuardedWithCopies;
            let mut pristine = keeps_copy.then(|| allocate(session, size)).transpose()?;
            if let Some(copy) = &mut pristine {
                upload(session, copy, (&guard, front), &input)?;
            }
            let whole = buffer.image.is_none().then(|| allocate(session, size)).transpose()?;
            let view = match &whole {
                Some(whole) => part_of(whole, front, input.len())?,
                None => images::create(session, &data, index, None)?,
            };
            Ok(Slot {
                view,
                whole,
                pristine,
                guard,
                guard_kind: Guard::Ordinary,
                front,
                input,
                expected,
                device_check: None,
            })
        };
        let slots = data.buffers.iter().enumerate().map(slot).collect::<Result<_, Failure>>()?;
        Ok(Self { data, fixture: PathBuf::new(), slots, scratch: RefCell::default() })
    }

    /// Takes its inputs and answers from another fixture of the same sizes, from the next restore on.
    pub fn use_fixture(&mut self, session: &Session, fixture: &Path) -> Result<(), Failure> {
        if self.fixture == fixture {
            return Ok(());
        }
        self.fixture.clear();
        for (index, (slot, buffer)) in self.slots.iter_mut().zip(&self.data.buffers).enumerate() {
            Contents { input: slot.input, expected: slot.expected } =
                contents::in_fixture(fixture, index, buffer)?;
            slot.device_check = None;
            if let Some(copy) = &mut slot.pristine {
                write(session, copy, slot.front, &slot.input)?;
            }
        }
        self.fixture.push(fixture);
        Ok(())
    }

    /// Changes each buffer's guards, from the next restore on.
    pub fn use_guards(
        &mut self,
        session: &Session,
        kind_of: impl Fn(usize) -> Guard,
    ) -> Result<(), Failure> {
        let slots = self.slots.iter_mut().zip(&self.data.buffers).enumerate();
        let changed = slots.filter(|(index, (slot, _))| slot.guard_kind != kind_of(*index));
        for (index, (slot, buffer)) in changed {
            let guard = kind_of(index).bytes((index, buffer), slot.guard.len());
            if let Some(copy) = &mut slot.pristine {
                write(session, copy, 0, &guard[..slot.front])?;
                write(session, copy, slot.front + slot.input.len(), &guard)?;
            }
            slot.guard = guard;
            slot.guard_kind = kind_of(index);
        }
        Ok(())
    }

    pub fn view(&self, index: usize) -> &Buffer<u8> {
        &self.slots[index].view
    }

    /// The object that holds the bytes of a buffer or a view, and where in it they start. Fills and
    /// copies go there, since some drivers get them wrong between sub-buffers and images.
    pub fn storage(&self, memory: &Memory) -> (&Buffer<u8>, usize) {
        let Slot { whole, view, front, .. } = &self.slots[memory.buffer];
        (whole.as_ref().unwrap_or(view), front + memory.offset)
    }

    pub fn input(&self, index: usize) -> &[u8] {
        &self.slots[index].input
    }

    /// `index` is a view's, for [`Data::memory`]. Some drivers accept a misaligned origin, and then
    /// read from elsewhere, so that is checked here.
    pub fn create_view(&self, session: &Session, index: usize) -> Result<View, Failure> {
        let memory = self.data.memory(index);
        let bits = session.device.mem_base_addr_align().called("clGetDeviceInfo")?;
        let alignment = (bits as usize / 8).max(1);
        let name = memory.name;
        let offset = memory.offset;
        if !offset.is_multiple_of(alignment) {
            return Err(lacks(format!(
                "sub-buffers at byte {offset}, as `{name}` is: they start at multiples of {alignment}"
            )));
        }
        let (whole, start) = self.storage(&memory);
        let part = part_of(whole, start, memory.bytes)?;
        let image = memory.image.map(|_| match start {
            0 => images::create(session, &self.data, index, Some(whole)),
            _ => images::create(session, &self.data, index, Some(&part)).map_err(|failure| {
                lacks(format!("images at an offset in a buffer ({})", failure.detail))
            }),
        });
        Ok(View { image: image.transpose()?, part })
    }

    /// Puts every buffer back as it was before any run. Kernels also write to what is not output,
    /// such as a work counter, and a second run on that would do less and seem faster.
    pub fn restore(&mut self, session: &Session) -> Result<(), Failure> {
        // Backwards, since scratch space tends to come last, and would push the inputs out of the caches.
        for (slot, buffer) in self.slots.iter_mut().zip(&self.data.buffers).rev() {
            let size = slot.front + slot.input.len() + slot.guard.len();
            match (&mut slot.whole, &slot.pristine, &buffer.image) {
                (Some(whole), None, _) => {
                    upload(session, whole, (&slot.guard, slot.front), &slot.input)?
                }
                (Some(whole), Some(pristine), _) => {
                    // SAFETY: both buffers have this size.
                    unsafe { session.queue.enqueue_copy_buffer(pristine, whole, 0, 0, size, &[]) }
                        .called("clEnqueueCopyBuffer")?;
                }
                (None, Some(pristine), Some(image)) => {
                    images::copy_from_buffer(session, (pristine.get(), 0), slot.view.get(), image)?;
                }
                (None, None, Some(image)) => {
                    images::write(&session.queue, slot.view.get(), image.region(), &slot.input)?
                }
                (None, _, None) => unreachable!("only an image has no guarded buffer"),
            }
        }
        session.queue.finish().called("clFinish")
    }

    /// Writes a buffer's own bytes over it, all at once.
    pub fn rewrite(&mut self, session: &Session, index: usize) -> Result<(), Failure> {
        let Slot { whole: Some(whole), front, input, .. } = &mut self.slots[index] else {
            return Ok(());
        };
        let mut bytes = vec![0; input.len()];
        read(session, whole, *front, &mut bytes)?;
        write(session, whole, *front, &bytes)
    }

    pub fn read_back(
        &self,
        session: &Session,
        slot: usize,
        buffer: &farm_data::Buffer,
        into: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let Slot { view, whole, front, input, .. } = &self.slots[slot];
        into.resize(input.len(), 0);
        match &buffer.image {
            Some(image) => images::read(&session.queue, view.get(), image.region(), into),
            None => read(session, whole.as_ref().unwrap_or(view), *front, into),
        }
    }
}
