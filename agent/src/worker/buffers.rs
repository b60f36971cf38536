//! A fixture's memory on the device, with a guard zone on either side of each buffer.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use farm_data::{self, Fill, Guard, Role, compare};
use farm_model::{CircumstanceKind, DeviceKind, Reason, ReasonKind, Status};
use farm_spec::launch::{Data, Memory};
use memmap2::Mmap;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};

use super::contents::{self, Contents};
use super::device_check::{DeviceCheck, LEAST_BYTES};
use super::errors::Called;
use super::images;
use super::input_check::differs;
use super::session::Session;
use super::support::lacks;
use super::transfer::{allocate, read, write};
use crate::protocol::{Cause, Failure};

/// A multiple of every device's base address alignment.
const GUARD_BYTES: usize = 4096;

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
    fixture: PathBuf,
    slots: Vec<Slot>,
    /// Reused for every read-back, since fresh pages cost more than the copy.
    scratch: RefCell<Vec<u8>>,
}

struct Slot {
    /// What the kernel is given: the part of `whole` between the guards, or an image.
    view: Buffer<u8>,
    /// An image has none, and no guards: where its pixels lie is the driver's own business.
    whole: Option<Buffer<u8>>,
    /// A copy of the guards and the input to restore from, where the device has room for one.
    pristine: Option<Buffer<u8>>,
    guard: Vec<u8>,
    guard_kind: Guard,
    /// How much of the guard stands before the contents too. None does where an image lies in the
    /// buffer, since few drivers can put an image in a sub-buffer.
    front: usize,
    /// Mapped read-only, so that a wild write cannot change the inputs or the right answer.
    input: Mmap,
    expected: Option<Mmap>,
    /// Made when it is first wanted. The inner `None` is for a device that cannot do it.
    device_check: Option<Option<DeviceCheck>>,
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

pub fn wrong(detail: impl Into<Reason>) -> Failure {
    Failure::new(Status::Fail, Cause::Ran, detail)
}

impl View {
    pub fn object(&self) -> &Buffer<u8> {
        self.image.as_ref().unwrap_or(&self.part)
    }
}

impl Slot {
    /// Whether an input is quickly read back, or the device has found a change in it.
    fn is_worth_reading(&self, session: &Session) -> bool {
        let size = self.front + self.input.len() + self.guard.len();
        let copies = self.whole.as_ref().zip(self.pristine.as_ref());
        session.info.kind == DeviceKind::Cpu
            || self.input.len() < LEAST_BYTES
            || copies.is_some_and(|(whole, pristine)| differs(session, whole, pristine, size))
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

    /// The first write outside a buffer, if there has been one.
    pub fn find_stray_write(&self, session: &Session) -> Result<Option<Reason>, Failure> {
        for (slot, buffer) in self.slots.iter().zip(&self.data.buffers) {
            let (Some(whole), mut zone) = (&slot.whole, [0; GUARD_BYTES]) else { continue };
            let after = (slot.front + slot.input.len(), "past the end");
            let before = (slot.front > 0).then_some((0, "before the start"));
            for (offset, side) in [after].into_iter().chain(before) {
                read(session, whole, offset, &mut zone)?;
                if zone[..] != slot.guard[..] {
                    let intact =
                        zone.iter().zip(&slot.guard).take_while(|(got, guard)| got == guard);
                    let byte = (offset + intact.count()) as i64 - slot.front as i64;
                    let name = &buffer.name;
                    let item = byte.div_euclid(buffer.item_bytes() as i64);
                    let words = format!("a write {side} of the buffer, at {name}[{item}]");
                    let stray = Reason::new(ReasonKind::StrayWrite, words);
                    return Ok(Some(stray.in_buffer(name, Some(item))));
                }
            }
        }
        Ok(None)
    }

    /// The buffers that are marked as outputs, or that the reference writes.
    pub fn outputs(&self) -> Vec<usize> {
        let is_output = |index: &usize| {
            self.data.buffers[*index].output || self.slots[*index].expected.is_some()
        };
        (0..self.slots.len()).filter(is_output).collect()
    }

    /// Hands each of `outputs` to `judge`, after making sure that the guards are whole. `holders`
    /// says which buffer has each one's name by now.
    pub fn read_outputs(
        &self,
        session: &Session,
        outputs: &[usize],
        holders: &[usize],
        mut judge: impl FnMut(usize, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if let Some(stray) = self.find_stray_write(session)? {
            return Err(wrong(stray));
        }
        let mut scratch = self.scratch.borrow_mut();
        for &index in outputs {
            self.read_back(session, holders[index], &self.data.buffers[index], &mut scratch)?;
            judge(index, &scratch)?;
        }
        Ok(())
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

    /// Where a buffer first differs from what it started as, in bytes.
    pub fn first_change(&self, session: &Session, index: usize) -> Result<Option<usize>, Failure> {
        let mut now = self.scratch.borrow_mut();
        self.read_back(session, index, &self.data.buffers[index], &mut now)?;
        let before = self.input(index);
        let position = || now.iter().zip(before).position(|(now, before)| now != before);
        Ok((**now != *before).then(position).flatten())
    }

    /// Fails if the last run changed an input that the reference leaves alone. With `on_device`, a
    /// large input is read back only if the device finds a change in it.
    pub fn check_inputs(&self, session: &Session, on_device: bool) -> Result<(), Failure> {
        for (index, (slot, buffer)) in self.slots.iter().zip(&self.data.buffers).enumerate() {
            let must_stay = buffer.role == Role::Input
                && slot.expected.is_none()
                && !contents::changed_file(&self.fixture, index).exists();
            if !must_stay || on_device && !slot.is_worth_reading(session) {
                continue;
            }
            if let Some(byte) = self.first_change(session, index)? {
                let name = &buffer.name;
                let item = byte / buffer.item_bytes();
                let words = format!(
                    "it changes the input `{name}`, first at element {item}. If it may, give `{name}` scratch = true"
                );
                let change = Reason::new(ReasonKind::ChangedInput, words);
                return Err(
                    self.unless_damaged(session, wrong(change.in_buffer(name, Some(item as i64))))
                );
            }
        }
        Ok(())
    }

    /// True if all outputs are right, with the large ones checked on the device. False says nothing.
    pub fn pass_on_device(&mut self, session: &Session, holders: &[usize]) -> bool {
        let with_buffer = |index: usize| (index, self.data.buffers[index].clone());
        let outputs: Vec<_> = self.outputs().into_iter().map(with_buffer).collect();
        let has_room = |index: usize| {
            self.slots[index].pristine.is_some() && self.slots[index].expected.is_some()
        };
        if session.info.kind == DeviceKind::Cpu
            || !outputs.iter().any(|(_, buffer)| DeviceCheck::suits(buffer))
            || !outputs.iter().all(|(index, _)| has_room(*index))
            || !self.find_stray_write(session).is_ok_and(|stray| stray.is_none())
        {
            return false;
        }
        outputs.iter().all(|&(index, ref buffer)| {
            let expected = self.slots[index].expected.take();
            let mut check = self.slots[index].device_check.take();
            let right = expected.as_deref().unwrap_or_default();
            let passes = if DeviceCheck::suits(buffer) {
                let check =
                    check.get_or_insert_with(|| DeviceCheck::new(session, buffer, right).ok());
                let output = &mut self.slots[holders[index]].view;
                check
                    .as_mut()
                    .is_some_and(|check| check.passes(session, output, right).unwrap_or(false))
            } else {
                let mut got = self.scratch.borrow_mut();
                self.read_back(session, holders[index], buffer, &mut got).is_ok()
                    && compare(buffer, &got, right).is_ok()
            };
            self.slots[index].expected = expected;
            self.slots[index].device_check = check;
            passes
        })
    }

    pub fn check(&self, session: &Session, holders: &[usize]) -> Result<(), Failure> {
        let verdict = self.read_outputs(session, &self.outputs(), holders, |index, got| {
            let buffer = &self.data.buffers[index];
            let is_poisoned = |fill: &Fill| match fill {
                Fill::Fields(fields) => fields.contains(&Fill::Poison),
                whole => *whole == Fill::Poison,
            };
            match &self.slots[index].expected {
                Some(expected) if buffer.output => compare(buffer, got, expected).map_err(wrong),
                Some(expected) => compare(buffer, got, expected).map_err(|difference| {
                    let name = &buffer.name;
                    let advice = format!(
                        ". The reference writes `{name}`; if that is no result, give it scratch = true"
                    );
                    wrong(difference.with(CircumstanceKind::Explained, advice))
                }),
                None if is_poisoned(&buffer.fill) && got == self.input(holders[index]) => {
                    let words = format!("{} was not written", buffer.name);
                    Err(wrong(
                        Reason::new(ReasonKind::Unwritten, words).in_buffer(&buffer.name, None),
                    ))
                }
                None => Ok(()),
            }
        });
        verdict.map_err(|failure| self.unless_damaged(session, failure))
    }

    fn unless_damaged(&self, session: &Session, failure: Failure) -> Failure {
        match self.copies_are_whole(session) {
            true => failure,
            false => Failure { cause: Cause::Damaged, ..failure },
        }
    }

    fn copies_are_whole(&self, session: &Session) -> bool {
        self.slots.iter().all(|Slot { pristine, guard, front, input, .. }| {
            pristine.as_ref().is_none_or(|copy| {
                let mut got = vec![0; front + input.len() + guard.len()];
                read(session, copy, 0, &mut got).is_ok()
                    && got == [&guard[..*front], input, guard].concat()
            })
        })
    }
}
