//! One attempt at a test from a suite file, which runs in a worker.

use farm_model::{Outcome, Status};
use farm_spec::launch::Deadlines;
use farm_spec::suite::TestCase;

use crate::blame::{AttemptEnd, Completed, Interruption};
use crate::device::{Device, Role};
use crate::process::printable;
use crate::protocol::Failure;
use crate::protocol::request::RunTest;
use crate::worker_handle::{CpuUse, Supervision};

pub struct CaseTest<'a> {
    pub device: &'a Device,
    pub case: &'a TestCase,
    pub deadlines: Deadlines,
}

impl CaseTest<'_> {
    pub async fn attempt(&self, fresh: bool) -> AttemptEnd {
        let Self { device, case, deadlines } = *self;
        if let Some(reason) = case.unmet(&device.listed.info) {
            return Ok(Completed::without_running(Status::Skip, reason));
        }
        let data_bytes = case.launch().map_or(0, |launch| launch.data.bytes() as u64);
        let supervision = Supervision { deadlines, data_bytes, cpu: CpuUse::Pausable };
        let workers = &device.workers;
        let mut runner = workers.take(Role::Runner, fresh).await?;
        drop(runner.process.take_log());
        let request = RunTest { case: case.clone(), blobs: device.machine.cache.blobs.clone() };
        let sample = match runner.call(request, supervision).await {
            Ok(sample) => sample,
            Err(Failure { status: Status::Skip, detail, log, .. }) => {
                workers.put_back(runner, Role::Runner);
                return Ok(Completed::new(Outcome::new(Status::Skip, detail), log));
            }
            Err(failure) => {
                return Err(workers.examine(runner, Role::Runner, failure, None, data_bytes).await);
            }
        };
        let stdout = runner.process.stdout.take();
        let log = printable(&stdout) + &runner.process.take_log();
        if let Err(failure) = workers.probe_after_kernel(&mut runner, data_bytes).await {
            workers.kill(runner.process).await;
            return Err(Interruption::fatal(Failure { log: log + &failure.log, ..failure }));
        }
        workers.put_back(runner, Role::Runner);
        device.health.record_good_trial();
        let mut outcome = match case.check_stdout(&stdout) {
            Ok(()) => Outcome::new(Status::Pass, ""),
            Err(difference) => Outcome::new(Status::Fail, printable(difference.as_bytes())),
        };
        outcome.test_mut().sample = sample;
        Ok(Completed::new(outcome, log))
    }
}
