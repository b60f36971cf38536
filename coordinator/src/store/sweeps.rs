//! Sweeps and their runs.

use std::fs;
use std::io::{self, Write};

use farm_files::Draft;
use farm_model::{JobId, Sweep, SweepRun};

use super::batch::Batch;
use super::error::at;
use super::record::decode_all;
use super::{Store, StoreError, keys};

impl Store {
    pub fn sweeps(&self) -> Result<Vec<Sweep>, StoreError> {
        let _durable = self.syncing.read();
        decode_all(self.db.scan_prefix([keys::SWEEP]).values())
    }

    pub fn sweep(&self, name: &str) -> Result<Option<Sweep>, StoreError> {
        let _durable = self.syncing.read();
        self.get(keys::named(keys::SWEEP, name))
    }

    /// The latest runs that are numbered below `before`, newest first.
    pub fn runs(
        &self,
        sweep: &str,
        before: u64,
        limit: usize,
    ) -> Result<Vec<SweepRun>, StoreError> {
        let _durable = self.syncing.read();
        let key = |number| keys::hashed_and_numbered(keys::RUN, sweep, number);
        decode_all(self.db.range(key(0)..key(before)).values().rev().take(limit))
    }

    pub fn run(&self, sweep: &str, number: u64) -> Result<Option<SweepRun>, StoreError> {
        let _durable = self.syncing.read();
        self.get(keys::hashed_and_numbered(keys::RUN, sweep, number))
    }

    pub fn latest_run(&self, sweep: &str) -> Result<Option<SweepRun>, StoreError> {
        Ok(self.runs(sweep, u64::MAX, 1)?.pop())
    }

    /// "sweep/number", or nothing for a job that was submitted by itself.
    pub fn night_of(&self, job: &JobId) -> Result<String, StoreError> {
        let night = self.db.get(keys::named(keys::NIGHT, job))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&night).into())
    }

    /// The night that a job belongs to, if any.
    pub fn run_of(&self, job: &JobId) -> Result<Option<SweepRun>, StoreError> {
        match self.night_of(job)?.split_once('/').map(|(sweep, number)| (sweep, number.parse())) {
            Some((sweep, Ok(number))) => self.run(sweep, number),
            _ => Ok(None),
        }
    }

    /// Stores a sweep and some of its runs together.
    pub fn put_sweep(&self, sweep: Sweep, runs: Vec<SweepRun>) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        for run in runs {
            for job in run.job_ids() {
                batch.insert(keys::named(keys::NIGHT, job), run.night().as_bytes());
            }
            batch.put(keys::hashed_and_numbered(keys::RUN, &sweep.name, run.number), run);
        }
        batch.put(keys::named(keys::SWEEP, &sweep.name), sweep);
        self.apply_if_room(batch)
    }

    /// The draft lies outside the folders that a backup copies.
    pub fn write_report(&self, run: &SweepRun, ending: &str, text: &str) -> Result<(), StoreError> {
        let folder = self.reports_folder(&run.sweep);
        let path = folder.join(format!("{}.{ending}", run.number));
        let write = || -> io::Result<()> {
            fs::create_dir_all(&folder)?;
            let draft = Draft::new_in(self.data_dir())?;
            draft.file().write_all(text.as_bytes())?;
            draft.persist(&path)
        };
        write().map_err(at(&path))
    }

    pub fn remove_sweep(&self, name: &str) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        batch.remove(keys::named(keys::SWEEP, name));
        self.apply_if_room(batch)
    }
}
