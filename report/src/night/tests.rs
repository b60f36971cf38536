use farm_expr::Bindings;
use farm_model::*;

use super::{Findings, NightSummary, problems};
use crate::diff::{JobStatuses, Past, Relation, compare, summarize};
use crate::history::{HistoryReport, PastJob, timelines};
use crate::speed::{next_rechecks, with_rechecks};
use crate::tests::{class, job};

/// One sweep of one tuning job, judged as a coordinator does.
#[derive(Default)]
struct Nights {
    jobs: Vec<Job>,
    latest: SweepRun,
}

fn group(value: i64) -> Bindings {
    Bindings::from_iter([("G".to_owned(), value.into())])
}

fn timing(median_ms: f64) -> Timing {
    Timing { median_ms, ..Timing::default() }
}

fn disturbed(median_ms: f64) -> Timing {
    Timing { disturbed: "a busy host".into(), ..timing(median_ms) }
}

/// The first finalist is the winner, and the last is the start.
fn tuned(finalists: &[(i64, Timing)]) -> ClassReport {
    let ranked = |(value, timing): &(i64, Timing)| Ranked {
        parameters: group(*value),
        timing: timing.clone(),
        ..Ranked::default()
    };
    let finalists: Vec<_> = finalists.iter().map(ranked).collect();
    let mut class = ClassReport { state: JobState::Succeeded, ..class("gpu", "1", None) };
    class.shapes_mut()[0] = ShapeReport {
        winner: finalists.first().cloned(),
        start: finalists.last().cloned(),
        finalists,
        ..ShapeReport::default()
    };
    class
}

impl Nights {
    /// Runs a night whose rechecks give what `measure` says. Returns its verdict and headline.
    fn run(&mut self, class: ClassReport, mut measure: impl FnMut(&Recheck) -> Timing) -> String {
        let number = self.latest.number + 1;
        let first = Job { id: (&number.to_string()).into(), ..job(vec![class]) };
        let mut own = RunJob { entry: "k".into(), state: JobState::Succeeded, ..RunJob::default() };
        let job = loop {
            let job = with_rechecks(first.clone(), &own.rechecks);
            let round = next_rechecks(&job, &Vec::from_iter(&self.jobs), &own.rechecks);
            if round.is_empty() {
                break job;
            }
            let done = |recheck| Recheck { timing: Some(measure(&recheck)), ..recheck };
            own.rechecks.extend(round.into_iter().map(done));
        };
        let state = RunState::Finished;
        let mut run = SweepRun { number, state, jobs: vec![own], ..SweepRun::default() };
        let statuses = JobStatuses::default();
        let read = |_: &Job| Ok::<_, ()>(JobStatuses::default());
        let past = Past::new(&self.jobs, &read);
        let comparison = compare("k", &past, (&job, &statuses), Relation::EarlierNight).unwrap();
        let known: Vec<_> = self.latest.problems.iter().map(SweepProblem::for_next_night).collect();
        let findings = Findings {
            run: &run,
            own: &run.jobs[0],
            job: &job,
            statuses: &statuses,
            past: &past,
            nights: &Vec::from_iter(1..number),
            changes: &comparison.changes,
            known: known.iter().collect(),
            is_redefined: false,
        };
        let found = findings.problems().unwrap();
        problems::list(&mut run, found, &known);
        run.diff = Some(summarize(String::new(), String::new(), comparison));
        self.jobs.push(job);
        self.latest = run;
        NightSummary::of(&self.latest).line()
    }

    fn benchmark(&mut self, timing: Timing) -> String {
        self.run(tuned(&[(1, timing.clone())]), |_| timing.clone())
    }

    fn accept(&mut self) {
        for problem in &mut self.latest.problems {
            problem.later = Some(problem.acceptance("ann".into(), String::new(), 0));
        }
    }

    fn problems(&self) -> Vec<String> {
        let words =
            |own: &SweepProblem| format!("{} {} since {}", own.kind, own.subject, own.since);
        self.latest.problems.iter().map(words).collect()
    }

    fn timeline(&self) -> Timeline {
        let past = |job: &Job| PastJob {
            job: job.clone(),
            night: format!("n/{}", job.id),
            ..PastJob::default()
        };
        timelines("k", &Vec::from_iter(self.jobs.iter().map(past))).remove(0)
    }
}

#[test]
fn a_step_far_beyond_a_disturbance_asks_for_attention_at_once() {
    let mut nights = Nights::default();
    nights.benchmark(timing(0.413));
    assert_eq!(nights.benchmark(disturbed(2.0)), "attention (1 slower)");
    assert!(nights.benchmark(disturbed(2.4)).ends_with("; 1 still slower)"));
    assert_eq!(nights.problems(), ["slower G=1 since 2"]);
    assert!(nights.timeline().summary.contains("slower since n/2"));
    nights.benchmark(timing(0.413));
    assert_eq!(nights.problems(), [""; 0]);
}

