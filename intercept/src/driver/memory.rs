//! Hooks that keep track of the live buffers, images and samplers. An argument is only bytes, and
//! this tells which of them name an object.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::real::{self, Handle, Info, Pointer, SUCCESS, hooks, locked};
use crate::launch::{Argument, Image, Memory};

const MEM_TYPE: u32 = 0x1100;
const MEM_FLAGS: u32 = 0x1101;
const MEM_SIZE: u32 = 0x1102;
const MEM_HOST_POINTER: u32 = 0x1103;
const MEM_PARENT: u32 = 0x1107;
const MEM_OFFSET: u32 = 0x1108;
const IMAGE_FORMAT: u32 = 0x1110;
const PIXEL_BYTES: u32 = 0x1111;
const WIDTH: u32 = 0x1114;
const HEIGHT: u32 = 0x1115;
const DEPTH: u32 = 0x1116;
const LAYERS: u32 = 0x1117;
const IMAGE_BUFFER: u32 = 0x1118;
const SAMPLER_NORMALIZED: u32 = 0x1152;
const SAMPLER_ADDRESSING: u32 = 0x1153;
const SAMPLER_FILTER: u32 = 0x1154;
const BUFFER: u32 = 0x10f0;
const PIPE: u32 = 0x10f7;
const HOST_WRITE_ONLY_OR_NO_ACCESS: u64 = 1 << 7 | 1 << 9;

static LIVE: Mutex<Live> = Mutex::new(Live { objects: BTreeMap::new(), roots: BTreeMap::new() });
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

struct Live {
    /// Each with an id that no other has had, since a driver uses an address again.
    objects: BTreeMap<Handle, (u64, Argument)>,
    /// By their objects' ids.
    roots: BTreeMap<u64, Root>,
}

/// A buffer or an image that holds its own bytes.
#[derive(Clone)]
pub struct Root {
    pub handle: Handle,
    pub is_closed_to_host: bool,
    /// Where its bytes are, if they are the program's own.
    pub host_address: Option<u64>,
    /// The regions of it that were offered to the recorder since the host last wrote to it.
    offered: Vec<Memory>,
}

