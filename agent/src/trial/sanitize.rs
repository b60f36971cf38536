//! Runs launches under Oclgrind, and weighs what it finds. A fault counts only if a real problem has it.

use farm_model::{CircumstanceKind, Disposition, Outcome, Reason, Reply, Status};
use farm_spec::launch::{Command, Launch};
use farm_spec::work::Scope;

use super::lease::Completion;
use super::oclgrind_log::{self, FaultKind, Finding};
use super::task::Task;
use super::tuning::TuningRunner;

/// What one launch showed.
struct Simulated {
    findings: Vec<Finding>,
    /// Why it did not run to its end, if it did not.
    unfinished: Option<Reason>,
    outcome: Outcome,
}

/// The runner's device is Oclgrind's. An error hands the trial back.
pub async fn run(
    runner: &TuningRunner<'_>,
    launches: &[Launch],
    scopes: &[Scope],
) -> Result<Completion, Completion> {
    let mut attempts = Vec::new();
    let mut verdict = Outcome::default();
    let mut suspected: Option<Finding> = None;
    for (index, (launch, &scope)) in (0..).zip(launches.iter().zip(scopes)) {
        let Simulated { findings, unfinished, outcome } = simulate(runner, launch, scope).await?;
        attempts.extend(outcome.attempts);
        let settle = |status, detail| Outcome::new(status, detail).with(Reply::Culprit(index));
        if let Some(fault) = proven(&findings, launch, scope, suspected.as_ref()) {
            verdict = settle(Status::Fail, fault.reason.clone());
            break;
        }
        // A size that the kernel is not meant for shows in other faults. A race is worth a word.
        if suspected.as_ref().is_some_and(|fault| fault.kind == FaultKind::Race) {
            break;
        }
        suspected = findings.into_iter().next();
        verdict = match (&suspected, unfinished) {
            (Some(fault), _) => settle(Status::Skip, unproven(fault, launch, scope)),
            (None, Some(why)) => settle(
                Status::Skip,
                why.with(CircumstanceKind::Introduced, "Oclgrind cannot run it: "),
            ),
            (None, None) if scope == Scope::FirstGroups => {
                settle(Status::Pass, "on the first work-groups".into())
            }
            (None, None) => settle(Status::Pass, Reason::default()),
        };
        if verdict.status == Status::Pass || outcome.status == Status::BuildError {
            break;
        }
    }
    Ok(Completion::done(Outcome { attempts, ..verdict }))
}

async fn simulate(
    runner: &TuningRunner<'_>,
    launch: &Launch,
    scope: Scope,
) -> Result<Simulated, Completion> {
    let run = async {
        match runner.launch(launch).await {
            Ok(prepared) => runner.run(&Task::Simulate(prepared, scope)).await,
            Err(early) => early,
        }
    };
    // A check that nobody waits for any more must not keep the winner's from its turn.
    let released = |_| Completion::handed_back(Outcome::default());
    let Completion { disposition, outcome } =
        runner.lease.unless_released(run).await.map_err(released)?;
    let last = outcome.attempts.last();
    if disposition == Disposition::Returned && last.is_none() {
        return Err(Completion::handed_back(outcome));
    }
    // Oclgrind may have been killed after it had reported a fault.
    let findings = outcome.attempts.iter().flat_map(|attempt| oclgrind_log::findings(&attempt.log));
    let failure = match disposition {
        Disposition::Returned => last.map(|attempt| attempt.detail.clone()),
        _ => (outcome.status != Status::Pass).then(|| outcome.detail.clone()),
    };
    let gave_up = last.and_then(|attempt| oclgrind_log::why_it_gave_up(&attempt.log));
    Ok(Simulated { findings: findings.collect(), unfinished: gave_up.or(failure), outcome })
}

/// `suspected` is from a derived problem. With the same fault in the first work-groups of a real
/// one, neither the size nor the inputs explain it.
fn proven<'a>(
    findings: &'a [Finding],
    launch: &Launch,
    scope: Scope,
    suspected: Option<&Finding>,
) -> Option<&'a Finding> {
    match scope {
        Scope::Whole | Scope::Arithmetic => findings.first(),
        Scope::Derived => None,
        Scope::FirstGroups => {
            let mut sound = findings.iter().take_while(|fault| !is_past_cut(fault, launch, scope));
            sound.find(|fault| {
                is_only_first_launch(launch, &fault.kernel)
                    || suspected.is_some_and(|other| other.reason == fault.reason)
            })
        }
    }
}

fn is_past_cut(fault: &Finding, launch: &Launch, scope: Scope) -> bool {
    fault.kind == FaultKind::StrayAccess && scope.longest_buffer(&launch.data).is_some()
}

/// Whether no launch comes before any of this kernel's.
fn is_only_first_launch(launch: &Launch, kernel: &str) -> bool {
    let operations = launch.commands.expand(&launch.data).unwrap_or_default().operations;
    let kernels = operations.iter().filter_map(|operation| match &operation.command {
        Command::Launch(launch) => Some(&launch.kernel),
        Command::Fill { .. } | Command::Copy { .. } => None,
    });
    kernels.skip(1).all(|later| later != kernel)
}

fn unproven(fault: &Finding, launch: &Launch, scope: Scope) -> Reason {
    let advice = "the spec's `checks` have no problem small enough for Oclgrind";
    if is_past_cut(fault, launch, scope) {
        return advice.into();
    }
    format!("{advice}, and a smaller run may be to blame for this: {}", fault.reason).into()
}
