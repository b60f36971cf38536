//! Parts of buffers. Each routine checks the whole buffer, so that a write beside the part shows.

use opencl3::error_codes::{CL_MISALIGNED_SUB_BUFFER_OFFSET, ClError};
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR};
use opencl3::types::CL_BLOCKING;

use crate::worker::errors::Called;
use crate::worker::suite::host::*;

fn part(whole: &Buffer<u32>, start: usize) -> Result<Buffer<u32>, ClError> {
    // SAFETY: the driver checks the region, and keeps the whole buffer alive.
    unsafe { whole.create_sub_buffer(CL_MEM_READ_WRITE, start, WORDS) }
}

/// The distance in words between sub-buffers that are aligned and do not overlap.
fn spacing(host: &Host) -> Outcome<usize> {
    let bits = host.session.device.mem_base_addr_align().called("clGetDeviceInfo")?;
    Ok((bits as usize / 32).max(WORDS))
}

pub fn sub_buffer_in_kernel(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let start = spacing(host)?;
    let mut expected = pattern(1, 3 * start);
    let whole = host.buffer(&expected)?;
    let middle = part(&whole, start).called("clCreateSubBuffer")?;
    queue.advance(&kernel, &middle, 7, &[])?;
    let changed = advanced(&expected[start..][..WORDS], [7]);
    expected[start..][..WORDS].copy_from_slice(&changed);
    queue.expect(&whole, &expected, &[])
}

/// The offsets of the copy add to those of two sub-buffers of one buffer.
pub fn sub_buffer_copy(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let start = spacing(host)?;
    let mut expected = pattern(2, 4 * start);
    let whole = host.buffer(&expected)?;
    let from = part(&whole, start).called("clCreateSubBuffer")?;
    let mut to = part(&whole, 2 * start).called("clCreateSubBuffer")?;
    // SAFETY: both ranges lie inside their sub-buffers.
    unsafe { queue.0.enqueue_copy_buffer(&from, &mut to, 4 * 3, 4 * 10, 4 * 100, &[]) }
        .called("clEnqueueCopyBuffer")?;
    expected.copy_within(start + 3..start + 103, 2 * start + 10);
    queue.expect(&whole, &expected, &[])
}

pub fn sub_buffer_map(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let start = spacing(host)?;
    let mut expected = pattern(3, 3 * start);
    let whole = host.buffer(&expected)?;
    let middle = part(&whole, start).called("clCreateSubBuffer")?;
    queue.mapped(&middle, CL_MAP_READ | CL_MAP_WRITE, 5..25, |words| {
        same("mapped", words, &expected[start + 5..start + 25])?;
        words.fill(99);
        Ok(())
    })?;
    expected[start + 5..start + 25].fill(99);
    queue.expect(&whole, &expected, &[])
}

/// Every device's alignment is at least that of an int16, so one word is too little.
pub fn sub_buffer_misaligned(host: &Host) -> Outcome {
    let whole = host.buffer(&[0; 2 * WORDS])?;
    refuses("a sub-buffer at byte 4", part(&whole, 1), &[CL_MISALIGNED_SUB_BUFFER_OFFSET])
}

/// Where a box of [`REGION`] words lies in a flat array.
struct Place {
    origin: [usize; 3],
    row: usize,
    slice: usize,
}

const REGION: [usize; 3] = [5, 3, 2];
const FROM: Place = Place { origin: [2, 1, 1], row: 9, slice: 45 };
const TO: Place = Place { origin: [1, 2, 0], row: 7, slice: 56 };

/// The API counts bytes along the first axis only.
fn in_bytes([x, y, z]: [usize; 3]) -> [usize; 3] {
    [4 * x, y, z]
}

impl Place {
    fn words(&self) -> impl Iterator<Item = usize> {
        let [x, y, z] = self.origin;
        let [width, height, depth] = REGION;
        let rows = (z..z + depth)
            .flat_map(move |z| (y..y + height).map(move |y| z * self.slice + y * self.row));
        rows.flat_map(move |row| row + x..row + x + width)
    }
}

/// A source, and what a blank array holds once the box is copied to it.
fn rectangle() -> (Vec<u32>, Vec<u32>) {
    let source = pattern(4, WORDS);
    let mut copied = vec![UNWRITTEN; WORDS];
    FROM.words().zip(TO.words()).for_each(|(from, to)| copied[to] = source[from]);
    (source, copied)
}

