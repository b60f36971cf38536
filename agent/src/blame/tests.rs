use std::collections::BTreeSet;

use farm_spec::baseline::Known;

use super::*;

/// The ways in which an attempt can end.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Pass,
    Wrong,
    WrongInDamagedWorker,
    Refused,
    RefusedInDamagedWorker,
    Crash,
    Timeout,
    Killed,
    ProbeFailed,
    Withdrawn,
    // Only tests end in these ways.
    Skip,
    NotRun,
    ProgramKilled,
}
use End::*;

const OF_TUNING: [End; 10] = [
    Pass,
    Wrong,
    WrongInDamagedWorker,
    Refused,
    RefusedInDamagedWorker,
    Crash,
    Timeout,
    Killed,
    ProbeFailed,
    Withdrawn,
];

impl End {
    /// The detail, the log and the culprit all tell which attempt it was.
    fn as_attempt(self, number: u32) -> AttemptEnd {
        let (detail, log) = (format!("detail {number}"), format!("log {number}"));
        let completed = |status| Completed::new(Outcome::new(status, &*detail), log.clone());
        let failure =
            |status, cause| Failure { log: log.clone(), ..Failure::new(status, cause, &*detail) };
        let fault = |status, cause, worker_is_sound| {
            let failure = failure(status, cause);
            let culprit = Some(number);
            Err(Interruption::Fault(Fault { failure, culprit, worker_is_sound }.into()))
        };
        match self {
            Pass => Ok(completed(Status::Pass)),
            Skip => Ok(completed(Status::Skip)),
            NotRun => Ok(completed(Status::NotRun)),
            ProgramKilled => Ok(Completed { was_killed: true, ..completed(Status::Crash) }),
            Wrong => fault(Status::Fail, Cause::Ran, true),
            WrongInDamagedWorker => fault(Status::Fail, Cause::Ran, false),
            Refused => fault(Status::BuildError, Cause::Refused, true),
            RefusedInDamagedWorker => fault(Status::BuildError, Cause::Refused, false),
            Crash => fault(Status::Crash, Cause::Fatal, false),
            Timeout => fault(Status::Timeout, Cause::Fatal, false),
            Killed => fault(Status::Crash, Cause::Killed, false),
            ProbeFailed => Err(Interruption::DeviceFault(failure(Status::Crash, Cause::Fatal))),
            Withdrawn => Err(Interruption::Withdrawn),
        }
    }

    fn is_kill(self) -> bool {
        matches!(self, Killed | ProgramKilled)
    }
}

/// The decision after the last of `ends`. Every earlier one must lead to another attempt.
fn decide<'a>(device: &'a DeviceId, policy: Policy<'a>, ends: &[End]) -> Decision<'a> {
    let mut decision = Decision::TryAgain(Blame::new(device, policy));
    for (number, end) in (1..).zip(ends) {
        let Decision::TryAgain(blame) = decision else { panic!("{ends:?} ended early") };
        assert_eq!(blame.is_repeat(), number > 1);
        decision = blame.decide(end.as_attempt(number), Duration::from_millis(number.into()));
    }
    decision
}

fn finished(policy: Policy, ends: &[End]) -> Outcome {
    match decide(&"device".into(), policy, ends) {
        Decision::Finish(outcome) => outcome,
        _ => panic!("{ends:?} did not finish the trial"),
    }
}

fn assert_statuses(policy: Policy, table: &[(&[End], Status)]) {
    for (ends, status) in table {
        assert_eq!(finished(policy, ends).status, *status, "{ends:?}");
    }
}

fn expecting(test: Known) -> Expected {
    Expected { test, ..Expected::default() }
}

#[test]
fn a_pass_or_a_refusal_in_a_sound_worker_needs_one_attempt() {
    assert_statuses(Policy::Tuning, &[(&[Pass], Status::Pass), (&[Refused], Status::BuildError)]);
}

#[test]
fn a_fault_is_the_configurations_only_if_it_happens_again() {
    assert_statuses(
        Policy::Tuning,
        &[
            (&[Crash, Crash], Status::Crash),
            (&[Crash, Timeout], Status::Timeout),
            (&[Wrong, Wrong], Status::Fail),
            (&[RefusedInDamagedWorker, RefusedInDamagedWorker], Status::BuildError),
            (&[Crash, Pass], Status::Pass),
            (&[Timeout, Pass], Status::Pass),
            (&[WrongInDamagedWorker, Pass], Status::Pass),
            (&[RefusedInDamagedWorker, Pass], Status::Pass),
        ],
    );
    let outcome = finished(Policy::Tuning, &[Crash, Wrong]);
    assert_eq!((&*outcome.detail.to_string(), outcome.culprit()), ("detail 2", Some(2)));
}

#[test]
fn wrong_once_and_right_once_is_a_flake_that_names_the_wrong_launch() {
    for ends in [&[Wrong, Pass][..], &[Wrong, Killed, Pass]] {
        let outcome = finished(Policy::Tuning, ends);
        assert_eq!((outcome.status, outcome.culprit()), (Status::Flake, Some(1)));
        assert_eq!(outcome.detail.to_string(), "wrong once and right once: detail 1");
    }
}

#[test]
fn kills_from_outside_neither_make_nor_confirm_a_fault() {
    for policy in [Policy::Tuning, Policy::Test(&Expected::default())] {
        assert_statuses(
            policy,
            &[
                (&[Killed, Killed, Killed, Killed, Pass], Status::Pass),
                (&[Killed, Timeout, Killed, Timeout], Status::Timeout),
                (&[Killed, Killed, Killed, Killed, Wrong, Wrong], Status::Fail),
            ],
        );
    }
    let ends = [Killed, Killed, Killed, Killed, Timeout, Pass];
    assert_eq!(finished(Policy::Tuning, &ends).status, Status::Pass);
}

