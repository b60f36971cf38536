//! Sweeps: starting their runs on time.
//!
//! Nothing is kept in memory. Each step reads the store and writes its outcome back, and a run
//! names its jobs' ids before it submits them, so a restart at any moment repeats nothing.

mod absences;
mod accept;
mod builds;
mod recheck;
mod reports;
mod run;
mod schedule;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use farm_model::selector::Selector;
use farm_model::{JobState, RunState, Sweep, SweepAction, SweepRun, WebhookFormat};
use farm_schedule::Schedule;
use tokio::sync::{OnceCell, watch};

pub use self::builds::ReadBuild;
use self::reports::RenderPage;
use crate::clock::wall_clock;
use crate::error::{RequestError, refuse};
use crate::services::{Devices, Jobs, NamedLocks, Storage};
use crate::store::{Store, StoreError};

const MAX_ENTRIES: usize = 100;
const MAX_SWEEPS: usize = 100;

fn schedule_of(sweep: &Sweep) -> Result<Option<Schedule>, RequestError> {
    Schedule::parse(&sweep.schedule, &sweep.time_zone)
        .map_err(|error| RequestError::Invalid(error.to_string()))
}

fn check(sweep: &Sweep) -> Result<(), String> {
    if !Sweep::is_name(&sweep.name) {
        return Err("a sweep's name is up to 64 letters, digits, `-` and `_`".into());
    }
    if !(1..=MAX_ENTRIES).contains(&sweep.entries.len()) || sweep.deadline_ms == 0 {
        return Err(format!("a sweep has from 1 to {MAX_ENTRIES} jobs, and a deadline"));
    }
    if !sweep.webhook.is_empty() && !webhook::is_address(&sweep.webhook) {
        return Err("a webhook is an http:// or https:// address".into());
    }
    WebhookFormat::named(&sweep.webhook_format)?;
    for (index, entry) in sweep.entries.iter().enumerate() {
        let request =
            entry.request.as_ref().ok_or_else(|| format!("`{:.80}` has no request", entry.name))?;
        if request.search.session.is_some() || request.wait_for_devices_ms > 0 {
            return Err(format!(
                "`{:.80}` is a session, or waits for devices; a sweep's jobs cannot",
                entry.name
            ));
        }
        request.check_drivers()?;
        Selector::parse(&request.selectors).map_err(|error| error.to_string())?;
        if sweep.entries[..index].iter().any(|other| other.name == entry.name) {
            return Err(format!("two jobs are named `{:.80}`", entry.name));
        }
    }
    Ok(())
}

#[derive(Clone)]
pub struct Sweeps {
    pub storage: Storage,
    pub jobs: Jobs,
    pub devices: Devices,
    pub dashboard_url: Arc<OnceCell<String>>,
    /// A night as a page that needs no server.
    pub render_page: RenderPage,
    pub read_build: ReadBuild,
    pub keeps_schedules: bool,
    /// Runs wait this long after a restart for agents to come back, or all would be absent.
    pub settling_time: Duration,
    /// A sweep's is held while it or one of its runs changes.
    pub locks: NamedLocks,
    /// Changes when any sweep or run has been written.
    pub changes: watch::Sender<()>,
}

impl Sweeps {
    async fn save(&self, sweep: &Sweep, runs: Vec<SweepRun>) -> Result<(), RequestError> {
        let sweep = sweep.clone();
        let render_page = self.render_page;
        // The files come first, so that whoever sees the record finds them.
        let put = move |store: &Store| {
            runs.iter().for_each(|run| reports::write(store, run, render_page));
            store.put_sweep(sweep, runs.clone()).inspect_err(|_| {
                let stored =
                    runs.iter().filter_map(|run| store.run(&run.sweep, run.number).ok()?);
                stored.for_each(|run| reports::write(store, &run, render_page));
            })
        };
        self.write(put).await
    }

    /// The write announces itself, since it goes on even if its caller hangs up.
    async fn write(
        &self,
        write: impl FnOnce(&Store) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), RequestError> {
        let changes = self.changes.clone();
        self.storage.with(move |store| write(store).map(|()| changes.send_replace(()))).await
    }

