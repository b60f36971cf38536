//! The trials of a fuzzing job. Kernels are generated here, so that a lease holds only a seed.

mod convert;
mod runner;
mod shrink;

use std::time::{Duration, Instant};

use farm_generate::{CASES_IN_BATCH, Campaign, Case};
use farm_model::text::count;
use farm_model::{CaseRange, FuzzReply, Outcome, Status, Suspect, Traits};
use farm_spec::launch::Deadlines;

use self::runner::{Ending, Runner};
use super::attempts::{run_attempts, timed};
use super::lease::{Completion, LeaseContext};
use crate::blame::{AttemptEnd, Completed, Interruption, Policy};
use crate::device::Device;
use crate::protocol::Failure;

const BATCH: u64 = CASES_IN_BATCH as u64;

pub async fn check(
    device: &Device,
    lease: &LeaseContext,
    deadlines: Deadlines,
    cases: &CaseRange,
    time_ms: u64,
) -> Completion {
    let runner = Runner { device, lease, deadlines };
    let end = Instant::now() + Duration::from_millis(time_ms);
    run_attempts(device, Policy::Simulation, |_| timed(check_until(runner, cases, end))).await
}

pub async fn shrink(
    device: &Device,
    lease: &LeaseContext,
    deadlines: Deadlines,
    case: &CaseRange,
    time_ms: u64,
) -> Completion {
    let runner = Runner { device, lease, deadlines };
    let attempt = async || {
        let campaign = campaign(runner, case).await?;
        let batch = batch(&campaign, case.first / BATCH).await;
        match batch.into_iter().nth((case.first % BATCH) as usize) {
            Some(case) => shrink::attempt(runner, case, Duration::from_millis(time_ms)).await,
            None => {
                Ok(Completed::without_running(Status::NotRun, "this device is given other kernels"))
            }
        }
    };
    run_attempts(device, Policy::Simulation, |_| timed(attempt())).await
}

async fn campaign(runner: Runner<'_>, cases: &CaseRange) -> Result<Campaign, Interruption> {
    Ok(convert::campaign(cases, &runner.device.listed.info, runner.is_embedded().await?))
}

async fn batch(campaign: &Campaign, number: u64) -> Vec<Case> {
    let campaign = campaign.clone();
    tokio::task::spawn_blocking(move || campaign.batch(number))
        .await
        .expect("the generator does not panic")
}

async fn check_until(runner: Runner<'_>, range: &CaseRange, end: Instant) -> AttemptEnd {
    let campaign = campaign(runner, range).await?;
    let mut reply = FuzzReply::default();
    let mut log = String::new();
    let last = range.first + range.count;
    for first in (range.first..last).step_by(CASES_IN_BATCH) {
        let mut cases = batch(&campaign, first / BATCH).await;
        cases.truncate((last - first) as usize);
        // A hang costs a whole deadline, and the kernels after it may hang too.
        let endings = runner.run(&cases, |failure| failure.status == Status::Timeout).await?;
        let ran = (first..).zip(&cases).zip(endings);
        for ((number, case), ending) in ran.filter(|(_, ending)| !matches!(ending, Ending::Skipped))
        {
            reply.cases += 1;
            reply.lines += case.lines() as u64;
            let Ending::Wrong(Failure { status, detail, .. }) = ending else { continue };
            log += &format!("case {number}: {status} {detail:.200}\n");
            // One kernel may crash a driver whenever any other of its program is launched.
            if status == Status::Crash && !runner.fails_alone(case).await? {
                reply.unrepeated += 1;
            } else {
                reply.suspects.push(Suspect { number, status, traits: Traits(case.traits()) });
            }
        }
        if !reply.suspects.is_empty() || cases.is_empty() || Instant::now() >= end {
            break;
        }
    }
    let cases = count(reply.cases, "kernel");
    let outcome = match reply.suspects.first() {
        Some(first) => {
            Outcome::new(first.status, format!("{} of {cases} went wrong", reply.suspects.len()))
        }
        None if reply.cases == 0 => Outcome::new(
            Status::Skip,
            "no kernel is left that the device can run, and that avoids its known bugs",
        ),
        None => {
            runner.device.health.record_good_trial();
            Outcome::new(Status::Pass, cases)
        }
    };
    Ok(Completed::new(outcome.with(reply), log))
}
