//! A job as files, as `farm export` writes them.

use std::sync::Arc;

use farm_model::text::TRIALS_REMOVED;
use farm_model::{Digest, ExportFormat, Job, TrialResult};
use farm_report::repro::Repro;
use farm_report::{File, StoredJob, export};
use tokio::sync::Semaphore;

use super::Storage;
use crate::error::{RequestError, refuse};
use crate::store::{Store, StoreError};

/// Making one holds all of a job's results in memory, so further requests wait.
const MADE_AT_ONCE: usize = 2;
/// A repro folder's inputs and right answers are worked out in memory.
const MAX_REPRO_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Exports {
    storage: Storage,
    permits: Arc<Semaphore>,
}

pub struct Export {
    /// What the files leave out.
    pub notes: Vec<String>,
    pub files: Vec<File>,
}

impl Exports {
    pub fn new(storage: Storage) -> Self {
        Self { storage, permits: Arc::new(Semaphore::new(MADE_AT_ONCE)) }
    }

    pub async fn make(&self, job: Job, format: ExportFormat) -> Result<Export, RequestError> {
        let permit = self.permits.clone().acquire_owned().await.or(Err(RequestError::Stopping))?;
        let make = move |store: &Store| {
            // The work goes on even if its caller leaves, so it holds the permit itself.
            let _permit = permit;
            let mut notes = Vec::from_iter(job.pruned.then(|| TRIALS_REMOVED.to_owned()));
            let stored = read(store, job, export::needs_logs(format))?;
            let files = export::files(&stored, format, |note| notes.push(note)).map_err(refusal)?;
            Ok::<_, RequestError>(Export { notes, files })
        };
        self.storage.with(make).await
    }

    /// The folder that `farm repro` writes.
    pub async fn repro(&self, job: Job, trial: u64) -> Result<Vec<File>, RequestError> {
        let permit = self.permits.clone().acquire_owned().await.or(Err(RequestError::Stopping))?;
        let make = move |store: &Store| {
            let _permit = permit;
            let stored = read(store, job, true)?;
            let repro = Repro::of(&stored, trial).map_err(refusal)?;
            if repro.data_bytes() > MAX_REPRO_BYTES {
                let limit = MAX_REPRO_BYTES >> 20;
                let id = stored.job.id.short();
                refuse!(
                    LimitReached,
                    "its buffers hold more than {limit} MiB; get it with `farm repro {id} {trial}`"
                );
            }
            let blob = |digest: Digest| store.blobs.get(&digest).map(|bytes| (digest, bytes));
            let blobs = repro.missing_blobs().into_iter().map(blob).collect::<Result<_, _>>()?;
            Ok(repro.files(blobs))
        };
        self.storage.with(make).await
    }
}

fn read(store: &Store, job: Job, with_logs: bool) -> Result<StoredJob, StoreError> {
    let mut results: Vec<TrialResult> = store.results(job.number, 0).collect::<Result<_, _>>()?;
    if with_logs {
        results.iter_mut().try_for_each(|result| store.add_logs(job.number, result))?;
    }
    Ok(StoredJob { definition: store.definition(job.number)?, results, job })
}

fn refusal(error: farm_report::Error) -> RequestError {
    use farm_report::Error::*;
    let message = error.to_string();
    match error {
        WrongFormat(_) => RequestError::Invalid(message),
        NoSuchTrial { .. } | NoFinding { .. } => RequestError::NotFound(message),
        NoWinner { .. }
        | NoFindings(_)
        | farm_report::Error::Pruned(_)
        | NoSource
        | Spec(_)
        | CannotRun(_) => RequestError::WrongState(message),
        Csv(_) | Xml(_) => RequestError::Internal(message),
    }
}
