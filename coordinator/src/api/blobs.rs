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
use crate::Coordinator;

impl Coordinator {
    pub(super) async fn receive_blob(
        &self,
        mut chunks: Streaming<Chunk>,
    ) -> Result<Digest, Status> {
        let mut upload = self.with_store(|store| store.blobs.begin()).await?;
        while let Some(chunk) = chunks.message().await? {
            self.refuse_if_disk_is_full()?;
            let length;
            (upload, length) =
                self.with_store(move |_| upload.append(&chunk.data).map(|n| (upload, n))).await?;
            if length > MAX_ARRAY_BYTES as u64 {
                return Err(Status::invalid_argument(format!(
                    "the file is past the limit of {} GiB",
                    MAX_ARRAY_BYTES >> 30
                )));
            }
        }
        self.with_store(|store| store.blobs.finish(upload)).await
    }

    pub(super) fn send_backup(&self) -> Replies<Chunk> {
        let (writer, reader) = tokio::io::duplex(CHUNK_BYTES);
        let (this, writer) = (self.clone(), SyncIoBridge::new(writer));
        let written =
            tokio::spawn(async move { this.with_store(|store| store.back_up(writer)).await });
        // A backup that broke off must not look like one that ended.
        let failure = futures_util::stream::once(written).filter_map(|ended| {
            ended.unwrap_or_else(|e| Err(Status::internal(e.to_string()))).err()
        });
        Box::pin(chunks(reader).chain(failure.map(Err)))
    }

    pub(super) fn send_blob(&self, digest: &Digest) -> Result<Replies<Chunk>, Status> {
        let file = self.store.blobs.file(digest);
        let file =
            file.map_err(|error| Status::not_found(format!("no blob {digest:.64}: {error}")))?;
        Ok(Box::pin(chunks(tokio::fs::File::from_std(file))))
    }
}

fn chunks(reader: impl AsyncRead) -> impl Stream<Item = Result<Chunk, Status>> {
    ReaderStream::with_capacity(reader, CHUNK_BYTES)
        .map(|bytes| Ok(Chunk { data: bytes?.to_vec() }))
}
