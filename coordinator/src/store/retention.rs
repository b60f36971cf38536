//! Removes old jobs' trials and logs. What they found stays: reports, winners and definitions.

use std::collections::HashSet;

use farm_proto::v1 as api;
use farm_workload::model::{Job, RunState, Stage};

use super::batch::Batch;
use super::read::number;
use super::write::encode;
use super::{Store, StoreError, keys};

/// Removed in one commit, which holds up the results of running jobs.
const RESULTS_PER_BATCH: usize = 2000;
/// A sweep's latest diff can be made again, and its next one has something to compare with.
const NIGHTS_KEPT: usize = 2;

/// With neither limit, everything is kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub age_ms: Option<u64>,
    /// For the results and logs of all jobs together.
    pub bytes: Option<u64>,
}

impl Store {
    /// Prunes the oldest jobs until both limits hold, or only protected jobs are left.
    pub fn retain(&self, limits: Retention, now: u64) -> Result<(), StoreError> {
        let size = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, bytes) = entry?;
            Ok((number(&key[1..])?, number(&bytes)?))
        };
        let sizes: Vec<_> =
            self.db.scan_prefix([keys::SIZE]).map(size).collect::<Result<_, StoreError>>()?;
        let mut total: u64 = sizes.iter().map(|(_, bytes)| bytes).sum();
        let mut baselines = HashSet::new();
        for sweep in self.sweeps()? {
            let runs = self.runs(&sweep.name, u64::MAX, 100)?;
            let kept = runs
                .iter()
                .filter(|run| run.has_results())
                .take(NIGHTS_KEPT)
                .chain(runs.iter().filter(|run| run.state == RunState::Running));
            baselines.extend(kept.flat_map(|run| &run.jobs).map(|job| job.job.clone()));
        }
        for (number, bytes) in sizes {
            let job = self.job(number)?;
            let Some(finished_at) = job.finished_at else { continue };
            let is_due = limits.bytes.is_some_and(|limit| total > limit)
                || limits.age_ms.is_some_and(|age| now.saturating_sub(finished_at) > age);
            let is_latest = || {
                Ok::<_, StoreError>(self.jobs_named(&job.name, u64::MAX, 1)?.first() == Some(&job))
            };
            // One that is marked already was cut short.
            if job.pruned || is_due && !baselines.contains(&job.id) && !is_latest()? {
                self.prune(job)?;
                total -= bytes;
            }
        }
        Ok(())
    }

    fn prune(&self, job: Job) -> Result<(), StoreError> {
        let (number, mut batch) = (job.number, Batch::default());
        batch.insert(
            keys::numbered(keys::JOB, number),
            encode::<api::Job>(Job { pruned: true, ..job }),
        );
        for (count, result) in (1..).zip(self.results(number, 0)) {
            let result = result?;
            // Set-up holds the kernel that `export` needs, and finals and checks are the evidence.
            if matches!(result.trial.stage(), Stage::Search | Stage::Test | Stage::Sample) {
                batch.remove(keys::test(number, &result));
                [keys::RESULT, keys::LOGS]
                    .into_iter()
                    .for_each(|kind| batch.remove(keys::of_result(kind, number, result.number)));
            }
            if count % RESULTS_PER_BATCH == 0 {
                self.apply_if_room(std::mem::take(&mut batch))?;
            }
        }
        for key in self.db.scan_prefix(keys::numbered(keys::UNFINISHED, number)).keys() {
            batch.remove(key?);
        }
        batch.remove(keys::numbered(keys::SIZE, number));
        self.apply_if_room(batch)
    }
}
