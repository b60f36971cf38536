use super::*;
use crate::model::*;

fn class(model: &str, driver: &str, time: Option<(f64, f64)>) -> ClassReport {
    let info = DeviceInfo { name: model.into(), driver: driver.into(), ..DeviceInfo::default() };
    let ranked = time.map(|(median_ms, spread_ms)| Ranked {
        timing: Timing { median_ms, spread_ms, runs: 20, host_clock: false },
        ..Ranked::default()
    });
    ClassReport {
        class: info.class(),
        counts: [("pass".into(), 1)].into(),
        details: ClassDetails::Tuning(TuningReport {
            shapes: vec![ShapeReport {
                start: ranked.clone(),
                winner: ranked,
                ..ShapeReport::default()
            }],
            ..TuningReport::default()
        }),
        info,
        ..ClassReport::default()
    }
}

fn job(classes: Vec<ClassReport>) -> Job {
    Job { classes, ..Job::default() }
}

fn tested(class: ClassReport, statuses: &[(&str, Status)]) -> Findings {
    let id = class.class.clone();
    let mut findings = Findings::new(job(vec![ClassReport {
        details: ClassDetails::Conformance(TestReport::default()),
        ..class
    }]));
    for (name, status) in statuses {
        let trial = Trial::conformance((*name).into(), TestStep::Test);
        let result = TrialResult::new(trial, Outcome::new(*status, ""));
        findings.add(TrialResult { class: id.clone(), ..result });
    }
    findings
}

fn kinds(before: &Findings, after: &Findings, earlier: &[Job]) -> Vec<(ChangeKind, String)> {
    let diff = Diff::new(String::new(), String::new(), compare("", before, after, earlier));
    diff.changes.into_iter().map(|change| (change.kind, change.subject)).collect()
}

#[test]
fn status_changes_are_named_beside_the_new_driver() {
    use {ChangeKind as Kind, Status::*};
    let before = tested(
        class("gpu", "1", None),
        &[("a", Pass), ("b", Crash), ("c", Pass), ("d", Fail), ("e", Pass)],
    );
    let after = tested(
        class("gpu", "2", None),
        &[("a", Fail), ("b", Pass), ("c", Flake), ("d", Fail), ("e", NotRun)],
    );
    let expected = [
        (Kind::NewFailure, "a"),
        (Kind::Absent, ""),
        (Kind::Flake, "c"),
        (Kind::Fixed, "b"),
        (Kind::NewDriver, ""),
    ];
    assert_eq!(kinds(&before, &after, &[]), expected.map(|(kind, test)| (kind, test.to_owned())));
    assert!(
        compare("", &before, &after, &[]).iter().all(|change| change.context == ["driver 1 → 2"])
    );
}

#[test]
fn missing_device_is_absent_and_its_failures_are_not_fixed() {
    let before = tested(class("gpu", "1", None), &[("a", Status::Fail)]);
    assert_eq!(
        kinds(&before, &Findings::new(job(vec![])), &[]),
        [(ChangeKind::Absent, String::new())]
    );
}

#[test]
fn device_that_returns_is_compared_with_its_last_night() {
    let earlier = [job(vec![class("gpu", "1", Some((10.0, 0.0)))]), job(vec![])];
    let (mut before, after) = (
        Findings::new(job(vec![])),
        Findings::new(job(vec![class("gpu", "2", Some((13.0, 0.0)))])),
    );
    before.recall_absent(&after.job, &earlier, |job| Ok::<_, ()>(Findings::new(job))).unwrap();
    let found: Vec<_> =
        kinds(&before, &after, &earlier).into_iter().map(|(kind, _)| kind).collect();
    assert_eq!(found, [ChangeKind::Slower, ChangeKind::NewDriver]);
}

#[test]
fn slowdown_must_exceed_the_floor_the_spread_and_the_usual_scatter() {
    let timed = |time| job(vec![class("gpu", "1", Some(time))]);
    let is_slower = |from, to, history: &[f64]| {
        let earlier: Vec<_> = history.iter().map(|time| timed((*time, 0.0))).collect();
        kinds(&Findings::new(timed(from)), &Findings::new(timed(to)), &earlier)
            == [(ChangeKind::Slower, String::new())]
    };
    assert!(is_slower((10.0, 0.2), (12.0, 0.2), &[10.1, 9.9, 10.0, 10.1, 10.0]));
    assert!(!is_slower((10.0, 0.0), (10.5, 0.0), &[]));
    assert!(!is_slower((10.0, 1.5), (12.0, 1.5), &[]));
    assert!(!is_slower((10.0, 0.2), (12.0, 0.2), &[10.0, 12.0, 9.5, 11.5, 10.0]));
}

#[test]
fn history_names_the_first_slow_night_and_ignores_a_blip_and_an_absence() {
    let nights = [
        ("1", Some(10.0)),
        ("1", Some(13.0)),
        ("1", Some(10.0)),
        ("1", None),
        ("2", Some(12.0)),
        ("2", Some(12.1)),
    ];
    let nights = [&[("1", Some(10.0)); 4], &nights[..]].concat();
    let sighting = |(number, (driver, time)): (usize, (&str, Option<f64>))| Sighting {
        job: job(time.map(|time| class("gpu", driver, Some((time, 0.0)))).into_iter().collect()),
        night: format!("n/{number}"),
        results: None,
    };
    let [timeline] =
        &timelines("k", &nights.into_iter().enumerate().map(sighting).collect::<Vec<_>>())[..]
    else {
        panic!()
    };
    assert_eq!(
        timeline.summary,
        "21% slower since n/8 (1970-01-01), with driver 2, which replaced 1"
    );
    assert_eq!((timeline.first_bad, timeline.moments[7].status), (Some(8), Status::NotRun));
}
