//! Starts runs when they are due, and moves on those that are going.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use farm_model::{RunState, Sweep};
use farm_schedule::Schedule;
use tokio::task::JoinHandle;

use super::{Sweeps, schedule_of};
use crate::clock::wall_clock;
use crate::error::RequestError;

const STEP_EVERY: Duration = Duration::from_millis(250);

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
        let (started, mut last_error) = (Instant::now(), String::new());
        let mut steps = HashMap::<String, JoinHandle<Result<(), RequestError>>>::new();
        loop {
            tokio::time::sleep(STEP_EVERY).await;
            let ended: Vec<_> = steps.extract_if(|_, step| step.is_finished()).collect();
            for (sweep, step) in ended {
                if let Err(error) = step.await.unwrap_or_else(|panic| Err(panic.into()))
                    && last_error != error.to_string()
                {
                    last_error = error.to_string();
                    tracing::warn!(sweep, "{last_error}");
                }
            }
            let may_start = started.elapsed() >= self.settling_time;
            for sweep in self.storage.with(|store| store.sweeps()).await.unwrap_or_default() {
                if may_start && is_due(&sweep) || !sweep.unsettled.is_empty() {
                    let step = self.clone().step(sweep.name.clone(), may_start);
                    steps.entry(sweep.name).or_insert_with(|| tokio::spawn(step));
                }
            }
        }
    }

    async fn step(self, name: String, may_start: bool) -> Result<(), RequestError> {
        let _alone = self.locks.lock(&name).await;
        let mut sweep = self.storage.sweep(&name).await?;
        for run in self.unsettled_runs(&sweep).await? {
            self.advance_run(&mut sweep, run).await?;
        }
        if may_start && is_due(&sweep) { self.keep_schedule(&mut sweep).await } else { Ok(()) }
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
        if let Some(going) = self.current_run(sweep).await? {
            sweep.next_due = due.next;
            let name = sweep.name.clone();
            let latest = self.storage.with(move |store| store.runs(&name, u64::MAX, 1)).await?;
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
}