hooks! {
    14 clCreateBuffer(context: Handle, flags: u64, bytes: usize, host: Pointer, error: Pointer) -> Handle,
        |pass_on| add_memory(pass_on());
    146 clCreateBufferWithProperties(
        context: Handle, list: Pointer, flags: u64, bytes: usize, host: Pointer, error: Pointer,
    ) -> Handle, |pass_on| add_memory(pass_on());
    82 clCreateSubBuffer(buffer: Handle, flags: u64, kind: u32, region: Pointer, error: Pointer) -> Handle,
        |pass_on| add_memory(pass_on());
    96 clCreateImage(
        context: Handle, flags: u64, format: Pointer, shape: Pointer, host: Pointer, error: Pointer,
    ) -> Handle, |pass_on| add_memory(pass_on());
    147 clCreateImageWithProperties(
        context: Handle, list: Pointer, flags: u64, format: Pointer, shape: Pointer, host: Pointer, error: Pointer,
    ) -> Handle, |pass_on| add_memory(pass_on());
    15 clCreateImage2D(
        context: Handle, flags: u64, format: Pointer, width: usize, height: usize, pitch: usize,
        host: Pointer, error: Pointer,
    ) -> Handle, |pass_on| add_memory(pass_on());
    16 clCreateImage3D(
        context: Handle, flags: u64, format: Pointer, width: usize, height: usize, depth: usize,
        row_pitch: usize, slice_pitch: usize, host: Pointer, error: Pointer,
    ) -> Handle, |pass_on| add_memory(pass_on());
    124 clCreatePipe(
        context: Handle, flags: u64, packet_bytes: u32, packets: u32, list: Pointer, error: Pointer,
    ) -> Handle, |pass_on| add_memory(pass_on());
    22 clCreateSampler(context: Handle, normalized: u32, addressing: u32, filter: u32, error: Pointer) -> Handle,
        |pass_on| add_sampler(pass_on());
    133 clCreateSamplerWithProperties(context: Handle, list: Pointer, error: Pointer) -> Handle,
        |pass_on| add_sampler(pass_on());
    49 clEnqueueWriteBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, from: Pointer,
        waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| written(buffer, pass_on());
    87 clEnqueueWriteBufferRect(
        queue: Handle, buffer: Handle, blocking: u32, origin: Pointer, host_origin: Pointer, region: Pointer,
        row_pitch: usize, slice_pitch: usize, host_row_pitch: usize, host_slice_pitch: usize, from: Pointer,
        waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| written(buffer, pass_on());
    52 clEnqueueWriteImage(
        queue: Handle, image: Handle, blocking: u32, origin: Pointer, region: Pointer, row_pitch: usize,
        slice_pitch: usize, from: Pointer, waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| written(image, pass_on());
    102 clEnqueueFillBuffer(
        queue: Handle, buffer: Handle, pattern: Pointer, pattern_bytes: usize, offset: usize, bytes: usize,
        waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| written(buffer, pass_on());
    58 clEnqueueUnmapMemObject(
        queue: Handle, memory: Handle, mapped: Pointer, waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32, |pass_on| written(memory, pass_on());
}

/// Returns `None` for what is no live object's address.
pub fn argument(handle: Handle) -> Option<Argument> {
    locked(&LIVE).objects.get(&handle).map(|(_, argument)| argument.clone())
}

pub fn root(id: u64) -> Option<Root> {
    locked(&LIVE).roots.get(&id).cloned()
}

/// Where its first byte is in the program's own memory, if it is there.
pub fn host_address(memory: &Memory) -> Option<u64> {
    Some(locked(&LIVE).roots.get(&memory.root)?.host_address? + memory.offset)
}

/// Whether the host has put anything there that was not offered to the recorder.
pub fn has_news<'a>(mut memories: impl Iterator<Item = &'a Memory>) -> bool {
    let live = locked(&LIVE);
    memories.any(|memory| {
        let root = live.roots.get(&memory.root);
        root.is_some_and(|root| !root.offered.iter().any(|region| region.holds(memory)))
    })
}

pub fn set_offered(regions: &[Memory]) {
    /// Bounds the search in a pool with many sub-buffers.
    const MOST_KEPT: usize = 64;
    let mut live = locked(&LIVE);
    for region in regions {
        if let Some(root) = live.roots.get_mut(&region.root) {
            root.offered.retain(|known| !region.holds(known));
            root.offered.insert(0, region.clone());
            root.offered.truncate(MOST_KEPT);
        }
    }
}

pub fn memory_of(handle: Handle) -> Option<Memory> {
    match argument(handle)? {
        Argument::Memory { memory } => Some(memory),
        _ => None,
    }
}

fn written(handle: Handle, status: i32) -> i32 {
    if let Some(memory) = memory_of(handle) {
        locked(&LIVE).roots.entry(memory.root).and_modify(|root| root.offered.clear());
    }
    status
}

/// A driver may call this so late that a new object has the address already.
extern "C" fn forget(handle: Handle, id: Pointer) {
    let id = id.addr() as u64;
    let mut live = locked(&LIVE);
    live.roots.remove(&id);
    if live.objects.get(&handle).is_some_and(|(own, _)| *own == id) {
        live.objects.remove(&handle);
    }
}

/// # Safety
/// `handle` is null, or a live memory object.
pub unsafe fn add_memory(handle: Handle) -> Handle {
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the caller's promise.
    unsafe {
        if handle != Handle::NULL
            && real::on_memory_freed(handle, forget, std::ptr::without_provenance_mut(id as usize))
                == SUCCESS
            && let Some(argument) = describe(handle, id)
        {
            locked(&LIVE).objects.insert(handle, (id, argument));
        }
    }
    handle
}

unsafe fn describe(handle: Handle, id: u64) -> Option<Argument> {
    // SAFETY: the object is live, and each type is the one that OpenCL answers with.
    unsafe {
        let parent = |info: Info, name| memory_of(info.get(handle, name)?);
        let (bytes, image, parent) = match Info::Memory.get::<u32>(handle, MEM_TYPE)? {
            PIPE => return Some(Argument::Pipe),
            BUFFER => {
                let bytes = Info::Memory.get::<usize>(handle, MEM_SIZE)? as u64;
                (bytes, None, parent(Info::Memory, MEM_PARENT))
            }
            kind => {
                let image = describe_image(handle, kind)?;
                let pixel = Info::Image.get::<usize>(handle, PIXEL_BYTES)? as u64;
                let bytes = image.extents.iter().product::<u64>() * pixel;
                let parent = image.is_in_buffer().then(|| parent(Info::Image, IMAGE_BUFFER));
                (bytes, Some(image), parent.flatten())
            }
        };
        let memory = match parent {
            Some(parent) => {
                let offset =
                    Info::Memory.get::<usize>(handle, MEM_OFFSET).filter(|_| image.is_none());
                Memory {
                    root: parent.root,
                    offset: parent.offset + offset.unwrap_or(0) as u64,
                    bytes,
                    image,
                }
            }
            None => {
                let flags = Info::Memory.get::<u64>(handle, MEM_FLAGS)?;
                let is_closed_to_host = flags & HOST_WRITE_ONLY_OR_NO_ACCESS != 0;
                let host_address = Info::Memory
                    .get::<usize>(handle, MEM_HOST_POINTER)
                    .filter(|address| *address != 0)
                    .map(|address| address as u64);
                locked(&LIVE).roots.insert(
                    id,
                    Root { handle, is_closed_to_host, host_address, offered: Vec::new() },
                );
                Memory { root: id, offset: 0, bytes, image }
            }
        };
        Some(Argument::Memory { memory })
    }
}

unsafe fn describe_image(handle: Handle, kind: u32) -> Option<Image> {
    let sides: &[u32] = match kind {
        0x10f1 => &[WIDTH, HEIGHT],
        0x10f2 => &[WIDTH, HEIGHT, DEPTH],
        0x10f3 => &[WIDTH, HEIGHT, LAYERS],
        0x10f5 => &[WIDTH, LAYERS],
        _ => &[WIDTH],
    };
    // SAFETY: the image is live, and each type is the one that OpenCL answers with.
    unsafe {
        let [order, channel_type] =
            Info::Image.get::<[u32; 2]>(handle, IMAGE_FORMAT)?.map(u64::from);
        let extents =
            sides.iter().map(|side| Some(Info::Image.get::<usize>(handle, *side)? as u64));
        Some(Image {
            kind: kind.into(),
            order,
            channel_type,
            extents: extents.collect::<Option<_>>()?,
        })
    }
}

/// A sampler's entry stays until another object has its address.
unsafe fn add_sampler(handle: Handle) -> Handle {
    // SAFETY: the sampler is live, and each of these answers is a `cl_uint`.
    let get =
        |name| unsafe { Info::Sampler.get::<u32>(handle.unless_null()?, name).map(u64::from) };
    if let [Some(normalized), Some(addressing), Some(filter)] =
        [SAMPLER_NORMALIZED, SAMPLER_ADDRESSING, SAMPLER_FILTER].map(get)
    {
        let sampler = Argument::Sampler { normalized: normalized != 0, addressing, filter };
        locked(&LIVE).objects.insert(handle, (NEXT_ID.fetch_add(1, Ordering::Relaxed), sampler));
    }
    handle
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_word_of_an_objects_end_spares_the_next_one_at_its_address() {
        let handle = Handle(0x1000);
        locked(&LIVE).objects.insert(handle, (2, Argument::Pipe));
        forget(handle, std::ptr::without_provenance_mut(1));
        assert!(argument(handle).is_some());
        forget(handle, std::ptr::without_provenance_mut(2));
        assert!(argument(handle).is_none());
    }
}
