//! Plain buffers on the device, and blocking copies to and from them.

use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::types::CL_BLOCKING;

use super::errors::Called;
use super::session::Session;
use crate::protocol::Failure;

pub fn allocate(session: &Session, bytes: usize) -> Result<Buffer<u8>, Failure> {
    // SAFETY: no host pointer is passed.
    let buffer =
        unsafe { Buffer::create(&session.context, CL_MEM_READ_WRITE, bytes, std::ptr::null_mut()) };
    buffer.called_with("clCreateBuffer", &format!("of {bytes} bytes"))
}

pub fn read(
    session: &Session,
    buffer: &Buffer<u8>,
    offset: usize,
    into: &mut [u8],
) -> Result<(), Failure> {
    // SAFETY: the read blocks, so `into` outlives it.
    let done = unsafe { session.queue.enqueue_read_buffer(buffer, CL_BLOCKING, offset, into, &[]) };
    done.map(drop).called("clEnqueueReadBuffer")
}

pub fn write(
    session: &Session,
    buffer: &mut Buffer<u8>,
    offset: usize,
    bytes: &[u8],
) -> Result<(), Failure> {
    if bytes.is_empty() {
        return Ok(());
    }
    // SAFETY: the write blocks, so `bytes` outlives it.
    let done =
        unsafe { session.queue.enqueue_write_buffer(buffer, CL_BLOCKING, offset, bytes, &[]) };
    done.map(drop).called("clEnqueueWriteBuffer")
}
