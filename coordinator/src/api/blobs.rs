//! Downloads.

use farm_model::Digest;
use farm_proto::CHUNK_BYTES;
use farm_proto::v1::Chunk;
use tokio::io::AsyncRead;
use tokio_stream::{Stream, StreamExt};
use tokio_util::io::{ReaderStream, SyncIoBridge};
use tonic::Status;

use super::Replies;
use crate::error::RequestError;
use crate::services::Storage;

pub(super) fn send_backup(storage: &Storage) -> Replies<Chunk> {
    let (writer, reader) = tokio::io::duplex(CHUNK_BYTES);
    let storage = storage.clone();
    let writer = SyncIoBridge::new(writer);
    let written = tokio::spawn(async move { storage.with(|store| store.back_up(writer)).await });
    // A backup that broke off must not look like one that ended.
    let failure = futures_util::stream::once(written)
        .filter_map(|ended| ended.map_err(RequestError::from).flatten().err().map(Status::from));
    Box::pin(chunks(reader).chain(failure.map(Err)))
}

pub(super) async fn send_blob(storage: &Storage, digest: Digest) -> Result<Replies<Chunk>, Status> {
    match storage.with(move |store| store.blobs.file(&digest)).await {
        Ok((file, _)) => Ok(Box::pin(chunks(tokio::fs::File::from_std(file)))),
        Err(RequestError::Store(error)) => {
            Err(Status::not_found(format!("{:.1000}", error.to_string())))
        }
        Err(error) => Err(error.into()),
    }
}

fn chunks(reader: impl AsyncRead) -> impl Stream<Item = Result<Chunk, Status>> {
    ReaderStream::with_capacity(reader, CHUNK_BYTES)
        .map(|bytes| Ok(Chunk { data: bytes?.to_vec() }))
}
