//! Makes attempts at a trial for as long as `Blame` asks for them, and does what it decides.

use std::time::{Duration, Instant};

use farm_spec::baseline::Expected;

use super::lease::{Completion, LeaseContext};
use crate::blame::{AttemptEnd, Blame, Decision, Policy};
use crate::device::Device;

/// `attempt` is told whether it is a repeat, which must use fresh workers.
pub async fn run_attempts<F: Future<Output = (AttemptEnd, Duration)>>(
    device: &Device,
    policy: Policy<'_>,
    attempt: impl Fn(bool) -> F,
) -> Completion {
    let mut blame = Blame::new(&device.id, policy);
    loop {
        let (end, took) = attempt(blame.is_repeat()).await;
        blame = match blame.decide(end, took) {
            Decision::TryAgain(blame) => blame,
            Decision::Finish(outcome) => return Completion::done(outcome),
            Decision::HandBack(outcome) => return Completion::handed_back(outcome),
            Decision::Quarantine(failure, outcome) => {
                device.health.quarantine(&failure);
                return Completion::handed_back(outcome);
            }
        };
    }
}

/// A test's repeat also has the card to itself. Its duration leaves out the wait for its turn.
pub async fn run_test_attempts<F: Future<Output = AttemptEnd>>(
    device: &Device,
    lease: &LeaseContext,
    expected: &Expected,
    attempt: impl Fn(bool) -> F,
) -> Completion {
    let attempt = &attempt;
    let in_its_turn = |is_repeat| async move {
        match lease.unless_released(device.access.to_test(is_repeat)).await {
            Ok(_turn) => {
                (lease.on_start)();
                timed(attempt(is_repeat)).await
            }
            Err(withdrawn) => (Err(withdrawn), Duration::ZERO),
        }
    };
    run_attempts(device, Policy::Test(expected), in_its_turn).await
}

pub async fn timed(attempt: impl Future<Output = AttemptEnd>) -> (AttemptEnd, Duration) {
    let began = Instant::now();
    (attempt.await, began.elapsed())
}
