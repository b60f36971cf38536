//! Carries out one trial on one device, from its order to what the coordinator is told.

mod attempts;
mod binaries;
mod case;
mod dataset;
mod fuzz;
mod installed_test;
mod lease;
mod library_calls;
mod materials;
mod measure;
mod oclgrind_log;
mod outputs;
mod own_fault;
mod sanitize;
mod task;
mod tuning;

use farm_blas::library::LibraryKernel;
use farm_model::{Outcome, Reply, Status};
use farm_spec::baseline::Expected;
use farm_spec::launch::Deadlines;
use farm_spec::work::{Order, Scope, Subject, Work};

use self::attempts::run_test_attempts;
use self::case::CaseTest;
pub use self::installed_test::InstalledTest;
pub use self::lease::{Completion, LeaseContext};
use self::library_calls::LibraryCalls;
use self::measure::TimingMode;
use self::task::Task;
use self::tuning::TuningRunner;
use crate::device::Device;
use crate::inventory::Inventory;

/// Work for Oclgrind runs on the host's own, whichever device it was leased to.
pub async fn run(
    inventory: &Inventory,
    device: &Device,
    work: &Work,
    lease: &LeaseContext,
) -> Completion {
    device.machine.restore_folders();
    device.machine.confinement.hide_new_stores();
    device.machine.confinement.homes.note_use();
    let sanitizer = match work.order {
        Order::Sanitize(_) | Order::Simulate { .. } => match inventory.sanitizer().await {
            Ok(sanitizer) => Some(sanitizer),
            Err(cause) => {
                return Completion::not_run(format!("Oclgrind does not start: {cause}"));
            }
        },
        _ => None,
    };
    let device = sanitizer.as_deref().unwrap_or(device);
    let mut ended = gather_and_run(device, work, lease).await.unwrap_or_else(|early| early);
    if let Order::Test { subject: Subject::Case(case), expected } = &work.order
        && case.sanitize
        && !expected.is_met_by(&ended.outcome)
    {
        own_fault::look_for(inventory, lease, case, work.deadlines, &mut ended.outcome).await;
    }
    ended
}

/// An error is the end of a trial whose materials could not be had.
async fn gather_and_run(
    device: &Device,
    &Work { ref order, deadlines, cold_caches, readings }: &Work,
    lease: &LeaseContext,
) -> Result<Completion, Completion> {
    let runner = TuningRunner { device, lease, deadlines };
    let launch = async |timing| {
        // Inputs and right answers may take seconds, which the compilers need not wait for.
        let compiled =
            async { Ok(runner.compile_all(runner.codes(order.launches()).await?, false).await) };
        let (task, compiled) =
            tokio::try_join!(runner.launch_task(order.launches(), timing, readings), compiled)?;
        Ok(measure::require_meter(runner.run_compiled(&task, Some(compiled)).await))
    };
    let task = match order {
        Order::Measure { best_ms, .. } => {
            return launch(TimingMode::Search { best_ms: *best_ms, cold_caches }).await;
        }
        Order::Compare(_) => return launch(TimingMode::Final { cold_caches }).await,
        Order::Survey(_) => return launch(TimingMode::Survey { cold_caches }).await,
        Order::Verify(_) => return launch(TimingMode::Untimed).await,
        Order::Sanitize(_) => {
            return sanitize::run(&runner, order.launches(), &[Scope::Arithmetic], true).await;
        }
        Order::Simulate { launches, scopes, is_required } => {
            return sanitize::run(&runner, launches, scopes, *is_required).await;
        }
        Order::ReadLibrary(id) => {
            Task::ReadLibrary(LibraryKernel::named(id).map_err(Completion::not_run)?)
        }
        Order::CheckInLibrary { kernel, parameters, problems } => {
            let kernel = LibraryKernel::named(kernel).map_err(Completion::not_run)?;
            let variants = vec![kernel.family.forced_settings(parameters)];
            let datasets = runner.datasets(problems).await?;
            Task::CallLibrary(LibraryCalls { kernel, variants, datasets, is_timed: false })
        }
        &Order::CallLibrary { ref kernel, ref variants, ref calls, is_timed } => {
            let kernel = LibraryKernel::named(kernel).map_err(Completion::not_run)?;
            let datasets = runner.datasets(calls).await?;
            let variants = variants.clone();
            Task::CallLibrary(LibraryCalls { kernel, variants, datasets, is_timed })
        }
        Order::CheckCases { cases, time_ms } => {
            return Ok(fuzz::check(device, lease, deadlines, cases, *time_ms).await);
        }
        Order::ShrinkCase { case, time_ms } => {
            return Ok(fuzz::shrink(device, lease, deadlines, case, *time_ms).await);
        }
        Order::ListTests(suite) => return Ok(list_tests(device, suite).await),
        Order::Test { subject, expected } => {
            return run_test(device, lease, subject, expected, deadlines).await;
        }
    };
    Ok(runner.run(&task).await)
}

async fn run_test(
    device: &Device,
    lease: &LeaseContext,
    subject: &Subject,
    expected: &Expected,
    deadlines: Deadlines,
) -> Result<Completion, Completion> {
    Ok(match subject {
        Subject::Case(case) => {
            let _kept_meanwhile = materials::blobs(device, case.blobs()).await?;
            let test = CaseTest { device, case, deadlines };
            run_test_attempts(device, lease, expected, |fresh| test.attempt(fresh)).await
        }
        Subject::Installed { suite, test } => {
            let test = InstalledTest { device, suite, name: test, deadlines };
            run_test_attempts(device, lease, expected, |fresh| test.attempt(fresh)).await
        }
    })
}

async fn list_tests(device: &Device, suite: &str) -> Completion {
    Completion::done(match device.machine.suites.list_anew(suite).await {
        Ok(names) => Outcome::new(Status::Pass, "").with(Reply::TestNames(names)),
        Err(cause) => Outcome::new(Status::NotRun, format!("{}: {cause}", device.id)),
    })
}
