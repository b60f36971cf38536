//! Uploads, downloads and backups.

use std::io::Write;
use std::path::Path;

use farm_proto::CHUNK_BYTES;
use farm_proto::v1::{BackupRequest, Blob, Chunk};
use farm_workload::model::Digest;

use crate::client::Client;
use crate::disk::persist;
use crate::error::Error;

impl Client {
    /// The farm keeps each under its digest.
    pub async fn upload(&self, blobs: Vec<Vec<u8>>) -> Result<(), Error> {
        for bytes in blobs {
            let starts = (0..bytes.len()).step_by(CHUNK_BYTES);
            let chunk = move |start: usize| Chunk {
                data: bytes[start..bytes.len().min(start + CHUNK_BYTES)].to_vec(),
            };
            self.farm_api().put_blob(tokio_stream::iter(starts.map(chunk))).await?;
        }
        Ok(())
    }

    pub async fn download(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let request = Blob { digest: digest.to_string() };
        let (mut chunks, mut bytes) =
            (self.farm_api().get_blob(request).await?.into_inner(), Vec::new());
        while let Some(chunk) = chunks.message().await? {
            bytes.extend(chunk.data);
        }
        Ok(bytes)
    }

    /// Returns the backup's size. An earlier one at `path` stays until this is whole and on disk.
    pub async fn save_backup(&self, path: &Path) -> Result<usize, Error> {
        let path = &std::path::absolute(path).map_err(Error::at(path))?;
        if path.exists() && !path.is_file() {
            return Err(Error::Setting(format!("{} is not a file", path.display())));
        }
        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::NamedTempFile::new_in(folder).map_err(Error::at(folder))?;
        let (mut chunks, mut bytes) =
            (self.farm_api().backup(BackupRequest {}).await?.into_inner(), 0);
        while let Some(chunk) = chunks.message().await? {
            file.write_all(&chunk.data).map_err(Error::at(path))?;
            bytes += chunk.data.len();
        }
        persist(file, path).map_err(Error::at(path)).map(|()| bytes)
    }
}
