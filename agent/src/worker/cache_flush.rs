//! Empties a device's caches, by running through a buffer that is larger than they are.

use opencl3::kernel::Kernel;
use opencl3::memory::Buffer;

use super::channel::announce;
use super::errors::Called;
use super::session::{Grid, Session};
use super::transfer::allocate;
use crate::protocol::{Failure, Phase};

const SOURCE: &str =
    "__kernel void farm_flush(__global uint4 *lines) { lines[get_global_id(0)] += 1; }";
const ITEM_BYTES: u64 = 16;
/// NVIDIA reports its first-level caches, and not the much larger second level.
const LEAST_BYTES: u64 = 256 << 20;
const MOST_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct CacheFlush(Option<(Kernel, Buffer<u8>, usize)>);

impl CacheFlush {
    pub fn run(&mut self, session: &Session) -> Result<(), Failure> {
        if let Some((kernel, _, items)) = &self.0 {
            return session.launch(kernel, Grid::of(&[*items])).map(drop);
        }
        let limits = &session.info.limits;
        let cache = session.device.global_mem_cache_size().unwrap_or(0);
        let wanted = cache.saturating_mul(2).clamp(LEAST_BYTES, MOST_BYTES);
        let bytes = wanted.min(limits.max_allocation_bytes).min(limits.global_memory_bytes / 8);
        let items = ((bytes / ITEM_BYTES) as usize & !1023).max(1024);
        let program = session.build_text(SOURCE, "")?;
        let kernel = session.kernel(&program, "farm_flush")?;
        let lines = allocate(session, items * ITEM_BYTES as usize)?;
        // SAFETY: the kernel takes one buffer.
        unsafe { kernel.set_arg(0, &lines) }.called("clSetKernelArg")?;
        session.first_launch(&kernel, Grid::of(&[items]))?;
        announce(Phase::Run);
        self.0 = Some((kernel, lines, items));
        Ok(())
    }
}
