//! A night's list of all that is wrong, carried on from the night before.

use std::collections::HashSet;

use farm_model::text::date;
use farm_model::{
    Absence, Acceptance, Change, ChangeKind, Digest, ProblemKind, SweepProblem, SweepRun,
};
use itertools::Itertools;

const PROBLEMS_KEPT: usize = 1000;

/// `new` as it is seen on this night, with the past of the `known` problem that it is.
pub(super) fn continuing(
    known: Option<&SweepProblem>,
    new: SweepProblem,
    night: u64,
) -> SweepProblem {
    let new = SweepProblem { last_seen: night, nights_seen: 1, ..new };
    let Some(SweepProblem { id, since, nights_seen, mut accepted, .. }) = known.cloned() else {
        return new;
    };
    // An acceptance that names no cause is of the first that is seen.
    for accepted in accepted.iter_mut().filter(|accepted| accepted.causes.is_empty()) {
        accepted.causes = new.causes.clone();
    }
    SweepProblem { id, since, accepted, nights_seen: nights_seen + 1, ..new }
}

/// Gives a run its list, from what its jobs have `found` and the list `before`.
pub fn list(run: &mut SweepRun, mut found: Vec<SweepProblem>, before: &[SweepProblem]) {
    for absence in &run.absent {
        let known = before
            .iter()
            .find(|problem| problem.name.is_empty() && problem.device == absence.device);
        let new = SweepProblem {
            kind: ProblemKind::Absent,
            model: absence.model.clone(),
            device: absence.device.clone(),
            detail: absence.reason.clone(),
            since: run.number,
            ..SweepProblem::default()
        };
        found.push(continuing(known, new, run.number));
    }
    let mut ids = HashSet::new();
    // Twins that have parted ways each go on with what was one problem.
    let needs_id = |own: &&mut SweepProblem| own.id.is_empty() || !ids.insert(own.id.clone());
    for problem in found.iter_mut().filter(needs_id) {
        let SweepProblem { kind, name, subject, class, device, .. } = &*problem;
        problem.id = Digest::of_json(&(kind, name, subject, class, device, run.number))[..6].into();
    }
    // Accepted ones are kept first, since only the list remembers that they are.
    let order = |SweepProblem { kind, since, name, subject, device, .. }: &SweepProblem| {
        (*kind, *since, name.clone(), subject.clone(), device.clone())
    };
    found.sort_by_cached_key(|problem| (!problem.is_accepted(), order(problem)));
    run.unlisted_problems = found.len().saturating_sub(PROBLEMS_KEPT) as u64;
    found.truncate(PROBLEMS_KEPT);
    found.sort_by_cached_key(|problem| (problem.is_accepted(), order(problem)));
    run.problems = found;
}

/// "since nightly/3", and when it was last seen if that was not on this night.
pub fn age(run: &SweepRun, problem: &SweepProblem) -> String {
    let SweepProblem { since, last_seen, .. } = problem;
    let since = format!("since {}/{since}", run.sweep);
    match *last_seen == run.number {
        true => since,
        false => {
            format!("{since}; last seen in {}/{last_seen}, and not tried there again", run.sweep)
        }
    }
}

/// Its detail, with who had accepted it, and what has been decided since its night ended.
pub fn detail(problem: &SweepProblem) -> String {
    let how =
        if problem.is_accepted() { "accepted" } else { "it has changed since it was accepted" };
    let accepted = problem.accepted.iter().map(|accepted| decision(how, accepted));
    let later = problem.later.iter().map(|later| match later.is_taken_back {
        true => decision("for the next night, taken back", later),
        false => decision("for the next night, accepted", later),
    });
    [problem.detail.clone()].into_iter().chain(accepted).chain(later).join("; ")
}

fn decision(how: &str, Acceptance { by, at, note, .. }: &Acceptance) -> String {
    format!("{how} by {by} on {:.10}: {note}", date(*at)).trim_end_matches(": ").into()
}

/// A change for each device that is absent in `run`, and was not `before`.
pub fn new_absences(run: &SweepRun, before: &SweepRun) -> Vec<Change> {
    let change = |absence: &Absence| Change {
        kind: ChangeKind::Absent,
        device: absence.model.clone(),
        detail: format!("{}: {}", absence.device, absence.reason),
        ..Change::default()
    };
    run.absent.iter().filter(|absence| !before.has_missed(&absence.device)).map(change).collect()
}
