//! What a runner is asked to do for each kind of order, and how long a kernel is timed.

use farm_workload::library::Library;
use farm_workload::model::{Outcome, Reply, Status};
use farm_workload::timing::{events_are_believable, summarise};
use farm_workload::work::Order;

use super::Device;
use super::attempt::Step;
use crate::protocol::request::{CallLibrary, Load, MakeFixture, ReadLibrary, Time};
use crate::protocol::{Cause, Code, Failure, Schedule};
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

impl Device {
    pub(super) async fn perform(
        &self,
        worker: &mut WorkerHandle,
        step: &Step<'_>,
        codes: Vec<Code>,
        supervision: Supervision,
    ) -> Result<Outcome, Failure> {
        let mut outcome = Outcome::new(Status::Pass, "");
        let path_of = |library: &Library| {
            let path = self.machine.config.library_path(library);
            path.map(ToOwned::to_owned).ok_or_else(|| Failure::unknown_library(library.id))
        };
        let (order, materials) = match *step {
            Step::Order(order, materials) => (order, materials),
            Step::Fixture(data, folder) => {
                let (data, fixture, blobs) =
                    (data.clone(), folder.to_owned(), self.machine.cache.blobs.clone());
                return worker
                    .call(MakeFixture { data, fixture, blobs }, supervision)
                    .await
                    .map(|_| outcome);
            }
        };
        let on_cpu = |cpu| {
            if self.card.is_some() { supervision } else { Supervision { cpu, ..supervision } }
        };
        let mut series = Vec::new();
        for ((launch, code), fixture) in order.launches().iter().zip(codes).zip(&materials.fixtures)
        {
            let (call, data, fixture) =
                (launch.call.clone(), launch.data.clone(), fixture.path.clone());
            series = vec![vec![
                worker
                    .call(Load { call, code, data, fixture }, on_cpu(CpuUse::ExclusiveWhileRunning))
                    .await?,
            ]];
        }
        let schedule = match order {
            Order::Verify(_) | Order::ListTests(_) | Order::Test { .. } => return Ok(outcome),
            Order::Compare(_) => Some(FINAL),
            Order::Measure { best_ms, .. } => {
                let best_ms = best_ms.unwrap_or(f64::MAX / 8.0);
                let cutoff_ms = LONG_RUN_MS.max(CLEARLY_SLOW_WHEN_COLD * best_ms);
                let is_slow =
                    |first: &Vec<_>| events_are_believable(first) && first[0].event_ms > cutoff_ms;
                let is_ruled_out = !worker.was_disturbed && series.first().is_some_and(is_slow);
                (!is_ruled_out).then_some(Schedule { cutoff_ms: CLEARLY_SLOW * best_ms, ..SEARCH })
            }
            Order::ReadLibrary(kernel) => {
                let request =
                    ReadLibrary { path: path_of(kernel.family.library)?, kernel: *kernel };
                let program = worker.call(request, supervision).await?;
                let unknown =
                    |error: String| Failure::new(Status::BuildError, Cause::Refused, error);
                let found = kernel
                    .family
                    .extract(&String::from_utf8_lossy(&program))
                    .map_err(|e| unknown(e.to_string()))?;
                return Ok(outcome.with(Reply::Library(found)));
            }
            Order::CheckInLibrary { kernel, parameters, problems } => {
                for (data, fixture) in problems.iter().zip(&materials.fixtures) {
                    let request = CallLibrary {
                        path: path_of(kernel.family.library)?,
                        kernel: *kernel,
                        parameters: parameters.clone(),
                        data: data.clone(),
                        fixture: fixture.path.clone(),
                    };
                    worker.call(request, supervision).await?;
                }
                return Ok(outcome);
            }
        };
        if let Some(schedule) = schedule {
            series = worker.call(Time(schedule), on_cpu(CpuUse::Exclusive)).await?;
            if series.iter().any(Vec::is_empty) {
                return Err(wrong_reply());
            }
        }
        outcome.reply = Reply::Timings(summarise(&series));
        if outcome.timings().iter().any(|timing| timing.host_clock) {
            outcome.detail =
                "timed by the host clock, since the driver's event times are not believable".into();
        }
        Ok(outcome)
    }
}
