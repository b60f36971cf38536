//! Each job's evidence against configurations, kept where it can be read without the jobs.

use farm_model::{CircumstanceKind, Evidence, Job, JobEvidence};

use super::batch::Batch;
use super::record::decode_all;
use super::{Store, StoreError, keys};

/// Evidence counts from this many of the jobs that have any.
const JOBS_READ: usize = 2000;

pub(super) fn add_evidence(batch: &mut Batch, job: &Job) {
    let signed = |own: &Evidence| Evidence {
        reason: own.reason.clone().with(CircumstanceKind::InEarlierJob, job.id.short()),
        job_number: job.number,
        ..own.clone()
    };
    let all = job.classes.iter().flat_map(|class| class.evidence());
    let evidence: Vec<_> = all.map(signed).collect();
    if !evidence.is_empty() {
        batch.put(keys::numbered(keys::EVIDENCE, job.number), JobEvidence { evidence });
    }
}

impl Store {
    /// Newest first.
    pub fn evidence(&self) -> Result<Vec<Evidence>, StoreError> {
        let _durable = self.syncing.read();
        let records = self.db.scan_prefix([keys::EVIDENCE]).values().rev().take(JOBS_READ);
        let jobs: Vec<JobEvidence> = decode_all(records)?;
        Ok(jobs.into_iter().flat_map(|job| job.evidence).collect())
    }
}
