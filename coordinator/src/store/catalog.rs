//! What there is to search: a line for each job, and the name of each test.
//!
//! It is kept in memory, since a job's record is large and a test's key holds only a hash of its name.
//! It is read from the store when it is first wanted, and every commit keeps it up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use farm_expr::describe;
use farm_model::{DeviceId, Job, JobKind, JobState, TrialKey};
use farm_proto::v1 as api;

use super::batch::Batch;
use super::read::{decode, number};
use super::{Store, StoreError, keys, locked};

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

impl JobEntry {
    fn of(job: &Job) -> Self {
        let models = job.classes.iter().map(|class| class.info.label());
        let problems = job
            .classes
            .iter()
            .flat_map(|class| class.shapes())
            .map(|shape| describe(&shape.problem));
        let words: BTreeSet<_> = models.chain(problems).collect();
        Self {
            name: job.name.clone(),
            state: job.state,
            kind: job.kind(),
            devices: job
                .classes
                .iter()
                .flat_map(|class| class.devices.iter().chain(&class.members))
                .cloned()
                .collect(),
            words: format!(
                "{} {} {} {}",
                job.id,
                job.name,
                job.owner,
                Vec::from_iter(words).join(" ")
            )
            .to_lowercase(),
        }
    }
}

impl Store {
    pub fn with_catalog<T>(&self, look: impl FnOnce(&Catalog) -> T) -> Result<T, StoreError> {
        let mut is_read = locked(&self.catalog.is_read);
        if !*is_read {
            self.catalog.is_wanted.store(true, Ordering::SeqCst);
            self.read_catalog()?;
            *is_read = true;
        }
        drop(is_read);
        Ok(look(&locked(&self.catalog.catalog)))
    }

    fn read_catalog(&self) -> Result<(), StoreError> {
        for key in self.db.scan_prefix([keys::JOB]).keys() {
            // No commit may fall between reading a job and listing it.
            let _durable = self.durable();
            if let Some(bytes) = self.db.get(key?)? {
                let job: Job = decode::<api::Job, _>(&bytes)?;
                locked(&self.catalog.catalog).jobs.insert(job.number, JobEntry::of(&job));
            }
        }
        // Downwards, one key for each test: that of its latest result.
        let mut end = vec![keys::TEST + 1];
        while let Some((key, trial)) =
            self.db.range(vec![keys::TEST]..end).next_back().transpose()?
        {
            let result = self.result(number(&key[keys::HASHED_BYTES..])?, number(&trial)?)?;
            locked(&self.catalog.catalog).tests.extend(result.map(|result| result.trial.key));
            end = key[..keys::HASHED_BYTES].into();
        }
        Ok(())
    }

    pub(super) fn catalog_tests(&self, names: Vec<TrialKey>) {
        if self.catalog.is_wanted.load(Ordering::SeqCst) {
            locked(&self.catalog.catalog).tests.extend(names);
        }
    }

    pub(super) fn catalog_jobs(&self, applied: &Batch) -> Result<(), StoreError> {
        let jobs = applied.0.iter().filter(|(key, _)| key.starts_with(&[keys::JOB]));
        for (key, value) in jobs.filter(|_| self.catalog.is_wanted.load(Ordering::SeqCst)) {
            let job: Option<Job> =
                value.as_ref().map(|bytes| decode::<api::Job, _>(bytes)).transpose()?;
            let jobs = &mut locked(&self.catalog.catalog).jobs;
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
        let _durable = self.durable();
        let stored = numbers
            .iter()
            .filter_map(|number| self.db.get(keys::numbered(keys::JOB, *number)).transpose());
        stored.map(|bytes| decode::<api::Job, _>(&bytes?)).collect()
    }
}
