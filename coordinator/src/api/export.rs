//! An export as a stream of messages.

use farm_proto::CHUNK_BYTES;
use farm_proto::v1::export_response::Part;
use farm_proto::v1::{ExportResponse, FileChunk};
use farm_report::File;

use super::Replies;
use crate::services::Export;

pub fn stream(Export { notes, files }: Export) -> Replies<ExportResponse> {
    let parts = notes.into_iter().map(Part::Note).chain(files.into_iter().flat_map(chunks));
    Box::pin(tokio_stream::iter(parts.map(|part| ExportResponse { part: Some(part) }).map(Ok)))
}

/// Even an empty file has one.
fn chunks(File { name, contents }: File) -> impl Iterator<Item = Part> {
    (0..contents.len().max(1)).step_by(CHUNK_BYTES).map(move |start| {
        let data = contents[start..contents.len().min(start + CHUNK_BYTES)].to_vec();
        Part::Chunk(FileChunk { name: name.clone(), data })
    })
}
