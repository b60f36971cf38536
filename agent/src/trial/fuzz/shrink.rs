//! Shrinks a kernel that went wrong, for as long as it goes wrong in the same way.

use std::slice;
use std::time::{Duration, Instant};

use farm_generate::{Case, Shrinker};
use farm_model::{CircumstanceKind, FuzzReply, Outcome, Phase, Status};
use farm_spec::launch::Deadlines;

use super::convert;
use super::runner::{Ending, Runner};
use crate::blame::{AttemptEnd, Completed, Interruption};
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

/// How candidates are run.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// Many to a build. One may then fail because of the others, or of what they have left in memory.
    Fast,
    /// Each just as its test would.
    Careful,
}

struct Shrinking<'a> {
    runner: Runner<'a>,
    symptom: Symptom,
    end: Instant,
    tries: usize,
}

pub async fn attempt(runner: Runner<'_>, first: Case, time: Duration) -> AttemptEnd {
    let mut alone = runner.run(slice::from_ref(&first), |_| true).await?;
    let Some(Ending::Wrong(failure)) = alone.pop() else { return Ok(unrepeated()) };
    let mut shrinking =
        Shrinking { runner, symptom: Symptom::of(&failure), end: Instant::now() + time, tries: 0 };
    if failure.status == Status::Timeout {
        let Deadlines { compile_ms, run_ms } = &mut shrinking.runner.deadlines;
        *compile_ms = DEADLINES_FOR_HANGS.compile_ms.min(*compile_ms);
        *run_ms = DEADLINES_FOR_HANGS.run_ms.min(*run_ms);
    }
    let failed = shrinking.run(first.clone(), Pace::Fast).await?;
    let Some(mut found) = smallest_that_fails(runner, &failed).await? else {
        return Ok(unrepeated());
    };
    if failed.last() != Some(&found.0) {
        shrinking.symptom = Symptom::of(&found.1);
        let failed = shrinking.run(found.0.clone(), Pace::Careful).await?;
        found = smallest_that_fails(runner, &failed).await?.unwrap_or(found);
    }
    let (small, Failure { status, detail, log, .. }) = found;
    let bug = convert::bug(&small, &first);
    let log = bug.test.source.clone() + &log;
    let words =
        format!("{} lines became {} in {} tries: ", first.lines(), small.lines(), shrinking.tries);
    let outcome = Outcome::new(status, detail.with(CircumstanceKind::Introduced, words));
    Ok(Completed::new(outcome.with(FuzzReply { bug: Some(bug), ..FuzzReply::default() }), log))
}

impl Shrinking<'_> {
    /// Returns each case that has failed, the smallest last.
    async fn run(&mut self, case: Case, pace: Pace) -> Result<Vec<Case>, Interruption> {
        // A build that fails says nothing of which kernel it failed on.
        let most =
            if self.symptom.status == Status::BuildError { 4 } else { CANDIDATES_IN_A_BUILD };
        let mut shrinker = Shrinker::new(case);
        while Instant::now() < self.end {
            let propose = move || (shrinker.candidates(most), shrinker);
            let candidates;
            (candidates, shrinker) =
                tokio::task::spawn_blocking(propose).await.expect("the shrinker does not panic");
            if candidates.is_empty() {
                break;
            }
            shrinker.learn(self.first_failing(&candidates, pace).await?);
        }
        Ok(shrinker.failed().to_vec())
    }

    async fn first_failing(
        &mut self,
        candidates: &[Case],
        pace: Pace,
    ) -> Result<Option<usize>, Interruption> {
        let is_alike = |failure: &Failure| Symptom::of(failure) == self.symptom;
        if pace == Pace::Fast {
            let endings = self.runner.run(candidates, is_alike).await?;
            self.tries += endings.len();
            return Ok(endings.iter().position(|ending| ending.failure().is_some_and(is_alike)));
        }
        for (position, case) in candidates.iter().enumerate() {
            self.tries += 1;
            if self.runner.run_as_test(case, false).await?.as_ref().is_some_and(is_alike) {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }
}

/// Goes back from the last in growing steps, until one fails as a test in a fresh worker.
async fn smallest_that_fails(
    runner: Runner<'_>,
    failed: &[Case],
) -> Result<Option<(Case, Failure)>, Interruption> {
    let mut position = failed.len();
    let mut step = 1;
    while position > 0 {
        position = position.saturating_sub(step);
        step *= 2;
        if let Some(failure) = runner.run_as_test(&failed[position], true).await? {
            return Ok(Some((failed[position].clone(), failure)));
        }
    }
    Ok(None)
}

fn unrepeated() -> Completed {
    let outcome = Outcome::new(Status::Flake, "it went wrong once, and not again by itself");
    Completed::new(outcome.with(FuzzReply::default()), String::new())
}
