//! Uploads, downloads and backups.

use std::io::{self, Write};
use std::path::Path;

use farm_proto::CHUNK_BYTES;
use farm_proto::v1::{BackupRequest, Blob, Blobs, CheckStoreRequest, Chunk};
use farm_workload::model::{Digest, StoreCheck};
use farm_workload::spec::bundle::ArraySource;
use tokio_stream::Stream;

use crate::client::Client;
use crate::disk::persist;
use crate::error::Error;

/// A piece that cannot be read ends the upload, whose digest then shows it.
fn chunks_of(array: &ArraySource) -> Option<impl Stream<Item = Chunk> + Send + use<>> {
    let pieces = array.open().ok()?.map_while(Result::ok);
    Some(tokio_stream::iter(pieces.flat_map(|piece| {
        Vec::from_iter(piece.chunks(CHUNK_BYTES).map(|data| Chunk { data: data.into() }))
    })))
}

impl Client {
    /// Sends those that the farm lacks. It keeps each under its digest.
    pub async fn upload(&self, arrays: &[ArraySource]) -> Result<(), Error> {
        let mut missing: Vec<_> = arrays.iter().map(|array| array.digest.to_string()).collect();
        if !missing.is_empty() {
            match self.farm_api().find_missing_blobs(Blobs { digests: missing.clone() }).await {
                Err(older) if older.code() == tonic::Code::Unimplemented => {}
                answer => missing = answer?.into_inner().digests,
            }
        }
        for array in arrays {
            if missing.extract_if(.., |digest| **digest == *array.digest).count() == 0 {
                continue;
            }
            let changed = || {
                Error::at(&array.path)(io::Error::other("it changed while it was being submitted"))
            };
            let chunks = chunks_of(array).ok_or_else(changed)?;
            if self.farm_api().put_blob(chunks).await?.into_inner().digest != *array.digest {
                return Err(changed());
            }
        }
        Ok(())
    }

    pub async fn check_store(&self) -> Result<StoreCheck, Error> {
        super::decode(self.farm_api().check_store(CheckStoreRequest {}).await?)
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
