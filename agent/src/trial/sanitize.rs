//! Runs a launch under Oclgrind, and reads its verdict from what that prints.

use farm_model::{CircumstanceKind, Disposition, Outcome, Reason, ReasonKind, Status};
use farm_spec::launch::Launch;

use super::lease::Completion;
use super::task::Task;
use super::tuning::TuningRunner;

/// How Oclgrind's reports of a kernel's faults begin.
const FAULTS: [&str; 9] = [
    "Read-write data race",
    "Write-write data race",
    "Uninitialized",
    "Controlflow depends on uninitialized",
    "Instruction depends on an uninitialized",
    "Invalid ",
    "Work-group divergence",
    "Work-item finished without waiting",
    "Index (",
];
/// Oclgrind goes on after this message, with the kernel half run.
const GAVE_UP: &str = "OCLGRIND FATAL ERROR";

/// The runner's device is Oclgrind's.
pub async fn run(runner: &TuningRunner<'_>, launch: &Launch) -> Completion {
    let Completion { disposition, outcome } = match runner.launch(launch).await {
        Ok(prepared) => runner.run(&Task::RunUnguarded(prepared)).await,
        Err(early) => early,
    };
    // Oclgrind may have been killed after it had reported a fault.
    let fault = outcome.attempts.iter().find_map(|attempt| first_fault(&attempt.log));
    if disposition == Disposition::Returned && fault.is_none() {
        return Completion::handed_back(outcome);
    }
    let log = outcome.attempts.last().map_or("", |attempt| &attempt.log);
    let unable = |why: Reason| {
        (Status::Skip, why.with(CircumstanceKind::Introduced, "Oclgrind cannot run it: "))
    };
    let (status, detail) = match (fault, log.split_once(GAVE_UP)) {
        (Some(fault), _) => (Status::Fail, fault),
        (None, Some((_, rest))) => unable(rest.lines().nth(1).unwrap_or_default().into()),
        (None, None) if outcome.status != Status::Pass => unable(outcome.detail),
        (None, None) => (Status::Pass, Reason::default()),
    };
    Completion::done(Outcome { status, detail, attempts: outcome.attempts, ..Outcome::default() })
}

fn first_fault(log: &str) -> Option<Reason> {
    let mut lines = log.lines().skip_while(|line| {
        !FAULTS.iter().any(|start| line.starts_with(start)) && !line.contains("Unaligned address")
    });
    let what = lines.next()?;
    let report: Vec<_> = lines.take_while(|line| !line.is_empty()).map(str::trim).collect();
    // A kernel's own printing may begin like a report.
    let kernel = report.iter().find_map(|line| line.strip_prefix("Kernel:"))?.trim();
    let line = report.iter().find_map(|line| line.strip_prefix("At line ")?.split(' ').next());
    let what = what.split(" address 0x").next().unwrap_or(what);
    let mut fault = Reason::quoting(ReasonKind::Sanitizer, what);
    fault.place_mut().kernel = Some(kernel.into());
    fault.place_mut().line = line.and_then(|line| line.parse().ok());
    Some(fault)
}