pub fn read_rectangle(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let (source, expected) = rectangle();
    let buffer = host.buffer(&source)?;
    let mut got = vec![UNWRITTEN; WORDS];
    let [from, to, region] = [FROM.origin, TO.origin, REGION].map(in_bytes);
    // SAFETY: the box lies inside `got`, and the read blocks.
    unsafe {
        queue.0.enqueue_read_buffer_rect(
            &buffer,
            CL_BLOCKING,
            from.as_ptr(),
            to.as_ptr(),
            region.as_ptr(),
            4 * FROM.row,
            4 * FROM.slice,
            4 * TO.row,
            4 * TO.slice,
            got.as_mut_ptr().cast(),
            &[],
        )
    }
    .called("clEnqueueReadBufferRect")?;
    same("host", &got, &expected)
}

pub fn write_rectangle(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let (mut source, expected) = rectangle();
    let mut buffer = host.buffer(&[UNWRITTEN; WORDS])?;
    let [from, to, region] = [FROM.origin, TO.origin, REGION].map(in_bytes);
    // SAFETY: the box lies inside `source`, and the write blocks.
    unsafe {
        queue.0.enqueue_write_buffer_rect(
            &mut buffer,
            CL_BLOCKING,
            to.as_ptr(),
            from.as_ptr(),
            region.as_ptr(),
            4 * TO.row,
            4 * TO.slice,
            4 * FROM.row,
            4 * FROM.slice,
            source.as_mut_ptr().cast(),
            &[],
        )
    }
    .called("clEnqueueWriteBufferRect")?;
    queue.expect(&buffer, &expected, &[])
}

pub fn copy_rectangle(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let (source, expected) = rectangle();
    let source = host.buffer(&source)?;
    let mut buffer = host.buffer(&[UNWRITTEN; WORDS])?;
    let [from, to, region] = [FROM.origin, TO.origin, REGION].map(in_bytes);
    // SAFETY: the box lies inside both buffers.
    unsafe {
        queue.0.enqueue_copy_buffer_rect(
            &source,
            &mut buffer,
            from.as_ptr(),
            to.as_ptr(),
            region.as_ptr(),
            4 * FROM.row,
            4 * FROM.slice,
            4 * TO.row,
            4 * TO.slice,
            &[],
        )
    }
    .called("clEnqueueCopyBufferRect")?;
    queue.expect(&buffer, &expected, &[])
}

/// Patterns from one word up to the largest, which is a long16.
pub fn fill_patterns(host: &Host) -> Outcome {
    let queue = host.queue()?;
    [1, 2, 4, 8, 16, 32].into_iter().try_for_each(|length| {
        let unit = pattern(5, length);
        let mut expected = vec![UNWRITTEN; WORDS];
        let mut buffer = host.buffer(&expected)?;
        // SAFETY: the range lies inside the buffer, and the driver copies the pattern.
        unsafe { queue.0.enqueue_fill_buffer(&mut buffer, &unit, 4 * length, 4 * 5 * length, &[]) }
            .called("clEnqueueFillBuffer")?;
        expected[length..6 * length].copy_from_slice(&unit.repeat(5));
        queue.expect(&buffer, &expected, &[])
    })
}

/// A map of a buffer on the host's memory is that very memory, brought up to date.
pub fn host_pointer(host: &Host) -> Outcome {
    #[repr(align(4096))]
    struct Page([u32; WORDS]);
    let queue = host.queue()?;
    let kernel = host.kernel("advance")?;
    let memory = Box::leak(Box::new(Page([5; WORDS]))).0.as_mut_ptr();
    // SAFETY: the memory is never freed, and is looked at only through a map.
    let data =
        unsafe { Buffer::create(&host.session.context, CL_MEM_USE_HOST_PTR, WORDS, memory.cast()) };
    let data = data.called("clCreateBuffer")?;
    queue.advance(&kernel, &data, 1, &[])?;
    queue.mapped(&data, CL_MAP_READ, 32..WORDS, |words| {
        let is_in_place = words.as_mut_ptr() == memory.wrapping_add(32);
        ensure(is_in_place, "the map is not at the host pointer")?;
        same("mapped", words, &[16; WORDS - 32])
    })
}
