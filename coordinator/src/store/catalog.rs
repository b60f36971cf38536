//! What there is to search: a line for each job, and the name of each test.
//!
//! It is kept in memory, since a job's record is large and a test's key holds only a hash of its name.
//! It is read from the store when it is first wanted, and every commit keeps it up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use farm_expr::describe;
use farm_model::{DeviceId, Job, JobKind, JobState, TrialKey};
use parking_lot::Mutex;

use super::batch::Batch;
use super::read::number;
use super::record::decode;
use super::{Store, StoreError, keys};

#[derive(Default)]
pub struct Catalog {
    pub jobs: BTreeMap<u64, JobEntry>,
    /// Retention may have removed all results of some.
    pub tests: BTreeSet<TrialKey>,
}

pub struct JobEntry {
    pub name: String,
    pub state: JobState,
    pub kind: Option<JobKind>,
    pub devices: BTreeSet<DeviceId>,
    /// Its id, name, owner, models and problems, in lower case.
    pub words: String,
}

#[derive(Default)]
pub struct LazyCatalog {
    catalog: Mutex<Catalog>,
    is_wanted: AtomicBool,
    is_read: Mutex<bool>,
}

impl Catalog {
    /// The names of the tuning jobs.
    pub fn kernels(&self) -> BTreeSet<String> {
        let tuning = self.jobs.values().filter(|job| job.kind == Some(JobKind::Tuning));
        tuning.map(|job| job.name.clone()).collect()
    }
}

impl JobEntry {
    fn of(job: &Job) -> Self {
        let models = job.classes.iter().map(|class| class.info.label());
        let shapes = job.classes.iter().flat_map(|class| class.shapes());
        let problems = shapes.map(|shape| describe(&shape.problem));
        let words = Vec::from_iter(BTreeSet::from_iter(models.chain(problems))).join(" ");
        let devices =
            job.classes.iter().flat_map(|class| class.devices.iter().chain(&class.members));
        Self {
            name: job.name.clone(),
            state: job.state,
            kind: job.kind(),
            devices: devices.cloned().collect(),
            words: format!("{} {} {} {words}", job.id, job.name, job.owner).to_lowercase(),
        }
    }
}

impl Store {
    pub fn with_catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> Result<T, StoreError> {
        let mut is_read = self.catalog.is_read.lock();
        if !*is_read {
            self.catalog.is_wanted.store(true, Ordering::SeqCst);
            self.read_catalog()?;
            *is_read = true;
        }
        drop(is_read);
        Ok(look(&self.catalog.catalog.lock()))
    }

    fn read_catalog(&self) -> Result<(), StoreError> {
        for key in self.db.scan_prefix([keys::JOB]).keys() {
            // No commit may fall between reading a job and listing it.
            let _durable = self.syncing.read();
            if let Some(job) = self.get::<Job>(key?.to_vec())? {
                self.catalog.catalog.lock().jobs.insert(job.number, JobEntry::of(&job));
            }
        }
        // Downwards, one key for each test: that of its latest result.
        let mut end = vec![keys::TEST + 1];
        while let Some((key, trial)) =
            self.db.range(vec![keys::TEST]..end).next_back().transpose()?
        {
            let result = self.result(number(&key[keys::HASHED_BYTES..])?, number(&trial)?)?;
            self.catalog.catalog.lock().tests.extend(result.map(|result| result.trial.key));
            end = key[..keys::HASHED_BYTES].into();
        }
        Ok(())
    }

    pub(super) fn catalog_tests(&self, names: Vec<TrialKey>) {
        if self.catalog.is_wanted.load(Ordering::SeqCst) {
            self.catalog.catalog.lock().tests.extend(names);
        }
    }

    pub(super) fn catalog_jobs(&self, applied: &Batch) -> Result<(), StoreError> {
        let jobs = applied.0.iter().filter(|(key, _)| key.starts_with(&[keys::JOB]));
        for (key, value) in jobs.filter(|_| self.catalog.is_wanted.load(Ordering::SeqCst)) {
            let job: Option<Job> = value.as_ref().map(|bytes| decode(bytes)).transpose()?;
            let jobs = &mut self.catalog.catalog.lock().jobs;
            let number = number(&key[1..])?;
            match job {
                Some(job) => jobs.insert(number, JobEntry::of(&job)),
                None => jobs.remove(&number),
            };
        }
        Ok(())
    }

    /// Those of these jobs that are still there.
    pub fn jobs_numbered(&self, numbers: &[u64]) -> Result<Vec<Job>, StoreError> {
        let _durable = self.syncing.read();
        let job = |number: &u64| self.get(keys::numbered(keys::JOB, *number)).transpose();
        numbers.iter().filter_map(job).collect()
    }
}