#[test]
fn too_many_kills_hand_a_trial_back_unless_it_was_wrong_or_is_a_test_that_never_survived() {
    let device = DeviceId::from("device");
    let expected = Expected::default();
    let killed_after = |first: &[End]| [first, &[Killed; MAX_KILLS]].concat();
    for (policy, first) in
        [(Policy::Tuning, &[][..]), (Policy::Tuning, &[Crash]), (Policy::Test(&expected), &[Wrong])]
    {
        assert!(matches!(decide(&device, policy, &killed_after(first)), Decision::HandBack(_)));
    }
    let wrong = finished(Policy::Tuning, &killed_after(&[Wrong]));
    assert_eq!((wrong.status, wrong.culprit()), (Status::Fail, Some(1)));
    assert_eq!(finished(Policy::Test(&expected), &killed_after(&[])).status, Status::Crash);
}

#[test]
fn a_test_runs_once_if_it_ends_as_its_baseline_says() {
    assert_statuses(
        Policy::Test(&Expected::default()),
        &[(&[Pass], Status::Pass), (&[Skip], Status::Skip), (&[ProgramKilled, Pass], Status::Pass)],
    );
    assert_statuses(Policy::Test(&expecting(Known::Fail)), &[(&[Wrong], Status::Fail)]);
    assert_statuses(
        Policy::Test(&expecting(Known::Crash)),
        &[(&[Crash], Status::Crash), (&[Killed, Crash], Status::Crash)],
    );
}

#[test]
fn a_test_runs_twice_if_its_baseline_does_not_expect_its_end() {
    assert_statuses(
        Policy::Test(&Expected::default()),
        &[
            (&[Wrong, Wrong], Status::Fail),
            (&[Refused, Refused], Status::BuildError),
            (&[Wrong, Crash], Status::Crash),
            (&[Crash, Pass], Status::Flake),
        ],
    );
    assert_statuses(
        Policy::Test(&expecting(Known::Fail)),
        &[(&[Pass, Pass], Status::Pass), (&[Pass, Wrong], Status::Flake)],
    );
}

#[test]
fn a_test_that_did_not_run_is_neither_repeated_nor_a_flake() {
    let expected = Expected::default();
    assert_statuses(Policy::Test(&expected), &[(&[NotRun], Status::NotRun)]);
    let outcome = finished(Policy::Test(&expected), &[Wrong, NotRun]);
    assert_eq!((outcome.status, &*outcome.detail.to_string()), (Status::NotRun, "detail 2"));
}

#[test]
fn every_sequence_of_attempts_is_bounded_and_kept() {
    let of_tests = [&OF_TUNING[..], &[Skip, NotRun, ProgramKilled]].concat();
    let skipped = Expected { is_skipped: true, ..Expected::default() };
    let baselines = [Expected::default(), expecting(Known::Fail), expecting(Known::Crash), skipped];
    let tests = baselines.iter().map(|expected| (Policy::Test(expected), &of_tests[..]));
    let device = DeviceId::from("device");
    for (policy, possible) in tests.chain([(Policy::Tuning, &OF_TUNING[..])]) {
        let mut open = vec![Vec::<End>::new()];
        let mut lengths = BTreeSet::new();
        while let Some(ends) = open.pop() {
            let kills = ends.iter().filter(|end| end.is_kill()).count();
            let outcome = match (decide(&device, policy, &ends), ends.last()) {
                (Decision::TryAgain(_), _) => {
                    assert!(kills < MAX_KILLS && ends.len() - kills < 2, "{ends:?}");
                    assert!(!ends.contains(&ProbeFailed) && !ends.contains(&Withdrawn), "{ends:?}");
                    open.extend(possible.iter().map(|end| [&ends[..], &[*end]].concat()));
                    continue;
                }
                (Decision::Quarantine(_, outcome), Some(ProbeFailed)) => {
                    assert_eq!(outcome.attempts.last().unwrap().status, Status::NotRun);
                    assert_eq!(outcome.status, Status::NotRun);
                    outcome
                }
                (Decision::HandBack(outcome), Some(last))
                    if *last == Withdrawn || kills == MAX_KILLS =>
                {
                    assert_eq!(outcome.status, Status::NotRun);
                    outcome
                }
                (Decision::Finish(outcome), Some(last))
                    if !matches!(last, ProbeFailed | Withdrawn) =>
                {
                    assert!(!last.is_kill() || kills == MAX_KILLS, "{ends:?}");
                    let may_pass = *last == Pass && !ends.contains(&Wrong);
                    assert!(outcome.status != Status::Pass || may_pass, "{ends:?}");
                    lengths.insert(ends.len());
                    outcome
                }
                _ => panic!("{ends:?} led to the wrong kind of decision"),
            };
            let made = ends.iter().filter(|end| **end != Withdrawn).count() as u64;
            let kept: Vec<_> =
                outcome.attempts.into_iter().map(|a| (a.device, a.log, a.duration_ms)).collect();
            let all: Vec<_> = (1..=made).map(|n| (device.clone(), format!("log {n}"), n)).collect();
            assert_eq!(kept, all, "{ends:?}");
        }
        assert_eq!(lengths, (1..=MAX_KILLS + 1).collect());
    }
}
