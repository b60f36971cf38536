//! Uploads and downloads.

use farm_proto::CHUNK_BYTES;
use farm_proto::v1::Chunk;
use farm_workload::model::Digest;
use farm_workload::spec::bundle::MAX_ARRAY_BYTES;
use tokio_stream::StreamExt;
use tokio_util::io::ReaderStream;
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
                    "a file holds at most {MAX_ARRAY_BYTES} bytes"
                )));
            }
        }
        self.with_store(|store| store.blobs.finish(upload)).await
    }

    pub(super) fn send_blob(&self, digest: &Digest) -> Result<Replies<Chunk>, Status> {
        let file = self.store.blobs.file(digest);
        let file =
            file.map_err(|error| Status::not_found(format!("no blob {digest:.64}: {error}")))?;
        let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
        Ok(Box::pin(chunks.map(|chunk| Ok(Chunk { data: chunk?.to_vec() }))))
    }
}
