//! Reads a launch's memory through the program's own queue, and so in its order of commands.

use std::mem::ManuallyDrop;

use super::memory;
use super::real::{self, Handle, Info, SUCCESS};
use crate::launch::{Image, Memory};

const QUEUE_CONTEXT: u32 = 0x1090;
const READ_WRITE: u64 = 1;
const OUT_OF_HOST_MEMORY: i32 = -6;
const INVALID_MEMORY: i32 = -38;

/// Reads that are enqueued. The driver may write to `contents` until they have ended, so a snapshot
/// that is never waited for leaks them.
pub struct Snapshot {
    contents: ManuallyDrop<Vec<Vec<u8>>>,
    events: Vec<Handle>,
    /// The error of the read that could not be enqueued.
    status: i32,
}

impl Snapshot {
    /// # Safety
    /// The queue and the events are live.
    pub unsafe fn enqueue(queue: Handle, regions: &[Memory], after: &[Handle]) -> Self {
        let mut snapshot =
            Self { contents: ManuallyDrop::default(), events: Vec::new(), status: SUCCESS };
        // SAFETY: the caller's promise.
        unsafe {
            let read = regions.iter().try_for_each(|region| snapshot.read(queue, region, after));
            snapshot.status = read.err().unwrap_or(SUCCESS);
        }
        snapshot
    }

    unsafe fn read(&mut self, queue: Handle, region: &Memory, after: &[Handle]) -> Result<(), i32> {
        let root = memory::root(region.root).ok_or(INVALID_MEMORY)?;
        let offset = region.offset as usize;
        let bytes = region.bytes as usize;
        let mut contents = Vec::new();
        contents.try_reserve_exact(bytes).or(Err(OUT_OF_HOST_MEMORY))?;
        contents.resize(bytes, 0);
        let into = contents.as_mut_ptr();
        self.contents.push(contents);
        let extents = region.image.as_ref().map(Image::region);
        let waits = after.len() as u32;
        let list = if after.is_empty() { std::ptr::null() } else { after.as_ptr() };
        let from = root.handle;
        // SAFETY: the objects are live, and `into` has the region's size and outlives the read.
        unsafe {
            if !root.is_closed_to_host {
                return self.add(|event| match &extents {
                    Some(all) => real::read_image(
                        queue, from, 0, &[0; 3], all, 0, 0, into, waits, list, event,
                    ),
                    None => {
                        real::read_buffer(queue, from, 0, offset, bytes, into, waits, list, event)
                    }
                });
            }
            let context = Info::Queue.get(queue, QUEUE_CONTEXT).ok_or(INVALID_MEMORY)?;
            let mut status = SUCCESS;
            let open =
                real::create_buffer(context, READ_WRITE, bytes, std::ptr::null_mut(), &mut status);
            let open = open.unless_null().ok_or(status)?;
            let copied = self.add(|event| match &extents {
                Some(all) => real::copy_image_to_buffer(
                    queue, from, open, &[0; 3], all, 0, waits, list, event,
                ),
                None => real::copy_buffer(queue, from, open, offset, 0, bytes, waits, list, event),
            });
            let copy = self.events.last().copied().unwrap_or_default();
            let read = copied.and_then(|()| {
                self.add(|event| real::read_buffer(queue, open, 0, 0, bytes, into, 1, &copy, event))
            });
            real::release_memory(open);
            read
        }
    }

    fn add(&mut self, enqueue: impl FnOnce(&mut Handle) -> i32) -> Result<(), i32> {
        let mut event = Handle::NULL;
        let status = enqueue(&mut event);
        (status == SUCCESS).then(|| self.events.push(event)).ok_or(status)
    }

    /// The contents of each region, or OpenCL's error code.
    pub fn wait(self) -> Result<Vec<Vec<u8>>, i32> {
        let mut status = self.status;
        for event in &self.events {
            // SAFETY: the event is ours, and is not used again.
            unsafe {
                status = status.min(real::wait_for_events(1, event));
                real::release_event(*event);
            }
        }
        (status == SUCCESS).then(|| ManuallyDrop::into_inner(self.contents)).ok_or(status)
    }
}
