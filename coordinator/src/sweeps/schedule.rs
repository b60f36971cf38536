//! Starts runs when they are due, and moves on those that are going.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use farm_model::{RunState, Sweep, SweepRun};
use farm_schedule::Schedule;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Sweeps, schedule_of};
use crate::clock::{next_of, wait_until, wall_clock};
use crate::error::RequestError;

/// After a failed step. Nothing announces that a full disk has room again.
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// What a sweep waits for after a step, besides a change to itself.
struct Wait {
    /// By the wall clock.
    until: Option<u64>,
    for_jobs: bool,
}

/// When a run is overdue, or its webhook is to be tried.
fn next_time_of(run: &SweepRun, sweep: &Sweep) -> Option<u64> {
    match run.state {
        RunState::Running => Some((run.started_at + 1).saturating_add(sweep.deadline_ms)),
        _ => run.webhook.as_ref()?.next_try,
    }
}

/// A clock that ran far ahead for a while leaves a time that would stop the sweep until then. A
/// small step back leaves one at most one run ahead, and must not repeat that run.
fn was_set_by_a_wrong_clock(sweep: &Sweep, due: u64) -> bool {
    let second = |schedule: Schedule| schedule.next_after(schedule.next_after(wall_clock())?);
    schedule_of(sweep).ok().flatten().and_then(second).is_some_and(|second| second < due)
}

fn is_due(sweep: &Sweep) -> bool {
    sweep.next_due.is_some_and(|due| due <= wall_clock() || was_set_by_a_wrong_clock(sweep, due))
}

impl Sweeps {
    /// Each sweep steps in a task of its own, since admitting one of its jobs may take long.
    pub async fn keep_running(&self) -> Infallible {
        let settled_at = Instant::now() + self.settling_time;
        let mut changes = self.changes.subscribe();
        let mut followed = HashSet::new();
        let mut tasks = JoinSet::new();
        loop {
            let sweeps = self.storage.with(|store| store.sweeps()).await;
            let sweeps = sweeps.inspect_err(|error| tracing::warn!("no sweep can start: {error}"));
            for sweep in sweeps.unwrap_or_default() {
                if followed.insert(sweep.name.clone()) {
                    tasks.spawn(self.clone().follow(sweep.name, settled_at));
                }
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(Ok(removed)) = tasks.join_next() => drop(followed.take(&removed)),
            }
        }
    }

    /// Steps a sweep whenever something may be due for it. Returns its name once it is removed.
    async fn follow(self, name: String, settled_at: Instant) -> String {
        let mut changes = self.changes.subscribe();
        let mut job_changes = self.jobs.board.state_changes();
        let mut last_error = String::new();
        loop {
            changes.mark_unchanged();
            job_changes.mark_unchanged();
            let now = wall_clock();
            let may_start = Instant::now() >= settled_at;
            // In a task of its own, so that a panic ends only this step.
            let step = tokio::spawn(self.clone().step(name.clone(), may_start, now));
            match step.await.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(None) => return name,
                Ok(Some(wait)) => tokio::select! {
                    _ = changes.changed() => {}
                    _ = job_changes.changed(), if wait.for_jobs => {}
                    () = wait_until(wait.until, now) => {}
                    () = sleep_until(settled_at), if !may_start => {}
                },
                Err(error) => {
                    if last_error != error.to_string() {
                        last_error = error.to_string();
                        tracing::warn!(sweep = name, "{last_error}");
                    }
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// Does all that was due by `now`. Returns `None` if the sweep has been removed.
    async fn step(
        self,
        name: String,
        may_start: bool,
        now: u64,
    ) -> Result<Option<Wait>, RequestError> {
        let _alone = self.locks.lock(&name).await;
        let Some(mut sweep) = self.storage.with(move |store| store.sweep(&name)).await? else {
            return Ok(None);
        };
        // Whatever changes these runs is saved, which brings on the next step.
        let runs = self.unsettled_runs(&sweep).await?;
        for run in &runs {
            self.advance_run(&mut sweep, run.clone()).await?;
        }
        if may_start && is_due(&sweep) {
            self.keep_schedule(&mut sweep).await?;
        }
        let times = runs.iter().filter_map(|run| next_time_of(run, &sweep)).chain(sweep.next_due);
        Ok(Some(Wait { until: next_of(times, now), for_jobs: !runs.is_empty() }))
    }

    async fn keep_schedule(&self, sweep: &mut Sweep) -> Result<(), RequestError> {
        let (Some(schedule), Some(due_at)) = (schedule_of(sweep)?, sweep.next_due) else {
            return Ok(());
        };
        if due_at > wall_clock() {
            sweep.next_due = schedule.next_after(wall_clock());
            return self.save(sweep, Vec::new()).await;
        }
        let due = schedule.catch_up(due_at, wall_clock(), sweep.deadline_ms);
        let since = farm_model::text::date(due_at);
        sweep.next_due = due.next;
        if let Some(going) = self.current_run(sweep).await? {
            let name = sweep.name.clone();
            let latest = self.storage.with(move |store| store.latest_run(&name)).await?;
            // One record stands for all the times that one run overlaps.
            if latest.is_some_and(|run| run.state == RunState::Skipped) {
                return self.save(sweep, Vec::new()).await;
            }
            let note = format!("{} was still running at {since}", going.night());
            return self.begin_run(sweep, RunState::Skipped, note).await.map(drop);
        }
        if due.missed {
            let note = format!("the coordinator was not running at {since}");
            self.begin_run(sweep, RunState::Missed, note).await?;
        }
        if due.start {
            self.begin_run(sweep, RunState::Running, String::new()).await?;
        }
        Ok(())
    }
}
