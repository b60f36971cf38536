//! Work-groups as large as the driver says they may be. The kernels are in workgroup.cl.

use farm_model::CircumstanceKind;
use farm_spec::suite::Limit;
use opencl3::error_codes::{
    CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::kernel::Kernel;

use crate::worker::errors::Called;
use crate::worker::session::Grid;
use crate::worker::suite::host::*;
use crate::worker::support::lacks;

/// Two groups along each axis of a larger limit than this would not fit in memory.
const BELIEVABLE_GROUP: usize = 1 << 20;

fn kernel_limit(host: &Host, kernel: &Kernel) -> Outcome<usize> {
    let limit = kernel.get_work_group_size(host.session.device.id());
    let limit = limit.called("clGetKernelWorkGroupInfo")?;
    let device = device_limit(host)?;
    let cause = format!("the kernel's work-group limit is {limit}, and the device's {device}");
    ensure((1..=device).contains(&limit), cause).map(|()| limit)
}

fn device_limit(host: &Host) -> Outcome<usize> {
    let limit = host.session.info.limits.max_work_group_size as usize;
    let cause = format!("the device's work-group limit is {limit}");
    ensure((1..=BELIEVABLE_GROUP).contains(&limit), cause).map(|()| limit)
}

fn axis_limit(host: &Host, axis: usize) -> usize {
    host.session.info.limits.max_work_item_sizes.get(axis).map_or(1, |&limit| limit.max(1) as usize)
}

/// The squarest group that comes as near to `items` as the axes allow.
fn shape(host: &Host, dimensions: usize, items: usize) -> Vec<usize> {
    let mut sides = vec![1; dimensions];
    for axis in (0..dimensions).cycle().take(64) {
        if 2 * sides.iter().product::<usize>() <= items && 2 * sides[axis] <= axis_limit(host, axis)
        {
            sides[axis] *= 2;
        }
    }
    sides[0] = (items / sides[1..].iter().product::<usize>()).min(axis_limit(host, 0));
    sides
}

/// Runs two groups along each axis, in which every work-item fetches the number of the one
/// opposite it. `refusals` are the errors with which the driver may decline.
fn mirror(host: &Host, kernel: &Kernel, local: &[usize], refusals: &[i32]) -> Outcome {
    let global: Vec<_> = local.iter().map(|side| 2 * side).collect();
    let items: usize = global.iter().product();
    let opposite = |mut item: usize| {
        let (mut number, mut stride) = (0, 1);
        for side in local {
            let at = item % (2 * side);
            number += stride * (at / side * side + side - 1 - at % side);
            (item, stride) = (item / (2 * side), stride * 2 * side);
        }
        number as u32
    };
    // The words past the end show work-items that should not exist.
    let expected: Vec<_> = (0..items).map(opposite).chain([UNWRITTEN; WORDS]).collect();
    let blank = vec![UNWRITTEN; expected.len()];
    let queue = host.queue()?;
    let scratch = host.buffer(&blank)?;
    let out = host.buffer(&blank)?;
    bind(kernel, &[&scratch, &out])?;
    let checked = match queue.enqueue(kernel, Grid::of(&global).in_groups(local)) {
        Err(ClError(code)) if refusals.contains(&code) => return Ok(()),
        launch => {
            launch.called("clEnqueueNDRangeKernel").and_then(|_| queue.expect(&out, &expected, &[]))
        }
    };
    checked.map_err(|failure| {
        failure.with(CircumstanceKind::Introduced, format!("with groups of {local:?}: "))
    })
}

/// A kernel's limit must work. The device's must too, unless the kernel reports a lower one;
/// then the launch may be refused, but may not give a wrong result.
pub fn largest_group(host: &Host, dimensions: usize, limit: Limit) -> Outcome {
    let kernel =
        host.kernel(if limit == Limit::Device { "mirror" } else { "mirror_under_pressure" })?;
    let own = kernel_limit(host, &kernel)?;
    let local =
        shape(host, dimensions, if limit == Limit::Device { device_limit(host)? } else { own });
    let is_promised = local.iter().product::<usize>() <= own;
    let refusals = [CL_INVALID_WORK_GROUP_SIZE, CL_OUT_OF_RESOURCES];
    mirror(host, &kernel, &local, if is_promised { &[] } else { &refusals })
}

pub fn longest_axes(host: &Host) -> Outcome {
    let kernel = host.kernel("mirror")?;
    (0..3).try_for_each(|axis| {
        let mut local = [1; 3];
        local[axis] = kernel_limit(host, &kernel)?.min(axis_limit(host, axis));
        mirror(host, &kernel, &local, &[])
    })
}

pub fn oversized_group(host: &Host) -> Outcome {
    let kernel = host.kernel("mirror")?;
    let queue = host.queue()?;
    let local = [device_limit(host)?, 2];
    let blank = vec![UNWRITTEN; 2 * local[0]];
    let (scratch, out) = (host.buffer(&blank)?, host.buffer(&blank)?);
    bind(&kernel, &[&scratch, &out])?;
    let launch = queue.enqueue(&kernel, Grid::of(&local).in_groups(&local));
    queue.finish()?;
    let codes = [CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE];
    refuses("a group of twice the device's limit", launch, &codes)
}

pub fn global_offset(host: &Host) -> Outcome {
    let kernel = host.kernel("offset_ids")?;
    let queue = host.queue()?;
    let out = host.buffer(&[UNWRITTEN; 24])?;
    bind(&kernel, &[&out])?;
    let grid = Grid { offset: &[5, 60, 7], ..Grid::of(&[4, 3, 2]) };
    queue.enqueue(&kernel, grid).called("clEnqueueNDRangeKernel")?;
    let ids = (0..24).map(|item| (5 + item % 4) | (60 + item / 4 % 3) << 8 | (7 + item / 12) << 16);
    queue.expect(&out, &ids.collect::<Vec<_>>(), &[])
}

pub fn has_small_groups(host: &Host) -> bool {
    host.session.info.limits.max_work_group_size < 8
        || axis_limit(host, 0).min(axis_limit(host, 1)) < 4
}

pub fn required_group_size(host: &Host) -> Outcome {
    if has_small_groups(host) {
        return Err(lacks("work-groups of [4, 2] and [2, 4]"));
    }
    let kernel = host.kernel("mirror_4_by_2")?;
    let queue = host.queue()?;
    let told = kernel.get_compile_work_group_size(host.session.device.id());
    let told = told.called("clGetKernelWorkGroupInfo")?;
    ensure(told == [4, 2, 1], format!("the required size is reported as {told:?}"))?;
    mirror(host, &kernel, &[4, 2], &[])?;
    let (scratch, out) = (host.buffer(&[0; 32])?, host.buffer(&[0; 32])?);
    bind(&kernel, &[&scratch, &out])?;
    let launch = queue.enqueue(&kernel, Grid::of(&[8, 4]).in_groups(&[2, 4]));
    queue.finish()?;
    refuses("a group of another size than required", launch, &[CL_INVALID_WORK_GROUP_SIZE])
}

/// Writes and sums the local memory that the device reports, less what the kernel itself takes.
pub fn all_local_memory(host: &Host) -> Outcome {
    /// Room for the driver to align the argument.
    const SLACK_BYTES: u64 = 256;
    let kernel = host.kernel("sum_local")?;
    let queue = host.queue()?;
    let taken =
        kernel.get_local_mem_size(host.session.device.id()).called("clGetKernelWorkGroupInfo")?;
    let free = host.session.info.limits.local_memory_bytes.saturating_sub(taken + SLACK_BYTES);
    let words = (free / 4) as u32;
    let items = kernel_limit(host, &kernel)?.min(axis_limit(host, 0)).min(16);
    let out = host.buffer(&vec![UNWRITTEN; 2 * items])?;
    bind(&kernel, &[&out])?;
    // SAFETY: the kernel's other parameters are local memory and its length in words.
    unsafe { kernel.set_arg_local_buffer(1, 4 * words as usize).and(kernel.set_arg(2, &words)) }
        .called("clSetKernelArg")?;
    queue
        .enqueue(&kernel, Grid::of(&[2 * items]).in_groups(&[items]))
        .called("clEnqueueNDRangeKernel")?;
    let sum = |item: usize| {
        let read = ((item % items) as u32..words).step_by(items);
        read.map(|at| words - 1 - at + (item / items) as u32).fold(0, u32::wrapping_add)
    };
    queue.expect(&out, &(0..2 * items).map(sum).collect::<Vec<_>>(), &[])
}
