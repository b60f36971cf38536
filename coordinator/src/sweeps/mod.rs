//! Sweeps: starting their runs on time, and the other upkeep that goes by the wall clock.
//!
//! Nothing is kept in memory. Each step reads the store and writes its outcome back, and a run
//! names its jobs' ids before it submits them, so a restart at any moment repeats nothing.

pub mod report;
mod run;
mod webhook;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use farm_workload::model::{JobState, RunState, Sweep, SweepAction, SweepRun};
use farm_workload::schedule::Schedule;
use farm_workload::selector::Selector;
use tonic::Status;

use crate::Coordinator;
use crate::engine::wall_clock;

const STEP_EVERY: Duration = Duration::from_millis(250);
const RETENTION_EVERY: Duration = Duration::from_secs(600);
const MAX_ENTRIES: usize = 100;
const MAX_SWEEPS: usize = 100;

fn schedule(sweep: &Sweep) -> Result<Option<Schedule>, Status> {
    Schedule::parse(&sweep.schedule, &sweep.time_zone)
        .map_err(|error| Status::invalid_argument(error.to_string()))
}

/// A clock that ran far ahead for a while leaves a time that would stop the sweep until then. A
/// small step back leaves one at most one run ahead, and must not repeat that run.
fn was_set_by_a_wrong_clock(sweep: &Sweep, due: u64) -> bool {
    let second = |schedule: Schedule| schedule.next_after(schedule.next_after(wall_clock())?);
    schedule(sweep).ok().flatten().and_then(second).is_some_and(|second| second < due)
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
    for (index, entry) in sweep.entries.iter().enumerate() {
        let request =
            entry.request.as_ref().ok_or_else(|| format!("`{:.80}` has no request", entry.name))?;
        Selector::parse(&request.selectors).map_err(|error| error.to_string())?;
        if sweep.entries[..index].iter().any(|other| other.name == entry.name) {
            return Err(format!("two jobs are named `{:.80}`", entry.name));
        }
    }
    Ok(())
}

impl Coordinator {
    pub(crate) async fn sweep(&self, name: &str) -> Result<Sweep, Status> {
        let own = name.to_owned();
        let found = self.with_store(move |store| store.sweep(&own)).await?;
        found.ok_or_else(|| {
            Status::not_found(format!("no sweep `{name:.80}`; see `farm sweep list`"))
        })
    }

    async fn save(&self, sweep: &Sweep, runs: Vec<SweepRun>) -> Result<(), Status> {
        let sweep = sweep.clone();
        self.with_store(|store| store.put_sweep(sweep, runs)).await
    }

    fn next_due(&self, sweep: &Sweep) -> Result<Option<u64>, Status> {
        let schedule = schedule(sweep)?.filter(|_| !sweep.paused && !self.settings.is_embedded);
        Ok(schedule.and_then(|schedule| schedule.next_after(wall_clock())))
    }

    pub(crate) async fn add_sweep(&self, mut sweep: Sweep) -> Result<Sweep, Status> {
        check(&sweep).map_err(Status::invalid_argument)?;
        let _alone = self.sweeping.lock().await;
        let known = self.with_store(|store| store.sweeps()).await?;
        let old = known.iter().find(|old| old.name == sweep.name);
        if old.is_none() && known.len() >= MAX_SWEEPS {
            return Err(Status::resource_exhausted(format!(
                "there are {MAX_SWEEPS} sweeps already"
            )));
        }
        (sweep.paused, sweep.unsettled) =
            old.map(|old| (old.paused, old.unsettled.clone())).unwrap_or_default();
        (sweep.updated_at, sweep.next_due) = (wall_clock(), self.next_due(&sweep)?);
        self.save(&sweep, Vec::new()).await.map(|()| sweep)
    }

    pub(crate) async fn control_sweep(
        &self,
        name: &str,
        action: SweepAction,
    ) -> Result<Sweep, Status> {
        let _alone = self.sweeping.lock().await;
        let mut sweep = self.sweep(name).await?;
        if action != SweepAction::Remove {
            sweep.paused = action == SweepAction::Pause;
            sweep.next_due = self.next_due(&sweep)?;
            return self.save(&sweep, Vec::new()).await.map(|()| sweep);
        }
        if let Some(mut run) = self.current_run(&sweep).await? {
            for job in run.jobs.iter_mut().filter(|job| !job.state.is_finished()) {
                job.state = self
                    .steer(&job.job, JobState::Cancelled)
                    .await
                    .map_or(JobState::Cancelled, |job| job.state);
            }
            (run.state, run.note, run.finished_at) =
                (RunState::Skipped, "its sweep was removed".into(), Some(wall_clock()));
            self.save(&sweep, vec![run]).await?;
        }
        let name = sweep.name.clone();
        self.with_store(move |store| store.remove_sweep(&name)).await.map(|()| sweep)
    }

