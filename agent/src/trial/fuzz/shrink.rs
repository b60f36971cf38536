//! Shrinks a kernel that went wrong, for as long as it goes wrong in the same way.

use std::slice;
use std::time::{Duration, Instant};

use farm_generate::{Case, Shrinker};
use farm_model::{CircumstanceKind, FuzzReply, Outcome, Phase, Status};
use farm_spec::launch::Deadlines;

use super::convert;
use super::runner::{Ending, Runner};
use crate::blame::{AttemptEnd, Completed};
use crate::protocol::Failure;

const CANDIDATES_IN_A_BUILD: usize = 12;
/// While a hang is shrunk, every candidate that still hangs costs this long.
const DEADLINES_FOR_HANGS: Deadlines = Deadlines { compile_ms: 6000, run_ms: 1000 };

/// What a smaller kernel's failure must share with the first.
#[derive(Clone, Copy, PartialEq)]
struct Symptom {
    status: Status,
    phase: Option<Phase>,
    code: Option<i32>,
    fingerprint: Option<u32>,
}

impl Symptom {
    fn of(Failure { status, detail, .. }: &Failure) -> Self {
        Self {
            status: *status,
            phase: detail.phase,
            code: detail.code,
            fingerprint: detail.fingerprint,
        }
    }
}

pub async fn attempt(runner: Runner<'_>, case: Case, time: Duration) -> AttemptEnd {
    let mut alone = runner.run(slice::from_ref(&case), |_| true).await?;
    let Some(Ending::Wrong(first)) = alone.pop() else { return Ok(unrepeated()) };
    let symptom = Symptom::of(&first);
    let end = Instant::now() + time;
    let lines = case.lines();
    let mut hasty = runner;
    if symptom.status == Status::Timeout {
        hasty.deadlines.run_ms = runner.deadlines.run_ms.min(DEADLINES_FOR_HANGS.run_ms);
        hasty.deadlines.compile_ms =
            runner.deadlines.compile_ms.min(DEADLINES_FOR_HANGS.compile_ms);
    }
    // A build that fails says nothing of which kernel it failed on.
    let most = if symptom.status == Status::BuildError { 4 } else { CANDIDATES_IN_A_BUILD };
    let mut shrinker = Shrinker::new(case);
    let mut tries = 0;
    while Instant::now() < end {
        let propose = move || (shrinker.candidates(most), shrinker);
        let candidates;
        (candidates, shrinker) =
            tokio::task::spawn_blocking(propose).await.expect("the shrinker does not panic");
        if candidates.is_empty() {
            break;
        }
        let is_alike = |failure: &Failure| Symptom::of(failure) == symptom;
        let endings = hasty.run(&candidates, is_alike).await?;
        tries += endings.len();
        shrinker.learn(endings.iter().position(|ending| ending.failure().is_some_and(is_alike)));
    }
    // One may have failed only by chance, or beside other kernels. Then an earlier one is taken.
    let failed = shrinker.failed();
    let steps_back = [0].into_iter().chain((0..).map(|power| 1 << power));
    let earlier =
        steps_back.map_while(|steps| failed.len().checked_sub(steps + 2)).map(|at| &failed[at + 1]);
    for small in earlier.chain(failed.first()) {
        let bug = convert::bug(small, small.signature(&failed[0]));
        if let Some(Failure { status, detail, log, .. }) = runner.run_as_test(&bug).await? {
            let words = format!("{lines} lines became {} in {tries} tries: ", small.lines());
            let reply = FuzzReply { bug: Some(bug), ..FuzzReply::default() };
            let outcome = Outcome::new(status, detail.with(CircumstanceKind::Introduced, words));
            return Ok(Completed::new(
                outcome.with(reply),
                farm_generate::program(&[small]) + &log,
            ));
        }
    }
    Ok(unrepeated())
}

fn unrepeated() -> Completed {
    let outcome = Outcome::new(Status::Flake, "it went wrong once, and not again by itself");
    Completed::new(outcome.with(FuzzReply::default()), String::new())
}
