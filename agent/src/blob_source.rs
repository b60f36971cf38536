//! Where the files that work names come from, and where outputs go.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use farm_model::Digest;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::{Blob, Chunk};
use farm_proto::{CHUNK_BYTES, Connection, is_disconnection};

use crate::mutex::locked;

pub type GivenBlobs = Arc<Mutex<Vec<(Digest, Vec<u8>)>>>;

/// While the coordinator is away there is nothing to do but wait for it.
const PAUSES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(500)).without_max_times();

pub enum BlobSource {
    Coordinator(Connection),
    /// In memory, for work that runs locally. Each user of a blob has its own entry.
    Given(GivenBlobs),
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    /// The blob could not be written on this host.
    #[error("{0}")]
    Disk(io::Error),
    /// The job's: it is missing or damaged where it comes from.
    #[error("{0}")]
    Lost(String),
    #[error("the coordinator is away")]
    Network,
}

impl BlobSource {
    /// An error is the coordinator's refusal.
    pub async fn upload(&self, bytes: &[u8]) -> Result<Digest, String> {
        let channel = match self {
            Self::Coordinator(channel) => channel,
            Self::Given(blobs) => {
                let digest = Digest::of(bytes);
                locked(blobs).push((digest.clone(), bytes.into()));
                return Ok(digest);
            }
        };
        let upload = async || {
            let chunks: Vec<_> =
                bytes.chunks(CHUNK_BYTES).map(|data| Chunk { data: data.into() }).collect();
            FarmClient::new(channel.clone()).put_blob(tokio_stream::iter(chunks)).await
        };
        let blob = upload.retry(PAUSES).when(is_disconnection).await;
        let blob = blob.map_err(|status| status.message().to_owned())?;
        Ok(Digest::from(&blob.into_inner().digest))
    }

    pub async fn write_to(&self, path: &Path, digest: &Digest) -> Result<(), BlobError> {
        match self {
            Self::Given(blobs) => {
                let missing = || BlobError::Lost(format!("{digest} is missing"));
                let blobs = locked(blobs);
                let (_, bytes) = blobs.iter().find(|(own, _)| own == digest).ok_or_else(missing)?;
                std::fs::write(path, bytes).map_err(BlobError::Disk)
            }
            Self::Coordinator(channel) => {
                let download = (|| download(channel, digest, path)).retry(PAUSES);
                download.when(|error| matches!(error, BlobError::Network)).await
            }
        }
    }
}

impl From<tonic::Status> for BlobError {
    fn from(status: tonic::Status) -> Self {
        match status.code() {
            tonic::Code::NotFound => {
                Self::Lost(format!("on the coordinator, {}", status.message()))
            }
            _ => Self::Network,
        }
    }
}

async fn download(channel: &Connection, digest: &Digest, path: &Path) -> Result<(), BlobError> {
    let mut file = std::fs::File::create(path).map_err(BlobError::Disk)?;
    let mut hasher = blake3::Hasher::new();
    let blob = Blob { digest: digest.to_string() };
    let mut chunks = FarmClient::new(channel.clone()).get_blob(blob).await?.into_inner();
    while let Some(chunk) = chunks.message().await? {
        hasher.update(&chunk.data);
        file.write_all(&chunk.data).map_err(BlobError::Disk)?;
    }
    match Digest::from(hasher.finalize()) == *digest {
        true => Ok(()),
        false => Err(BlobError::Lost(format!(
            "{digest} arrived damaged. Submitting the same files again repairs it"
        ))),
    }
}
