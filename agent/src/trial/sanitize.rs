//! Runs launches under Oclgrind, and weighs what it finds. A fault counts only if a real problem has it.

use farm_model::{
    CircumstanceKind, Disposition, Outcome, Reason, ReasonKind, Remark, Reply, Status, Topic,
};
use farm_spec::launch::{Command, Launch};
use farm_spec::work::Scope;

use super::lease::Completion;
use super::oclgrind_log::{self, FaultKind, Finding};
use super::task::Task;
use super::tuning::TuningRunner;

/// Only a kernel that seems to race has to wait so many times as long.
const PATIENCE_WITH_A_RACE: u64 = 15;

/// What one launch showed.
struct Simulated {
    findings: Vec<Finding>,
    /// Why it did not run to its end, if it did not.
    unfinished: Option<Reason>,
    outcome: Outcome,
}

/// What the launches so far have shown, and left open.
#[derive(Default)]
struct Doubts<'a> {
    /// A fault that is not proven, and the scope in which it showed.
    suspected: Option<(Finding, Scope)>,
    /// The last launch's scope, if that ran out of time.
    too_slow: Option<Scope>,
    /// A launch that had no fault. At the real size a loop may have more rounds, which can race.
    passed: Option<(&'a Launch, Outcome)>,
    /// Whether the first rounds of loops may stand in for launches that take too long.
    takes_first_rounds: bool,
}

/// The runner's device is Oclgrind's. An error hands the trial back.
pub async fn run(
    runner: &TuningRunner<'_>,
    launches: &[Launch],
    scopes: &[Scope],
    is_required: bool,
) -> Result<Completion, Completion> {
    let mut attempts = Vec::new();
    let mut verdict = Outcome::default();
    let mut doubts = Doubts { takes_first_rounds: !is_required, ..Doubts::default() };
    for (index, (launch, &scope)) in (0..).zip(launches.iter().zip(scopes)) {
        if !doubts.may_be_settled_by(launch, scope) {
            continue;
        }
        let Simulated { findings, unfinished, outcome } = simulate(runner, launch, scope).await?;
        attempts.extend(outcome.attempts);
        let settle = |status, detail| Outcome::new(status, detail).with(Reply::Culprit(index));
        if let Some(fault) = doubts.proven(&findings, launch, scope) {
            verdict = settle(Status::Fail, fault.reason.clone());
            break;
        }
        let is_too_slow = unfinished.as_ref().is_some_and(|why| why.kind == ReasonKind::Deadline);
        doubts.too_slow = is_too_slow.then_some(scope);
        // A size that the kernel is not meant for shows in other faults. A race there is worth a word.
        let is_cleared = findings.is_empty() && unfinished.is_none();
        if doubts.race().is_some_and(|(_, seen_in)| *seen_in != Scope::FirstRounds || !is_cleared) {
            continue;
        }
        let counts = |fault: &Finding| doubts.passed.is_none() || fault.kind == FaultKind::Race;
        doubts.suspected = findings.into_iter().find(counts).map(|fault| (fault, scope));
        let suspected = doubts.suspected.as_ref().map(|(fault, _)| fault);
        verdict = match (suspected, &doubts.passed, unfinished) {
            // Loops that are cut short explain other races easily, so those take nothing from a pass.
            (_, Some((_, pass)), _) if suspected.is_none_or(|race| !race.lacks_barrier) => {
                let what =
                    "races that only the tuned size has, where Oclgrind's run settled nothing";
                let remark = (!is_cleared).then(|| Remark::not_checked(Topic::Races, what));
                Outcome { remarks: remark.into_iter().collect(), ..pass.clone() }
            }
            (Some(fault), ..) => settle(Status::Skip, unproven(fault, launch, scope)),
            (None, _, Some(why)) => settle(
                Status::Skip,
                why.with(CircumstanceKind::Introduced, "Oclgrind cannot run it: "),
            ),
            (None, _, None) => settle(Status::Pass, extent(scope).into()),
        };
        if outcome.status == Status::BuildError {
            break;
        }
        if verdict.status == Status::Pass {
            doubts.passed.get_or_insert((launch, verdict.clone()));
        }
    }
    Ok(Completion::done(Outcome { attempts, ..verdict }))
}

/// What a pass says of how much has run.
fn extent(scope: Scope) -> &'static str {
    match scope {
        Scope::Whole | Scope::Arithmetic | Scope::Derived => "",
        Scope::FirstGroups => "on the first work-groups",
        Scope::FirstRounds => "for races in the first work-groups and the first rounds of loops",
        Scope::Races => "for races in the first work-groups",
    }
}

impl Doubts<'_> {
    fn race(&self) -> Option<&(Finding, Scope)> {
        self.suspected.as_ref().filter(|(fault, _)| fault.kind == FaultKind::Race)
    }

    fn may_be_settled_by(&self, launch: &Launch, scope: Scope) -> bool {
        match scope {
            Scope::Whole | Scope::Arithmetic | Scope::Derived => true,
            Scope::FirstGroups => {
                // They are as many as a derived problem has, with longer loops.
                let is_hopeless = self.too_slow == Some(Scope::Derived) && self.suspected.is_none();
                self.passed.is_none() && !(is_hopeless && self.takes_first_rounds)
            }
            Scope::FirstRounds => match &self.passed {
                Some((passed, _)) => *passed != launch,
                None => self.takes_first_rounds && self.too_slow.is_some() && self.race().is_none(),
            },
            Scope::Races => self.race().is_some_and(|(race, seen_in)| {
                (self.too_slow.is_some() || *seen_in == Scope::FirstRounds)
                    && self.is_real(race, launch)
            }),
        }
    }

    fn proven<'a>(
        &self,
        findings: &'a [Finding],
        launch: &Launch,
        scope: Scope,
    ) -> Option<&'a Finding> {
        match scope {
            Scope::Whole | Scope::Arithmetic => findings.first(),
            Scope::Derived | Scope::FirstRounds => None,
            Scope::FirstGroups | Scope::Races => {
                let is_sound = |fault: &&Finding| !is_past_cut(fault, launch, scope);
                findings.iter().take_while(is_sound).find(|fault| self.is_real(fault, launch))
            }
        }
    }

    /// Whether a fault in the first work-groups of a real problem is the kernel's. Later steps have
    /// other inputs than on a device, but those do not explain a fault that a derived problem has too.
    fn is_real(&self, fault: &Finding, launch: &Launch) -> bool {
        let is_same = |(other, seen_in): &(Finding, Scope)| {
            *seen_in == Scope::Derived && other.reason == fault.reason
        };
        is_only_first_launch(launch, &fault.kernel) || self.suspected.as_ref().is_some_and(is_same)
    }
}

async fn simulate(
    runner: &TuningRunner<'_>,
    launch: &Launch,
    scope: Scope,
) -> Result<Simulated, Completion> {
    let mut runner = *runner;
    if scope == Scope::Races {
        runner.deadlines.run_ms = runner.deadlines.run_ms.saturating_mul(PATIENCE_WITH_A_RACE);
    }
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
