//! Overwrites memory that a driver hands from one kernel to the next as it is, so that no kernel
//! is right by what ran before it.

use farm_data::{Guard, SCRUB_SOURCE};
use farm_model::{DeviceKind, Remark, Topic};
use opencl3::kernel::Kernel;
use opencl3::memory::Buffer;

use super::errors::Called;
use super::helper::HelperSource;
use super::session::{Grid, Helper, Session};
use super::transfer::{allocate, write};
use crate::protocol::Failure;

/// PoCL keeps a whole group's private memory on its thread's stack.
const POCL_PRIVATE_BYTES: usize = 256 << 10;
/// A GPU reserves private memory for every work-item that it can hold, so it gets little more than
/// the kernel takes itself.
const LEAST_PRIVATE_BYTES: u64 = 1 << 10;
const MOST_PRIVATE_BYTES: u64 = 16 << 10;
/// A driver hands a thread several groups at once, and one must be left for the last thread.
const GROUPS_PER_THREAD: usize = 4;
/// Together these fill a GPU's compute unit.
const GPU_GROUPS_PER_UNIT: usize = 32;
const GPU_GROUP_ITEMS: usize = 64;
const LEAST_LOCAL_BYTES: u64 = 256;
/// Drivers need a little local memory for aligning the argument.
const LOCAL_SLACK: u64 = 64;

/// The memory that a kernel may read before it has written it.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    local_bytes: u64,
    private_bytes: u64,
}

impl Footprint {
    pub const UNKNOWN: Self = Self { local_bytes: u64::MAX, private_bytes: LEAST_PRIVATE_BYTES };

    /// The kernel's arguments must be set.
    pub fn of(session: &Session, kernel: &Kernel) -> Self {
        let device = session.device.id();
        Self {
            local_bytes: kernel.get_local_mem_size(device).unwrap_or(Self::UNKNOWN.local_bytes),
            private_bytes: kernel
                .get_private_mem_size(device)
                .unwrap_or(Self::UNKNOWN.private_bytes),
        }
    }

    pub fn covering(self, other: Self) -> Self {
        Self {
            local_bytes: self.local_bytes.max(other.local_bytes),
            private_bytes: self.private_bytes.max(other.private_bytes),
        }
    }

    /// A GPU's compute unit has more local memory than one group may take, and leaves gaps between
    /// groups. Groups of many sizes together cover it.
    fn local_sizes_on_gpu(self, most: u64) -> impl Iterator<Item = u64> {
        let smaller = |bytes: &u64| Some(bytes * 2 / 3).filter(|bytes| *bytes >= LEAST_LOCAL_BYTES);
        let sizes = std::iter::successors(Some(most), smaller).chain([self.local_bytes.min(most)]);
        // NVIDIA reports one byte for a kernel that has none.
        sizes.filter(move |_| self.local_bytes > 1)
    }
}

/// Fills local and private memory with the word for `guard`, and waits for that. A driver that
/// refuses is no fault of the kernel's, so the error is a remark for its record.
pub fn scrub(session: &Session, footprint: Footprint, guard: Guard) -> Result<(), Remark> {
    let info = &session.info;
    // Oclgrind gives each group new memory, and knows what has been written there.
    if info.platform == "Oclgrind" {
        return Ok(());
    }
    let wanted = footprint.private_bytes.clamp(LEAST_PRIVATE_BYTES, MOST_PRIVATE_BYTES);
    let private_bytes = if session.is_pocl_on_cpu() {
        POCL_PRIVATE_BYTES
    } else {
        wanted.next_power_of_two() as usize
    };
    let source = HelperSource {
        kernel: "farm_scrub",
        text: SCRUB_SOURCE,
        options: format!("-DOWN_WORDS={}", private_bytes / 4),
        flag_bytes: 4 * GROUPS_PER_THREAD * compute_units(session),
    };
    let all_local = info.limits.local_memory_bytes.saturating_sub(LOCAL_SLACK);
    let filled = session.with_helper(&source, |helper| {
        let mut fill = |local_bytes: u64, private_bytes| {
            enqueue(session, helper, local_bytes as usize, private_bytes, guard.word())
        };
        if info.kind == DeviceKind::Cpu {
            fill(all_local, private_bytes)?;
        } else {
            // Only groups that take no local memory reach every work-item's place.
            fill(0, if footprint.private_bytes > 0 { private_bytes } else { 0 })?;
            footprint.local_sizes_on_gpu(all_local).try_for_each(|bytes| fill(bytes, 0))?;
        }
        session.queue.finish().called("clFinish")
    });
    filled.map_err(|failure| {
        let cause = failure.detail.abridged();
        Remark::not_checked(Topic::Leftovers, format!(
            "reads of unwritten local and private memory, which the driver did not let farm overwrite ({cause})"
        ))
    })
}

fn compute_units(session: &Session) -> usize {
    (session.info.limits.compute_units as usize).max(1)
}

fn enqueue(
    session: &Session,
    Helper { kernel, flags }: &mut Helper,
    local_bytes: usize,
    private_bytes: usize,
    pattern: u32,
) -> Result<(), Failure> {
    let units = compute_units(session);
    let is_cpu = session.info.kind == DeviceKind::Cpu;
    let widest = kernel.get_work_group_size(session.device.id()).unwrap_or(1);
    let width = if is_cpu { 1 } else { widest.clamp(1, GPU_GROUP_ITEMS) };
    let groups = units * if is_cpu { GROUPS_PER_THREAD } else { GPU_GROUPS_PER_UNIT };
    let threads = if is_cpu { units } else { 0 };
    if is_cpu {
        write(session, flags, 0, &vec![0; 4 * groups])?;
    }
    let local_words = (local_bytes / 4).max(width);
    let private_words = (private_bytes / 4).max(1);
    let numbers = [local_words, private_words, pattern as usize, width, groups, threads];
    // SAFETY: the types are those of the kernel's parameters.
    let set = unsafe {
        (1..)
            .zip(numbers)
            .try_for_each(|(index, number)| kernel.set_arg(index, &(number as u32)))
            .and(kernel.set_arg_local_buffer(0, 4 * local_words))
            .and(kernel.set_arg(7, &*flags))
    };
    set.called("clSetKernelArg")?;
    session.enqueue(kernel, Grid::of(&[groups * width]).in_groups(&[width]), &[]).map(drop)
}

/// A library's temporary buffers are like its operands in size, and may get the memory that its
/// last call has freed, with the right contents still in it. This takes that memory first.
pub fn scrub_freed_buffers(session: &Session, sizes: impl Iterator<Item = usize>) {
    let filled = |bytes: usize| -> Result<Buffer<u8>, Failure> {
        let mut buffer = allocate(session, bytes)?;
        let pattern = Guard::Ordinary.word().to_le_bytes().repeat(bytes.div_ceil(4));
        write(session, &mut buffer, 0, &pattern[..bytes]).map(|()| buffer)
    };
    // All are held at once, or each would get the memory of the one before.
    drop(sizes.flat_map(|bytes| [2 * bytes, bytes]).map(filled).collect::<Vec<_>>());
}
