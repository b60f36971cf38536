use farm_expr::Bindings;
use farm_model::*;

use super::{DiffReport, JobStatuses, Past, Relation, compare, summarize};
use crate::tests::{class, job};

/// A job of `kernel` whose one configuration took this long.
fn tuned(kernel: &str, time_ms: f64) -> Job {
    let class =
        ClassReport { kernel_hash: kernel.into(), ..class("gpu", "1", Some((time_ms, 0.0))) };
    Job { name: kernel.into(), ..job(vec![class]) }
}

fn with_shape(mut job: Job, change: impl Fn(&mut ShapeReport)) -> Job {
    change(&mut job.classes[0].shapes_mut()[0]);
    job
}

fn with_timing(job: Job, change: impl Fn(&mut Timing)) -> Job {
    with_shape(job, |shape| {
        shape.start.iter_mut().chain(&mut shape.winner).for_each(|own| change(&mut own.timing))
    })
}

/// A suite's job, which has passed as many tests as its number says.
fn suite(tests: u64, state: JobState) -> Job {
    let details = ClassDetails::Conformance(TestReport::default());
    let class = ClassReport { details, state, ..class("gpu", "1", None) };
    Job { number: tests, state, ..job(vec![class]) }
}

fn diff(jobs: &[Job], relation: Relation) -> Diff {
    diff_of_statuses(jobs, relation, |_| Status::Pass)
}

fn diff_of_statuses(jobs: &[Job], relation: Relation, status: impl Fn(&Job) -> Status) -> Diff {
    let read = |job: &Job| {
        let mut statuses = JobStatuses::default();
        for test in 0..job.number {
            let trial = Trial::conformance((&format!("t{test}")).into(), TestStep::Test);
            let reply = TestReply { verdict: Some(Verdict::Pass), ..TestReply::default() };
            let result = TrialResult::new(trial, Outcome::new(status(job), "").with(reply));
            statuses.add(TrialResult { class: job.classes[0].class.clone(), ..result });
        }
        Ok::<_, ()>(statuses)
    };
    let (last, earlier) = jobs.split_last().unwrap();
    let found = compare("", &Past::new(earlier, &read), (last, &read(last).unwrap()), relation);
    summarize("job a".into(), "job b".into(), found.unwrap())
}

fn causes(diff: &Diff) -> Vec<OmissionCause> {
    DiffReport::of(diff).omissions().iter().map(|omission| omission.cause).collect()
}

#[test]
fn times_that_cannot_be_compared_are_not_called_unchanged() {
    use OmissionCause::*;
    let before = with_shape(tuned("k", 10.0), |shape| shape.work = "small".into());
    let mut cold = before.clone();
    if let ClassDetails::Tuning(tuning) = &mut cold.classes[0].details {
        tuning.cold_caches = true;
    }
    let larger = Bindings::from_iter([("N".to_owned(), 2.into())]);
    let cases = [
        (tuned("another", 50.0), vec![OtherKernel]),
        (cold, vec![OtherCaches]),
        (with_shape(before.clone(), |shape| shape.work = "large".into()), vec![OtherWork]),
        (
            with_shape(before.clone(), |shape| shape.problem = larger.clone()),
            vec![OtherProblem, NoLaterResult],
        ),
        (with_timing(before.clone(), |timing| timing.disturbed = "busy".into()), vec![Disturbed]),
        (with_timing(before.clone(), |timing| timing.host_clock = true), vec![OtherClock]),
    ];
    for (after, expected) in cases {
        let diff = diff(&[before.clone(), after], Relation::EarlierJob);
        assert_eq!(causes(&diff), expected);
        assert_eq!(DiffReport::of(&diff).headline(), "nothing compared", "{expected:?}");
    }
    let same = diff(&[before.clone(), before], Relation::EarlierJob);
    assert_eq!(DiffReport::of(&same).headline(), "no changes");
    assert_eq!(DiffReport::of(&same).extent().unwrap(), "Compared 1 time.");
}

#[test]
fn a_kernel_is_the_same_after_an_edit_or_under_another_name() {
    let renamed = Job { name: "new".into(), ..tuned("k", 20.0) };
    let edited = Job { name: "k".into(), ..tuned("edited", 20.0) };
    for after in [renamed, edited] {
        let diff = diff(&[tuned("k", 10.0), after], Relation::EarlierJob);
        assert_eq!(DiffReport::of(&diff).headline(), "1 slower");
    }
}

#[test]
fn a_skipped_test_is_not_called_unchanged() {
    let jobs = [1, 2].map(|submitted_at| Job { submitted_at, ..suite(2, JobState::Succeeded) });
    for (before, omissions) in [(Status::Skip, 0), (Status::Fail, 1)] {
        let status = |job: &Job| if job.submitted_at == 1 { before } else { Status::Skip };
        let diff = diff_of_statuses(&jobs, Relation::EarlierJob, status);
        assert_eq!(DiffReport::of(&diff).headline(), "nothing compared");
        assert_eq!(causes(&diff).len(), omissions);
    }
}

#[test]
fn a_test_without_a_result_is_absent_only_from_a_job_that_should_have_run_it() {
    let cases = [
        (JobState::Succeeded, Relation::EarlierJob, "1 absent", true),
        (JobState::Running, Relation::EarlierJob, "1 unfinished; 2 tests not compared", true),
        (JobState::Cancelled, Relation::EarlierJob, "1 unfinished; 2 tests not compared", true),
        (
            JobState::Succeeded,
            Relation::OtherRequest,
            "1 test unchanged; 2 tests not compared",
            false,
        ),
    ];
    for (state, relation, headline, has_alarms) in cases {
        let diff = diff(&[suite(3, JobState::Succeeded), suite(1, state)], relation);
        let report = DiffReport::of(&diff);
        assert_eq!((&*report.headline(), report.has_alarms()), (headline, has_alarms));
    }
}

#[test]
fn results_from_before_the_earlier_job_are_said_to_be() {
    let jobs = [2, 1, 3].map(|tests| suite(tests, JobState::Succeeded));
    let diff = diff(&jobs, Relation::OtherRequest);
    let extent = DiffReport::of(&diff).extent().unwrap();
    assert_eq!(extent, "Compared 2 tests, 1 of them with results from before job a.");
    assert_eq!(causes(&diff), [OmissionCause::NoEarlierResult]);
}
