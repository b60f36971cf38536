//! Tells a failed test's own race from its driver's fault, with the host's Oclgrind.

use farm_model::CircumstanceKind::{Explained, NoOwnFault, OwnFault};
use farm_model::{Outcome, Phase, Reason, Status};
use farm_spec::launch::{Command, Deadlines, Launch};
use farm_spec::suite::TestCase;
use farm_spec::work::Scope;

use super::lease::LeaseContext;
use super::sanitize;
use super::tuning::TuningRunner;
use crate::inventory::Inventory;

const RUN_MS: u64 = 20_000;
/// Oclgrind runs all of a launch within these, and otherwise its first work-groups.
const MOST_WORK_ITEMS: usize = 1 << 16;
const MOST_BYTES: usize = 16 << 20;

/// Adds to the outcome's detail what Oclgrind says of the kernel.
pub async fn look_for(
    inventory: &Inventory,
    lease: &LeaseContext,
    case: &TestCase,
    deadlines: Deadlines,
    outcome: &mut Outcome,
) {
    let has_run =
        matches!(outcome.status, Status::Fail | Status::Crash | Status::Timeout | Status::Flake);
    let Some(launch) =
        case.whole_launch().filter(|_| has_run && outcome.detail.phase != Some(Phase::Compile))
    else {
        return;
    };
    let launch = launch.for_sanitizer();
    let mut scopes = vec![Scope::FirstGroups];
    scopes.splice(..0, is_small(&launch).then_some(Scope::Whole));
    let simulate = async {
        let device = &*inventory.sanitizer().await.or(Err("this host has no working Oclgrind"))?;
        let runner =
            TuningRunner { device, lease, deadlines: Deadlines { run_ms: RUN_MS, ..deadlines } };
        let ended = sanitize::run(&runner, &vec![launch; scopes.len()], &scopes, true).await;
        Ok::<_, Reason>(ended.or(Err("Oclgrind did not finish"))?.outcome)
    };
    let found = simulate.await.unwrap_or_else(|why| Outcome::new(Status::Skip, why));
    let scope = scopes[found.culprit().unwrap_or(0) as usize];
    match found.status {
        Status::Fail => outcome.detail.add(OwnFault, found.detail),
        Status::Pass if scope == Scope::Whole => outcome.detail.add(NoOwnFault, "the kernel"),
        Status::Pass => outcome.detail.add(NoOwnFault, "its first work-groups"),
        _ => outcome
            .detail
            .add(Explained, format!(". It was not checked for races ({})", found.detail)),
    }
}

fn is_small(launch: &Launch) -> bool {
    let operations = launch.commands.expand(&launch.data).unwrap_or_default().operations;
    let work_items = operations.iter().map(|operation| match &operation.command {
        Command::Launch(launch) => launch.global.iter().copied().fold(1, usize::saturating_mul),
        Command::Fill { .. } | Command::Copy { .. } => 0,
    });
    work_items.fold(0, usize::saturating_add) <= MOST_WORK_ITEMS
        && launch.data.bytes() <= MOST_BYTES
}