    async fn unsettled_runs(&self, sweep: &Sweep) -> Result<Vec<SweepRun>, Status> {
        let (name, numbers) = (sweep.name.clone(), sweep.unsettled.clone());
        self.with_store(move |store| {
            numbers.iter().filter_map(|n| store.run(&name, *n).transpose()).collect()
        })
        .await
    }

    async fn current_run(&self, sweep: &Sweep) -> Result<Option<SweepRun>, Status> {
        Ok(self.unsettled_runs(sweep).await?.into_iter().find(|run| run.state == RunState::Running))
    }

    pub(crate) async fn start_run_now(&self, name: &str) -> Result<SweepRun, Status> {
        let _alone = self.sweeping.lock().await;
        let mut sweep = self.sweep(name).await?;
        if let Some(going) = self.current_run(&sweep).await? {
            return Err(Status::failed_precondition(format!("{} is still running", going.night())));
        }
        self.begin_run(&mut sweep, RunState::Running, String::new()).await
    }

    pub(crate) async fn run_sweeps(&self) -> Infallible {
        let started = Instant::now();
        // Runs wait for agents to come back after a restart, or all devices would be absent.
        let settling = Duration::from_millis(self.settings.scheduling.agent_timeout_ms);
        let mut last_error = String::new();
        loop {
            tokio::time::sleep(STEP_EVERY).await;
            let sweeps = self.with_store(|store| store.sweeps()).await.unwrap_or_default();
            let is_due = |sweep: &Sweep| {
                started.elapsed() >= settling
                    && sweep.next_due.is_some_and(|due| {
                        due <= wall_clock() || was_set_by_a_wrong_clock(sweep, due)
                    })
            };
            for sweep in sweeps.iter().filter(|sweep| is_due(sweep) || !sweep.unsettled.is_empty())
            {
                let _alone = self.sweeping.lock().await;
                let stepped = async {
                    let mut sweep = self.sweep(&sweep.name).await?;
                    for run in self.unsettled_runs(&sweep).await? {
                        self.advance_run(&mut sweep, run).await?;
                    }
                    if is_due(&sweep) { self.keep_schedule(&mut sweep).await } else { Ok(()) }
                };
                if let Err(status) = stepped.await
                    && last_error != status.message()
                {
                    last_error = status.message().into();
                    tracing::warn!(sweep = sweep.name, "{last_error}");
                }
            }
        }
    }

    async fn keep_schedule(&self, sweep: &mut Sweep) -> Result<(), Status> {
        let (Some(schedule), Some(due_at)) = (schedule(sweep)?, sweep.next_due) else {
            return Ok(());
        };
        if due_at > wall_clock() {
            sweep.next_due = schedule.next_after(wall_clock());
            return self.save(sweep, Vec::new()).await;
        }
        let due = schedule.catch_up(due_at, wall_clock(), sweep.deadline_ms);
        let since = farm_workload::text::date(due_at);
        if let Some(going) = self.current_run(sweep).await? {
            sweep.next_due = due.next;
            let name = sweep.name.clone();
            let latest = self.with_store(move |store| store.runs(&name, u64::MAX, 1)).await?;
            // One record stands for all the times that one run overlaps.
            if latest.first().is_some_and(|run| run.state == RunState::Skipped) {
                return self.save(sweep, Vec::new()).await;
            }
            return self
                .begin_run(
                    sweep,
                    RunState::Skipped,
                    format!("{} was still running at {since}", going.night()),
                )
                .await
                .map(drop);
        }
        sweep.next_due = due.next;
        if due.missed {
            self.begin_run(
                sweep,
                RunState::Missed,
                format!("the coordinator was not running at {since}"),
            )
            .await?;
        }
        if due.start {
            self.begin_run(sweep, RunState::Running, String::new()).await?;
        }
        Ok(())
    }

    pub(crate) async fn apply_retention(&self) -> Infallible {
        let limits = self.settings.retention;
        loop {
            if (limits.age_ms.is_some() || limits.bytes.is_some())
                && let Err(status) =
                    self.with_store(move |store| store.retain(limits, wall_clock())).await
            {
                tracing::warn!("retention failed: {}", status.message());
            }
            tokio::time::sleep(RETENTION_EVERY).await;
        }
    }
}
