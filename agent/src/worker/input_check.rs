//! Compares a large input with its copy on the device, so that a search need not read it back.
//!
//! It only points the host to a change. Finals, checks and sessions read every input back.

use opencl3::memory::Buffer;

use super::errors::Called;
use super::helper::HelperSource;
use super::session::{Grid, Helper, Session};
use super::transfer::{read, write};

const SOURCE: &str =
    "__kernel void farm_differs(__global const uint *now, __global const uint *before,
                           const uint words, const uint items, __global uint *found) {
    uint changed = 0;
    for (size_t i = get_global_id(0); i < words; i += items) changed |= now[i] ^ before[i];
    if (changed) *found = 1;
}";
const ITEMS_PER_UNIT: usize = 1024;

/// Whether the device finds a difference in the first `bytes` of both buffers.
pub fn differs(session: &Session, now: &Buffer<u8>, before: &Buffer<u8>, bytes: usize) -> bool {
    let source = HelperSource {
        kernel: "farm_differs",
        text: SOURCE,
        options: String::new(),
        flag_bytes: 4,
    };
    let found = session.with_helper(&source, |Helper { kernel, flags }| {
        let words = u32::try_from(bytes / 4).unwrap_or(u32::MAX);
        let items = ITEMS_PER_UNIT * session.info.limits.compute_units as usize;
        // SAFETY: the types are those of the kernel's parameters.
        let set = unsafe {
            kernel
                .set_arg(0, now)
                .and(kernel.set_arg(1, before))
                .and(kernel.set_arg(2, &words))
                .and(kernel.set_arg(3, &(items as u32)))
                .and(kernel.set_arg(4, &*flags))
        };
        set.called("clSetKernelArg")?;
        let mut found = [0; 4];
        write(session, flags, 0, &found)?;
        session.enqueue(kernel, Grid::of(&[items]), &[])?;
        read(session, flags, 0, &mut found).map(|()| found != [0; 4])
    });
    found.unwrap_or(false)
}