    fn next_due(&self, sweep: &Sweep) -> Result<Option<u64>, RequestError> {
        let schedule = schedule_of(sweep)?.filter(|_| !sweep.paused && self.keeps_schedules);
        Ok(schedule.and_then(|schedule| schedule.next_after(wall_clock())))
    }

    pub async fn put(&self, mut sweep: Sweep) -> Result<Sweep, RequestError> {
        check(&sweep).map_err(RequestError::Invalid)?;
        let read_build = self.read_build;
        let with_shared_paths = move || {
            builds::keep_shared_paths(&mut sweep, read_build);
            sweep
        };
        let mut sweep = tokio::task::spawn_blocking(with_shared_paths).await?;
        let _alone = self.locks.lock(&sweep.name).await;
        // No sweep has the empty name. Its lock keeps the count of sweeps steady.
        let _counting = self.locks.lock("").await;
        let _kept = self.storage.keep_blobs().await;
        let known = self.storage.with(|store| store.sweeps()).await?;
        let old = known.iter().find(|old| old.name == sweep.name);
        if old.is_none() && known.len() >= MAX_SWEEPS {
            refuse!(LimitReached, "there are {MAX_SWEEPS} sweeps already");
        }
        (sweep.paused, sweep.unsettled) =
            old.map(|old| (old.paused, old.unsettled.clone())).unwrap_or_default();
        // What a new build no longer runs is missed, as it would not be after a change of the jobs.
        let same_jobs = old.filter(|old| builds::differ_only_in_builds(old, &sweep));
        sweep.updated_at = same_jobs.map_or_else(wall_clock, |old| old.updated_at);
        sweep.next_due = self.next_due(&sweep)?;
        self.save(&sweep, Vec::new()).await.map(|()| sweep)
    }

    pub async fn control(&self, name: &str, action: SweepAction) -> Result<Sweep, RequestError> {
        let _alone = self.locks.lock(name).await;
        let mut sweep = self.storage.sweep(name).await?;
        if action != SweepAction::Remove {
            sweep.paused = action == SweepAction::Pause;
            sweep.next_due = self.next_due(&sweep)?;
            return self.save(&sweep, Vec::new()).await.map(|()| sweep);
        }
        if let Some(mut run) = self.current_run(&sweep).await? {
            for job in run.jobs.iter_mut().filter(|job| !job.state.is_finished()) {
                let cancelled = self.jobs.steer(&job.job, JobState::Cancelled).await;
                job.state = cancelled.map_or(JobState::Cancelled, |job| job.state);
            }
            for recheck in run.jobs.iter().flat_map(|own| &own.rechecks) {
                drop(self.jobs.steer(&recheck.job, JobState::Cancelled).await);
            }
            (run.state, run.note, run.finished_at) =
                (RunState::Skipped, "its sweep was removed".into(), Some(wall_clock()));
            self.save(&sweep, vec![run]).await?;
        }
        let name = sweep.name.clone();
        self.write(move |store| store.remove_sweep(&name)).await.map(|()| sweep)
    }

    async fn unsettled_runs(&self, sweep: &Sweep) -> Result<Vec<SweepRun>, RequestError> {
        let name = sweep.name.clone();
        let numbers = sweep.unsettled.clone();
        let read = move |store: &Store| {
            numbers.iter().filter_map(|number| store.run(&name, *number).transpose()).collect()
        };
        self.storage.with(read).await
    }

    async fn current_run(&self, sweep: &Sweep) -> Result<Option<SweepRun>, RequestError> {
        Ok(self.unsettled_runs(sweep).await?.into_iter().find(|run| run.state == RunState::Running))
    }

    pub async fn start_run_now(&self, name: &str) -> Result<SweepRun, RequestError> {
        let _alone = self.locks.lock(name).await;
        let mut sweep = self.storage.sweep(name).await?;
        if let Some(going) = self.current_run(&sweep).await? {
            refuse!(WrongState, "{} is still running", going.night());
        }
        self.begin_run(&mut sweep, RunState::Running, String::new()).await
    }
}
