//! Decides which old jobs lose their arrays, their trials and logs, or everything.

use std::collections::{HashMap, HashSet};

use farm_model::{Job, JobId, RunState, SweepRun};

use super::batch::Batch;
use super::collect::JobBlobs;
use super::read::number;
use super::record::decode;
use super::{Store, StoreError, keys};

/// A sweep's latest diff can be made again, and its next one has something to compare with.
const NIGHTS_KEPT: usize = 2;

/// With no limit, everything is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    pub age_ms: Option<u64>,
    /// For the results, logs and arrays of all jobs together.
    pub bytes: Option<u64>,
    /// After this, nothing of a job or a night is kept.
    pub delete_after_ms: Option<u64>,
}

fn is_past(limit_ms: Option<u64>, since: u64, now: u64) -> bool {
    limit_ms.is_some_and(|limit| now.saturating_sub(since) > limit)
}

impl Store {
    /// Works from the oldest job until the limits hold, or only protected jobs are left.
    pub fn retain(&self, limits: Retention, now: u64) -> Result<(), StoreError> {
        if limits == Retention::default() {
            return Ok(());
        }
        let _alone = self.removing.lock();
        let jobs = self.blobs_of_jobs()?;
        let of_sweeps = self.arrays_of_sweeps()?;
        let mut sizes = self.blobs.sizes()?;
        let mut users = HashMap::<_, usize>::new();
        // No job's going would free these.
        sizes.retain(|digest, _| !of_sweeps.contains(digest));
        for array in jobs.iter().flat_map(JobBlobs::arrays) {
            *users.entry(array).or_default() += 1;
        }
        let of_trials = self.db.scan_prefix([keys::SIZE]).values().map(|size| number(&size?));
        let mut total = of_trials.sum::<Result<u64, _>>()?
            + users.keys().filter_map(|digest| sizes.get(*digest)).sum::<u64>();
        let (baselines, mut kept_nights) = self.jobs_of_kept_nights()?;
        for blobs in &jobs {
            let size = self.size_of(blobs.job)?;
            if size.is_none() && blobs.arrays().next().is_none() && limits.delete_after_ms.is_none()
            {
                continue;
            }
            let job = self.job(blobs.job)?;
            let Some(finished_at) = job.finished_at else { continue };
            let is_expired = is_past(limits.delete_after_ms, finished_at, now);
            let is_due = |total| {
                is_expired
                    || limits.bytes.is_some_and(|limit| total > limit)
                    || is_past(limits.age_ms, finished_at, now)
            };
            let was_due = is_due(total);
            if was_due && blobs.arrays().next().is_some() {
                let mut batch = Batch::default();
                batch.insert(keys::numbered(keys::WITHOUT_ARRAYS, job.number), &[]);
                self.apply_even_if_full(batch)?;
                for array in blobs.arrays() {
                    let left = users.entry(array).and_modify(|count| *count -= 1).or_default();
                    total -= sizes.get(array).filter(|_| *left == 0).unwrap_or(&0);
                }
            }
            let may_go = was_due && !baselines.contains(&job.id) && !self.is_latest(&job)?;
            if may_go && is_expired {
                self.delete(job)?;
            // One that is marked already was cut short.
            } else if size.is_some() && (job.pruned || may_go && is_due(total)) {
                self.prune(job)?;
            } else {
                continue;
            }
            total = total.saturating_sub(size.unwrap_or(0));
        }
        let runs = self.db.scan_prefix([keys::RUN]).values();
        for record in runs.filter(|_| limits.delete_after_ms.is_some()) {
            let run: SweepRun = decode(&record?)?;
            let is_expired =
                run.finished_at.is_some_and(|time| is_past(limits.delete_after_ms, time, now));
            if is_expired && !kept_nights.remove(&run.night()) {
                self.delete_run(&run)?;
            }
        }
        Ok(())
    }

    /// The bytes of a job's results and logs. `None` if it has none, or they have been removed.
    pub(super) fn size_of(&self, job: u64) -> Result<Option<u64>, StoreError> {
        self.db.get(keys::numbered(keys::SIZE, job))?.map(|size| number(&size)).transpose()
    }

    fn is_latest(&self, job: &Job) -> Result<bool, StoreError> {
        Ok(self.jobs_named(&job.name, u64::MAX, 1)?.first() == Some(job))
    }

    /// With those nights' names. The very last is among them, since the next takes its number from it.
    fn jobs_of_kept_nights(&self) -> Result<(HashSet<JobId>, HashSet<String>), StoreError> {
        let mut jobs = HashSet::new();
        let mut nights = HashSet::new();
        for sweep in self.sweeps()? {
            let runs = self.runs(&sweep.name, u64::MAX, 100)?;
            let is_open = |run: &&SweepRun| {
                run.state == RunState::Running || sweep.unsettled.contains(&run.number)
            };
            let compared = runs.iter().filter(|run| run.has_results()).take(NIGHTS_KEPT);
            for run in compared.chain(runs.iter().filter(is_open)).chain(runs.first()) {
                jobs.extend(run.job_ids().cloned());
                nights.insert(run.night());
            }
        }
        Ok((jobs, nights))
    }
}
