use farm_model::{Subtest, TestReply};

use super::*;

fn file(kind: BaselineKind, scope: &str, text: &str) -> BaselineFile {
    BaselineFile { name: "known.txt".into(), kind, scope: scope.into(), text: text.into() }
}

fn device() -> DeviceInfo {
    DeviceInfo { name: "NVIDIA H100".into(), driver: "550.54.15".into(), ..DeviceInfo::default() }
}

fn baseline(fails: &str, skips: &str, flakes: &str) -> Baseline {
    use BaselineKind::{Fails, Flakes, Skips};
    let files = [file(Fails, "", fails), file(Skips, "", skips), file(Flakes, "", flakes)];
    Baseline::new(&files, &device()).unwrap()
}

fn outcome(status: Status, subtests: &[(&str, Status)]) -> Outcome {
    let subtests = subtests.iter().map(|(name, status)| Subtest::new(name, *status)).collect();
    Outcome::new(status, "").with(TestReply { subtests, ..TestReply::default() })
}

fn verdict(baseline: &Baseline, mut outcome: Outcome) -> Verdict {
    baseline.judge("t", &mut outcome);
    outcome.verdict().unwrap()
}

#[test]
fn verdicts_follow_the_baseline() {
    use Status::*;
    for (fails, status, expected) in [
        ("", Pass, Verdict::Pass),
        ("", BuildError, Verdict::Regression),
        ("", NotRun, Verdict::Missing),
        ("t,Fail", BuildError, Verdict::ExpectedFail),
        ("t,Fail", Crash, Verdict::Regression),
        ("t,Fail", Pass, Verdict::Improvement),
        ("t,Fail", Skip, Verdict::Improvement),
        ("t,Fail", NotRun, Verdict::Missing),
        ("t,Crash", Fail, Verdict::Improvement),
        ("t,Crash", Timeout, Verdict::Regression),
        ("t,ExpectedFail,0.5", Crash, Verdict::ExpectedFail),
        ("t,Flake", Crash, Verdict::KnownFlake),
        ("t2,Fail", Fail, Verdict::Regression),
    ] {
        assert_eq!(
            verdict(&baseline(fails, "", ""), outcome(status, &[])),
            expected,
            "{fails} {status}"
        );
    }
}

#[test]
fn a_known_failure_does_not_hide_a_newly_failing_subtest() {
    let failing = || outcome(Status::Fail, &[("a, b", Status::Fail), ("c", Status::Fail)]);
    let known = "t,Fail\nt@a- b,Fail\n";
    assert_eq!(verdict(&baseline(known, "", ""), failing()), Verdict::Regression);
    assert_eq!(verdict(&baseline(known, "", "@c$"), failing()), Verdict::KnownFlake);
    assert_eq!(verdict(&baseline(known, "@c$", ""), failing()), Verdict::ExpectedFail);
    let crashed = Outcome { status: Status::Crash, ..failing() };
    assert_eq!(verdict(&baseline("", "", "t@"), crashed), Verdict::Regression);
}

#[test]
fn failing_twice_in_different_ways_is_no_flake() {
    use Status::*;
    for (known, first, second, expected) in [
        (Known::Pass, Crash, Timeout, Timeout),
        (Known::Pass, BuildError, Pass, Flake),
        (Known::Fail, Crash, Fail, Flake),
        (Known::Fail, Pass, Fail, Flake),
        (Known::Fail, Pass, Pass, Pass),
    ] {
        let test = Expected { test: known, ..Expected::default() };
        assert_eq!(test.reconcile(outcome(first, &[]), outcome(second, &[])).status, expected);
    }
}

#[test]
fn entries_are_read_however_they_were_saved() {
    for text in [
        "\u{feff}a b,Fail\r\n\r\n# why\r\n",
        "name,status\n \"a b\" , FAIL ,\n",
        "a b;fail\r",
        "a b\tFail\t0.25",
        "a b,Fail # bug 7",
    ] {
        assert_eq!(baseline(text, "", "").known("a b"), Known::Fail, "{text:?}");
    }
}

#[test]
fn the_narrowest_scope_holds() {
    let files = [
        ("h100@550", "a,Crash"),
        ("h100@55", "c,Fail"),
        ("nvidia-h100", "a,Timeout\nb,Pass"),
        ("nvidia-a100", "c,Fail"),
        ("all", "a,Fail\nb,Fail\nd,Fail"),
    ];
    let files = files.map(|(scope, text)| file(BaselineKind::Fails, scope, text));
    let baseline = Baseline::new(&files, &device()).unwrap();
    let known = ["a", "b", "c", "d"].map(|name| baseline.known(name));
    assert_eq!(known, [Known::Crash, Known::Pass, Known::Pass, Known::Fail]);
}

#[test]
fn an_entry_in_the_wrong_case_is_pointed_out() {
    let mut failed = outcome(Status::Fail, &[]);
    baseline("T,Fail", "", "").judge("t", &mut failed);
    assert!(failed.detail.to_string().contains("`T`, but names are case-sensitive"), "{failed:?}");
}
