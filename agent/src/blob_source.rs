//! Where the files that work names come from.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use farm_proto::Connection;
use farm_proto::v1::Blob;
use farm_proto::v1::farm_client::FarmClient;
use farm_workload::model::Digest;

use crate::protocol::Failure;

/// While the coordinator is away there is nothing to do but wait for it.
const PAUSES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(500)).without_max_times();

pub enum BlobSource {
    Coordinator(Connection),
    /// Already in memory, for running a trial again locally.
    Given(HashMap<Digest, Vec<u8>>),
}

enum DownloadError {
    Disk(io::Error),
    NotFound,
    Network,
}

impl BlobSource {
    pub async fn write_to(&self, path: &Path, digest: &Digest) -> Result<(), Failure> {
        match self {
            Self::Given(blobs) => {
                let missing = || Failure::of_host("a file is missing", digest);
                let bytes = blobs.get(digest).ok_or_else(missing)?;
                std::fs::write(path, bytes).map_err(Failure::unwritable)
            }
            Self::Coordinator(channel) => {
                let download = (|| download(channel, digest, path)).retry(PAUSES);
                match download.when(|error| matches!(error, DownloadError::Network)).await {
                    Ok(()) => Ok(()),
                    Err(DownloadError::Disk(error)) => Err(Failure::unwritable(error)),
                    Err(DownloadError::NotFound | DownloadError::Network) => {
                        Err(Failure::of_host("the coordinator has lost a file", digest))
                    }
                }
            }
        }
    }
}

impl From<tonic::Status> for DownloadError {
    fn from(status: tonic::Status) -> Self {
        if status.code() == tonic::Code::NotFound { Self::NotFound } else { Self::Network }
    }
}

async fn download(channel: &Connection, digest: &Digest, path: &Path) -> Result<(), DownloadError> {
    let mut file = std::fs::File::create(path).map_err(DownloadError::Disk)?;
    let blob = Blob { digest: digest.to_string() };
    let mut chunks = FarmClient::new(channel.clone()).get_blob(blob).await?.into_inner();
    while let Some(chunk) = chunks.message().await? {
        file.write_all(&chunk.data).map_err(DownloadError::Disk)?;
    }
    Ok(())
}
