//! Takes a kernel's outputs from its runner to the coordinator, for a session's caller to fetch.

use farm_data::Buffer;
use farm_model::Output;

use crate::protocol::request::ReadOutput;
use crate::protocol::{Failure, MAX_FRAME_BYTES};
use crate::worker_handle::{Supervision, WorkerHandle};

const MAX_BYTES: usize = MAX_FRAME_BYTES - (1 << 20);

/// The inner error is no fault of the kernel or the device.
pub async fn hand_in(
    runner: &mut WorkerHandle,
    buffers: &[Buffer],
    supervision: Supervision,
) -> Result<Result<Vec<Output>, String>, Failure> {
    let mut outputs = Vec::new();
    for (index, buffer) in buffers.iter().enumerate().filter(|(_, buffer)| buffer.output) {
        if buffer.bytes() > MAX_BYTES {
            let mib = MAX_BYTES >> 20;
            return Ok(Err(format!("`{}` is past the limit of {mib} MiB", buffer.name)));
        }
        let bytes = runner.call(ReadOutput(index), supervision).await?;
        let element = buffer.element.to_string();
        match runner.machine.cache.source.upload(&bytes).await {
            Ok(digest) => outputs.push(Output { name: buffer.name.clone(), digest, element }),
            Err(cause) => return Ok(Err(cause)),
        }
    }
    Ok(Ok(outputs))
}
