//! Uploads and downloads.

use farm_proto::CHUNK_BYTES;
use farm_proto::v1::Chunk;
use farm_workload::model::Digest;
use farm_workload::spec::bundle::MAX_ARRAY_BYTES;
use tokio::io::AsyncRead;
use tokio_stream::{Stream, StreamExt};
use tokio_util::io::{ReaderStream, SyncIoBridge};
use tonic::{Status, Streaming};

use super::Replies;
use crate::error::RequestError;
use crate::services::Storage;

pub(super) async fn receive_blob(
    storage: &Storage,
    mut chunks: Streaming<Chunk>,
) -> Result<Digest, Status> {
    let mut upload = storage.with(|store| store.blobs.begin()).await?;
    while let Some(chunk) = chunks.message().await? {
        storage.refuse_if_full()?;
        let length;
        (upload, length) =
            storage.with(move |_| upload.append(&chunk.data).map(|n| (upload, n))).await?;
        if length > MAX_ARRAY_BYTES as u64 {
            return Err(Status::invalid_argument(format!(
                "the file is past the limit of {} GiB",
                MAX_ARRAY_BYTES >> 30
            )));
        }
    }
    Ok(storage.with(|store| store.blobs.finish(upload)).await?)
}

pub(super) fn send_backup(storage: &Storage) -> Replies<Chunk> {
    let (writer, reader) = tokio::io::duplex(CHUNK_BYTES);
    let (storage, writer) = (storage.clone(), SyncIoBridge::new(writer));
    let written = tokio::spawn(async move { storage.with(|store| store.back_up(writer)).await });
    // A backup that broke off must not look like one that ended.
    let failure = futures_util::stream::once(written)
        .filter_map(|ended| ended.map_err(RequestError::from).flatten().err().map(Status::from));
    Box::pin(chunks(reader).chain(failure.map(Err)))
}

pub(super) fn send_blob(storage: &Storage, digest: &Digest) -> Result<Replies<Chunk>, Status> {
    let file = storage.0.blobs.file(digest);
    let file = file.map_err(|error| Status::not_found(format!("no blob {digest:.64}: {error}")))?;
    Ok(Box::pin(chunks(tokio::fs::File::from_std(file))))
}

fn chunks(reader: impl AsyncRead) -> impl Stream<Item = Result<Chunk, Status>> {
    ReaderStream::with_capacity(reader, CHUNK_BYTES)
        .map(|bytes| Ok(Chunk { data: bytes?.to_vec() }))
}