#[test]
fn a_slowdown_dates_from_the_disturbed_nights_that_led_up_to_it() {
    let mut nights = Nights::default();
    nights.benchmark(timing(10.0));
    assert!(nights.benchmark(disturbed(20.0)).starts_with("clean"));
    assert_eq!(nights.timeline().summary, "pass in n/2, at 20.0 ms, a disturbed time");
    assert_eq!(nights.benchmark(timing(20.0)), "attention (1 slower)");
    assert_eq!(nights.problems(), ["slower G=1 since 2"]);
    assert_eq!(nights.timeline().first_bad, Some(1));
}

#[test]
fn an_accepted_disturbed_time_returns_when_it_grows() {
    for before_ms in [10.0, 30.0] {
        let mut nights = Nights::default();
        nights.benchmark(timing(before_ms));
        nights.benchmark(disturbed(50.0));
        let verdict = NightSummary::of(&nights.latest).verdict();
        nights.accept();
        assert_eq!(NightSummary::of(&nights.latest).verdict(), verdict);
        assert!(nights.benchmark(disturbed(60.0)).starts_with("clean"));
        assert!(nights.benchmark(disturbed(200.0)).starts_with("attention"));
    }
}

#[test]
fn a_slowdown_that_grows_is_counted_once() {
    let mut nights = Nights::default();
    nights.benchmark(timing(10.0));
    nights.benchmark(timing(20.0));
    assert_eq!(nights.benchmark(timing(40.0)), "attention (1 slower)");
}

#[test]
fn a_search_is_followed_by_its_best_time_and_its_old_winner() {
    let search = |winner, time_ms| tuned(&[(winner, timing(time_ms)), (1, timing(50.0))]);
    let timed_as = |old_ms| {
        move |recheck: &Recheck| timing(if recheck.parameters == group(2) { old_ms } else { 20.0 })
    };
    let mut nights = Nights::default();
    nights.run(search(2, 10.0), timed_as(10.0));
    // The search has only missed the old winner.
    assert!(nights.run(search(3, 20.0), timed_as(10.0)).starts_with("clean"));
    assert_eq!(nights.run(search(3, 20.0), timed_as(40.0)), "attention (2 slower)");
    assert_eq!(nights.problems(), ["slower G=2 since 3", "slower best time since 3"]);
    let timeline = nights.timeline();
    assert!(timeline.summary.starts_with("100% slower since n/3"), "{}", timeline.summary);
    assert_eq!(HistoryReport::of(&timeline).points[2].remarks(), ["new winner G=3"]);
}

#[test]
fn a_caption_is_of_the_line_that_is_plotted() {
    let mut nights = Nights::default();
    nights.benchmark(timing(20.0));
    let measure =
        |recheck: &Recheck| timing(if recheck.parameters == group(2) { 5.0 } else { 40.0 });
    nights.run(tuned(&[(2, timing(5.0)), (1, timing(40.0))]), measure);
    assert_eq!(nights.problems(), ["slower G=1 since 2"]);
    assert_eq!(nights.timeline().summary, "pass in n/2, at 5.00 ms");
}

#[test]
fn a_control_tells_a_slow_night_from_a_slow_build() {
    let built = |build: &str, time_ms| ClassReport {
        upload: build.into(),
        ..tuned(&[(1, timing(time_ms))])
    };
    for (own_ms, control_ms, verdict) in [(13.0, 13.0, "clean"), (10.3, 10.0, "attention")] {
        let mut nights = Nights::default();
        nights.run(built("a", 10.0), |_| timing(10.0));
        let measure =
            |recheck: &Recheck| timing(if &*recheck.upload == "a" { control_ms } else { own_ms });
        assert!(nights.run(built("b", own_ms), measure).starts_with(verdict), "{own_ms}");
    }
}

#[test]
fn a_noisy_time_is_measured_more_and_a_steady_one_is_not() {
    let mut nights = Nights::default();
    for _ in 0..3 {
        nights.benchmark(timing(10.0));
        assert_eq!(nights.latest.jobs[0].rechecks, []);
    }
    let mut times = [9.9, 10.3, 9.7, 10.1].into_iter().cycle();
    let line = nights.run(tuned(&[(1, timing(10.3))]), |_| timing(times.next().unwrap()));
    assert_eq!((&*line, nights.latest.jobs[0].rechecks.len()), ("clean (no changes)", 11));
}

#[test]
fn a_problem_and_its_timeline_go_on_when_a_spec_reorders_its_values() {
    let mut nights = Nights::default();
    for (names, median_ms) in [(["A", "B"], 10.0), (["A", "B"], 20.0), (["B", "A"], 20.0)] {
        let values = Bindings::from(names.map(|name| (name.to_owned(), 1.into())));
        let mut class = tuned(&[(1, timing(median_ms))]);
        let shape = &mut class.shapes_mut()[0];
        for ranked in shape.finalists.iter_mut().chain(&mut shape.winner).chain(&mut shape.start) {
            ranked.parameters = values.clone();
        }
        shape.problem = values;
        nights.run(class, |_| timing(median_ms));
    }
    let [problem] = &nights.latest.problems[..] else { panic!("{:?}", nights.problems()) };
    assert_eq!((problem.nights_seen, nights.timeline().moments.len()), (2, 3));
}
