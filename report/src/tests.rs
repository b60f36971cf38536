use farm_model::*;

use crate::diff::{JobStatuses, Past, Relation, compare, summarize};
use crate::history::{HistoryReport, PastJob, timelines};
use crate::matrix::MatrixBuilder;

pub fn class(model: &str, driver: &str, time: Option<(f64, f64)>) -> ClassReport {
    let info = DeviceInfo { name: model.into(), driver: driver.into(), ..DeviceInfo::default() };
    let ranked = time.map(|(median_ms, spread_ms)| Ranked {
        timing: Timing { median_ms, spread_ms, runs: 20, ..Timing::default() },
        ..Ranked::default()
    });
    ClassReport {
        class: info.class(),
        state: JobState::Succeeded,
        counts: [("pass".into(), 1)].into(),
        devices: vec![model.into()],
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

pub fn job(classes: Vec<ClassReport>) -> Job {
    Job { classes, state: JobState::Succeeded, ..Job::default() }
}

type Tested = (Job, Vec<(&'static str, Status)>);

fn tested(class: ClassReport, tests: &[(&'static str, Status)]) -> Tested {
    (
        job(vec![ClassReport {
            details: ClassDetails::Conformance(TestReport::default()),
            ..class
        }]),
        tests.into(),
    )
}

/// Of the last job, from those before it.
fn changes(jobs: &[Tested]) -> Vec<Change> {
    let numbered = |(number, (job, _)): (u64, &Tested)| Job { number, ..job.clone() };
    let mut earlier: Vec<_> = (0..).zip(jobs).map(numbered).collect();
    let read = |job: &Job| {
        let mut statuses = JobStatuses::default();
        for (name, status) in &jobs[job.number as usize].1 {
            let trial = Trial::conformance((*name).into(), TestStep::Test);
            let result = TrialResult::new(trial, Outcome::new(*status, ""));
            statuses.add(TrialResult { class: job.classes[0].class.clone(), ..result });
        }
        Ok::<_, ()>(statuses)
    };
    let last = earlier.pop().unwrap();
    let found = compare(
        "",
        &Past::new(&earlier, &read),
        (&last, &read(&last).unwrap()),
        Relation::EarlierNight,
    );
    summarize(String::new(), String::new(), found.unwrap()).changes
}

fn kinds(jobs: &[Tested]) -> Vec<(ChangeKind, String)> {
    changes(jobs).into_iter().map(|change| (change.kind, change.subject)).collect()
}

fn kinds_of_timed(classes: &[Option<ClassReport>]) -> Vec<ChangeKind> {
    let jobs = classes.iter().map(|class| (job(class.iter().cloned().collect()), Vec::new()));
    changes(&jobs.collect::<Vec<_>>()).into_iter().map(|change| change.kind).collect()
}

#[test]
fn status_changes_are_named_beside_the_new_driver() {
    use ChangeKind as Kind;
    use Status::*;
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
    let jobs = [before, after];
    assert_eq!(kinds(&jobs), expected.map(|(kind, test)| (kind, test.to_owned())));
    assert!(changes(&jobs).iter().all(|change| change.context == ["driver 1 → 2"]));
}

#[test]
fn missing_device_is_absent_and_its_failures_are_not_fixed() {
    let before = tested(class("gpu", "1", None), &[("a", Status::Fail)]);
    assert_eq!(kinds(&[before, (job(vec![]), vec![])]), [(ChangeKind::Absent, String::new())]);
}

#[test]
fn device_that_returns_is_compared_with_its_last_night() {
    let timed = |driver, time| Some(class("gpu", driver, Some((time, 0.0))));
    assert_eq!(
        kinds_of_timed(&[timed("1", 10.0), None, timed("2", 13.0)]),
        [ChangeKind::Slower, ChangeKind::NewDriver]
    );
}

#[test]
fn a_class_from_before_builds_were_known_goes_on_without_a_change() {
    let built = |build: &str, time| {
        let mut class = class("gpu", "1", Some((time, 0.0)));
        class.info.build = build.into();
        Some(ClassReport { class: class.info.class(), ..class })
    };
    assert_eq!(kinds_of_timed(&[built("", 10.0), built("a", 10.0)]), []);
    assert_eq!(kinds_of_timed(&[built("", 10.0), built("a", 13.0)]), [ChangeKind::Slower]);
    assert_eq!(kinds_of_timed(&[built("a", 10.0), built("b", 10.0)]), [ChangeKind::NewDriver]);
}

#[test]
fn slowdown_must_exceed_the_floor_and_the_spread_and_be_undisturbed() {
    let timed = |time| class("gpu", "1", Some(time));
    let is_slower =
        |from, to| kinds_of_timed(&[Some(timed(from)), Some(to)]) == [ChangeKind::Slower];
    assert!(is_slower((10.0, 0.2), timed((12.0, 0.2))));
    assert!(!is_slower((10.0, 0.0), timed((10.5, 0.0))));
    assert!(!is_slower((10.0, 1.5), timed((12.0, 1.5))));
    let mut disturbed = timed((25.0, 0.2));
    disturbed.shapes_mut()[0].start.as_mut().unwrap().timing.disturbed = "a busy host".into();
    assert!(!is_slower((10.0, 0.2), disturbed));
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
    let past = |(number, (driver, time)): (usize, (&str, Option<f64>))| PastJob {
        job: Job {
            id: (&number.to_string()).into(),
            ..job(time.map(|time| class("gpu", driver, Some((time, 0.0)))).into_iter().collect())
        },
        night: format!("n/{number}"),
        ..PastJob::default()
    };
    let [timeline] =
        &timelines("k", &nights.into_iter().enumerate().map(past).collect::<Vec<_>>())[..]
    else {
        panic!()
    };
    assert_eq!(
        timeline.summary,
        "20% slower since n/8 (1970-01-01), with driver 2, which replaced 1"
    );
    assert_eq!((timeline.first_bad, timeline.moments[7].status), (Some(8), Status::NotRun));
}

#[test]
fn a_long_history_keeps_its_step_from_good_to_bad() {
    let moment = |number| Moment { night: format!("n/{number}"), ..Moment::default() };
    let moments = (0..30).map(moment).collect();
    let timeline = Timeline { moments, first_bad: Some(3), ..Timeline::default() };
    let history = HistoryReport::of(&timeline);
    let shown: Vec<_> = history.excerpt().map(|point| point.label.clone()).collect();
    let expected = [2, 3].into_iter().chain(16..30).map(|number| format!("n/{number}"));
    assert_eq!(shown, Vec::from_iter(expected));
}

#[test]
fn a_large_matrix_puts_changes_and_then_trouble_first_and_counts_what_it_leaves_out() {
    let class = class("gpu", "1", None);
    let mut matrix = MatrixBuilder::new(&job(vec![class.clone()]));
    for number in 0..500 {
        let (status, verdict) = match number {
            ..250 => (Status::Pass, Verdict::Pass),
            499 => (Status::Fail, Verdict::Regression),
            _ => (Status::Fail, Verdict::ExpectedFail),
        };
        let reply = TestReply { verdict: Some(verdict), ..TestReply::default() };
        let trial = Trial::conformance((&format!("t{number:03}")).into(), TestStep::Test);
        let result = TrialResult::new(trial, Outcome::new(status, "").with(reply));
        matrix.add(&TrialResult { number, class: class.class.clone(), ..result });
    }
    let fixed = Change { kind: ChangeKind::Fixed, trial: Some(7), ..Change::default() };
    let matrix = matrix.finish(&[fixed]);

    let excerpt = matrix.excerpt();
    let first: Vec<_> = excerpt.rows[..3].iter().map(|row| &*row.test).collect();
    assert_eq!(first, ["t007", "t499", "t250"]);
    assert_eq!((excerpt.rows.len(), excerpt.more, excerpt.untroubled), (200, 51, 249));
    assert_eq!(Vec::from_iter(excerpt.explained.iter().map(|explained| explained.trial)), [499]);
}
