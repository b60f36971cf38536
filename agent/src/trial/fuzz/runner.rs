//! Runs generated kernels, many to a build, and finds out which of them go wrong.
//!
//! What it finds is only a suspicion. Blame is placed when the shrunk kernel runs as a test.

use std::ops::Range;

use farm_generate::Case;
use farm_model::{Bug, Status};
use farm_spec::launch::Deadlines;
use farm_spec::suite::generated;

use super::convert::launch_of;
use crate::blame::Interruption;
use crate::device::{Device, Role};
use crate::protocol::request::{BuildShared, IsEmbedded, RunShared};
use crate::protocol::{Cause, Failure};
use crate::trial::case::CaseTest;
use crate::trial::lease::LeaseContext;
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle};

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub device: &'a Device,
    pub lease: &'a LeaseContext,
    pub deadlines: Deadlines,
}

#[derive(Default)]
pub struct Ran {
    /// The positions of the cases that gave the right answer.
    pub right: Vec<usize>,
    pub wrong: Vec<(usize, Failure)>,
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
    ) -> Result<Ran, Interruption> {
        let mut ran = Ran::default();
        let mut unbuilt = Vec::from_iter((!cases.is_empty()).then_some(0..cases.len()));
        let is_done = |ran: &Ran| ran.wrong.last().is_some_and(|(_, failure)| is_enough(failure));
        while let Some(mut range) = unbuilt.pop().filter(|_| !is_done(&ran)) {
            // A turn lasts for one build, so that no measurement waits for a whole trial.
            let _turn = self.lease.unless_released(self.device.access.to_test(false)).await?;
            let mut worker = self.device.workers.take(Role::Runner, false).await?;
            let built = range.clone();
            // Drivers leak for each kernel.
            worker.uses += built.len() as u32;
            if let Err(failure) = self.build(&mut worker, &cases[built.clone()]).await {
                let failure = self.dismiss(worker, failure).await?;
                let middle = built.start + built.len() / 2;
                match built.len() {
                    1 => ran.wrong.push((built.start, failure)),
                    _ => unbuilt.extend([middle..built.end, built.start..middle]),
                }
                continue;
            }
            let mut fatal = None;
            while fatal.is_none()
                && !is_done(&ran)
                && let Some(position) = range.next()
            {
                match self.launch(&mut worker, cases, &built, position).await {
                    Ok(()) => ran.right.push(position),
                    Err(failure) if failure.status == Status::Skip => {}
                    Err(failure) if failure.status == Status::Fail => {
                        ran.wrong.push((position, failure))
                    }
                    Err(failure) => fatal = Some((position, failure)),
                }
            }
            match fatal {
                Some((position, failure)) => {
                    ran.wrong.push((position, self.dismiss(worker, failure).await?));
                    unbuilt.extend((!range.is_empty()).then_some(range));
                }
                None => self.keep_if_sound(worker).await,
            }
        }
        Ok(ran)
    }

    /// Runs it just as its test would: in a program and a worker of its own.
    pub async fn run_as_test(&self, bug: &Bug) -> Result<Option<Failure>, Interruption> {
        let _turn = self.lease.unless_released(self.device.access.to_test(false)).await?;
        let case = &generated::test_case(&bug.test);
        match (CaseTest { device: self.device, case, deadlines: self.deadlines })
            .attempt(true)
            .await
        {
            Ok(_) => Ok(None),
            Err(interruption) => kernels_failure(interruption).map(Some),
        }
    }

    async fn build(&self, worker: &mut WorkerHandle, cases: &[Case]) -> Result<(), Failure> {
        let source = farm_generate::program(&Vec::from_iter(cases));
        let program = generated::program(&source, &cases[0].options());
        drop(worker.process.take_log());
        worker.call(BuildShared { source, program }, self.supervision()).await
    }

    async fn launch(
        &self,
        worker: &mut WorkerHandle,
        cases: &[Case],
        built: &Range<usize>,
        position: usize,
    ) -> Result<(), Failure> {
        let name = Case::kernel_name(position - built.start, built.len());
        let launch = generated::launch(&launch_of(&cases[position], name));
        worker.call(RunShared(launch), self.supervision()).await
    }

    async fn dismiss(
        &self,
        worker: WorkerHandle,
        failure: Failure,
    ) -> Result<Failure, Interruption> {
        kernels_failure(self.device.workers.examine(worker, Role::Runner, failure, None, 0).await)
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
