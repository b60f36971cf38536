//! Checks a trial's kernels in a runner, and decides how long they are timed.

use farm_workload::model::{Outcome, Reply, Status};
use farm_workload::timing::{Sample, events_are_believable, summarise};

use crate::device::Device;
use crate::protocol::request::{Load, Time};
use crate::protocol::{Failure, Schedule};
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle, wrong_reply};

const SEARCH: Schedule = Schedule {
    min_rounds: 3,
    max_rounds: 9,
    budget_ms: 60.0,
    cutoff_ms: f64::MAX,
    check_each: false,
};
const FINAL: Schedule = Schedule {
    min_rounds: 7,
    max_rounds: 41,
    budget_ms: 1500.0,
    cutoff_ms: f64::MAX,
    check_each: true,
};
/// A configuration this many times slower than the best is not timed further.
const CLEARLY_SLOW: f64 = 1.5;
/// The checked run is cold, so it rules a kernel out only by a wider margin, and if it is long.
const CLEARLY_SLOW_WHEN_COLD: f64 = 2.5;
const LONG_RUN_MS: f64 = 10.0;

#[derive(Clone, Copy)]
pub enum TimingMode {
    Untimed,
    /// One kernel, timed only as carefully as its distance from the best deserves.
    Search {
        best_ms: Option<f64>,
    },
    Final,
}

pub async fn check_and_time(
    runner: &mut WorkerHandle,
    device: &Device,
    loads: Vec<Load>,
    timing: TimingMode,
    supervision: Supervision,
) -> Result<Outcome, Failure> {
    let on_cpu =
        |cpu| if device.is_cpu() { Supervision { cpu, ..supervision } } else { supervision };
    let mut checked_runs = Vec::new();
    for load in loads {
        checked_runs.push(runner.call(load, on_cpu(CpuUse::ExclusiveWhileRunning)).await?);
    }
    let schedule = match timing {
        TimingMode::Untimed => return Ok(Outcome::new(Status::Pass, "")),
        TimingMode::Final => FINAL,
        TimingMode::Search { best_ms } => {
            let best_ms = best_ms.unwrap_or(f64::MAX / 8.0);
            if !runner.was_disturbed && is_ruled_out(&checked_runs, best_ms) {
                return Ok(timed_pass(&[checked_runs]));
            }
            Schedule { cutoff_ms: CLEARLY_SLOW * best_ms, ..SEARCH }
        }
    };
    let series = runner.call(Time(schedule), on_cpu(CpuUse::Exclusive)).await?;
    if series.iter().any(Vec::is_empty) {
        return Err(wrong_reply());
    }
    Ok(timed_pass(&series))
}

fn is_ruled_out(checked_runs: &[Sample], best_ms: f64) -> bool {
    let cutoff_ms = LONG_RUN_MS.max(CLEARLY_SLOW_WHEN_COLD * best_ms);
    checked_runs.first().is_some_and(|run| run.event_ms > cutoff_ms)
        && events_are_believable(checked_runs)
}

fn timed_pass(series: &[Vec<Sample>]) -> Outcome {
    let timings = summarise(series);
    let detail = match timings.iter().any(|timing| timing.host_clock) {
        true => "timed by the host clock, since the driver's event times are not believable",
        false => "",
    };
    Outcome::new(Status::Pass, detail).with(Reply::Timings(timings))
}
