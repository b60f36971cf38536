//! Runs one of a program's many small kernels, with as few commands as possible.
//!
//! A GPU changes context for each command of another worker. So all buffers lie in one, which is
//! written and read once.

use farm_data::compare;
use farm_model::{Reason, ReasonKind};
use farm_spec::launch::{Argument, Call, Commands, Launch};
use opencl3::kernel::set_kernel_arg;
use opencl3::memory::CL_MEM_READ_WRITE;
use opencl3::program::Program;

use super::channel::announce;
use super::errors::{Called, wrong};
use super::session::{Grid, Session};
use super::support::lacks;
use super::transfer::{allocate, read, write};
use crate::protocol::{Failure, Phase};

const GAP_BYTE: u8 = 0xa5;

pub fn run(
    session: &Session,
    program: Option<&Program>,
    Launch { commands, data }: &Launch,
) -> Result<(), Failure> {
    let (Some(program), Commands::Call(call)) = (program, commands) else {
        return Err(Failure::unlaunchable("no shared program has that kernel"));
    };
    announce(Phase::Transfer);
    let gap =
        (session.device.mem_base_addr_align().called("clGetDeviceInfo")? as usize / 8).max(128);
    let mut before = vec![GAP_BYTE; gap];
    let mut ranges = Vec::new();
    for buffer in &data.buffers {
        let start = before.len();
        before.extend(buffer.contents(&buffer.fill, 0, &[]).map_err(Failure::unlaunchable)?);
        ranges.push(start..before.len());
        before.resize(before.len().next_multiple_of(gap) + gap, GAP_BYTE);
    }
    let mut after = launch(session, program, call, &before, &ranges)?;
    for (buffer, range) in data.buffers.iter().zip(ranges) {
        if let Some(expected) = &buffer.expected {
            let expected = buffer.contents(expected, 0, &[]).map_err(Failure::unlaunchable)?;
            compare(buffer, &after[range.clone()], &expected).map_err(wrong)?;
        }
        after[range.clone()].copy_from_slice(&before[range]);
    }
    match after == before {
        true => Ok(()),
        false => Err(wrong(Reason::new(ReasonKind::StrayWrite, "a write outside the buffers"))),
    }
}

/// Returns what `memory` has become. Each of `ranges` is a buffer in it.
fn launch(
    session: &Session,
    program: &Program,
    call: &Call,
    memory: &[u8],
    ranges: &[std::ops::Range<usize>],
) -> Result<Vec<u8>, Failure> {
    let kernel = session.kernel(program, &call.kernel)?;
    let limit = kernel.get_work_group_size(session.device.id()).unwrap_or(usize::MAX);
    if call.local.iter().product::<usize>() > limit {
        return Err(lacks(format!("work-groups of {:?} for this kernel", call.local)));
    }
    let mut whole = allocate(session, memory.len())?;
    write(session, &mut whole, 0, memory)?;
    // SAFETY: the driver checks each region, and `whole` outlives its parts.
    let parts = ranges.iter().map(|range| unsafe {
        whole.create_sub_buffer(CL_MEM_READ_WRITE, range.start, range.len())
    });
    let parts = parts.collect::<Result<Vec<_>, _>>().called("clCreateSubBuffer")?;
    for (index, argument) in (0..).zip(&call.args) {
        // SAFETY: the generator gives each parameter an argument of its own kind and size.
        let set = unsafe {
            match argument {
                Argument::Buffer(buffer) => kernel.set_arg(index, &parts[*buffer]),
                Argument::Local(bytes) => kernel.set_arg_local_buffer(index, *bytes),
                Argument::Scalar(bytes) => {
                    set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
                        .map_err(Into::into)
                }
                Argument::Null | Argument::Sampler(_) => Ok(()),
            }
        };
        set.called("clSetKernelArg")?;
    }
    session.first_launch(
        &kernel,
        Grid { global: &call.global, local: &call.local, offset: &call.offset },
    )?;
    announce(Phase::Transfer);
    let mut after = vec![0; memory.len()];
    read(session, &whole, 0, &mut after).map(|()| after)
}
