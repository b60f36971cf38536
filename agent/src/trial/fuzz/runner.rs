//! Runs generated kernels, many to a build, and finds out which of them go wrong.
//!
//! What it finds is only a suspicion. Blame is placed when the shrunk kernel runs as a test.

use farm_generate::Case;
use farm_model::Status;
use farm_spec::launch::Deadlines;
use farm_spec::suite::generated;

use super::convert::{launch_of, test_of};
use crate::blame::Interruption;
use crate::device::{Device, Role};
use crate::protocol::request::{BuildShared, IsEmbedded, RunShared};
use crate::protocol::{Cause, Code, Failure};
use crate::trial::case::CaseTest;
use crate::trial::lease::LeaseContext;
use crate::trial::tuning::TuningRunner;
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle};

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub device: &'a Device,
    pub lease: &'a LeaseContext,
    pub deadlines: Deadlines,
}

#[derive(Debug)]
pub enum Ending {
    Right,
    /// The device cannot run groups of that size.
    Skipped,
    Wrong(Failure),
}

impl Ending {
    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Wrong(failure) = self { Some(failure) } else { None }
    }
}

impl Runner<'_> {
    fn supervision(&self) -> Supervision {
        Supervision { deadlines: self.deadlines, data_bytes: 0, cpu: CpuUse::Pausable }
    }

    pub async fn is_embedded(&self) -> Result<bool, Interruption> {
        let _turn = self.lease.unless_released(self.device.access.to_test(false)).await?;
        (self.lease.on_start)();
        let mut worker = self.device.workers.take(Role::Runner, false).await?;
        let reply = worker.call(IsEmbedded, self.supervision()).await;
        self.device.workers.put_back(worker, Role::Runner);
        reply.map_err(Interruption::fatal)
    }

    /// Runs the cases in their order, until one fails in a way that `is_enough`.
    pub async fn run(
        &self,
        cases: &[Case],
        is_enough: impl Fn(&Failure) -> bool,
    ) -> Result<Vec<Ending>, Interruption> {
        let mut endings = Vec::<Ending>::new();
        // While a build that has failed is narrowed down, this is where it ended.
        let mut unbuildable_end = None;
        while endings.len() < cases.len()
            && !endings.last().and_then(Ending::failure).is_some_and(&is_enough)
        {
            let start = endings.len();
            let end = match unbuildable_end.filter(|end| *end > start) {
                Some(end) => usize::midpoint(start + 1, end),
                None => cases.len(),
            };
            match self.run_program(&cases[start..end], &is_enough).await.map_err(kernels_failure) {
                Ok(more) => endings.extend(more),
                Err(failure) if end - start == 1 => {
                    endings.push(Ending::Wrong(failure?));
                    unbuildable_end = None;
                }
                Err(failure) => unbuildable_end = failure.map(|_| Some(end))?,
            }
        }
        Ok(endings)
    }

    pub async fn fails_alone(&self, case: &Case) -> Result<bool, Interruption> {
        let endings = self.run(std::slice::from_ref(case), |_| true).await?;
        Ok(endings.iter().any(|ending| ending.failure().is_some()))
    }

    /// It ends early after a kernel that costs its worker. A build that fails is an error.
    async fn run_program(
        &self,
        cases: &[Case],
        is_enough: impl Fn(&Failure) -> bool,
    ) -> Result<Vec<Ending>, Interruption> {
        let Self { device, lease, deadlines } = *self;
        let source = farm_generate::program(&Vec::from_iter(cases));
        let program = generated::program(&source, &cases[0].options());
        let compiler = TuningRunner { device, lease, deadlines };
        let code =
            compiler.compile_all(vec![(0, Code::Text { source, program })], false).await?.remove(0);
        // A turn lasts for one program, so that no measurement waits for a whole trial.
        let _turn = lease.unless_released(device.access.to_test(false)).await?;
        let mut worker = device.workers.take(Role::Runner, false).await?;
        // Drivers leak for each kernel.
        worker.uses += cases.len() as u32;
        if let Err(failure) = worker.call(BuildShared(code), self.supervision()).await {
            return Err(self.examine(worker, failure).await);
        }
        let mut endings = Vec::new();
        for (position, case) in cases.iter().enumerate() {
            let launch =
                generated::launch(&launch_of(case, Case::kernel_name(position, cases.len())));
            endings.push(match worker.call(RunShared(launch), self.supervision()).await {
                Ok(()) => Ending::Right,
                Err(failure) if failure.status == Status::Skip => Ending::Skipped,
                Err(failure) if failure.status == Status::Fail => Ending::Wrong(failure),
                Err(failure) => {
                    endings
                        .push(Ending::Wrong(kernels_failure(self.examine(worker, failure).await)?));
                    return Ok(endings);
                }
            });
            if endings[position].failure().is_some_and(&is_enough) {
                break;
            }
        }
        self.keep_if_sound(worker).await;
        Ok(endings)
    }

    /// Runs it just as its test would: in a program of its own, and on scrubbed memory.
    pub async fn run_as_test(
        &self,
        case: &Case,
        fresh: bool,
    ) -> Result<Option<Failure>, Interruption> {
        let _turn = self.lease.unless_released(self.device.access.to_test(false)).await?;
        let case = &generated::test_case(&test_of(case));
        let test = CaseTest { device: self.device, case, deadlines: self.deadlines };
        test.attempt(fresh).await.err().map(kernels_failure).transpose()
    }

    async fn examine(&self, worker: WorkerHandle, failure: Failure) -> Interruption {
        self.device.workers.examine(worker, Role::Runner, failure, None, 0).await
    }

    /// A miscompiled kernel may have damaged its worker.
    async fn keep_if_sound(&self, mut worker: WorkerHandle) {
        let workers = &self.device.workers;
        match workers.probe_after_kernel(&mut worker, 0).await {
            Ok(()) => {
                drop(workers.unload_and_put_back(worker, Role::Runner, self.supervision()).await)
            }
            Err(_) => workers.kill(worker.process).await,
        }
    }
}

/// The error is an interruption that says nothing about any kernel.
fn kernels_failure(interruption: Interruption) -> Result<Failure, Interruption> {
    match interruption {
        Interruption::Fault(fault) if fault.failure.cause != Cause::Killed => Ok(fault.failure),
        other => Err(other),
    }
}
