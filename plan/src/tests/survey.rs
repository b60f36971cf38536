use farm_model::TuningStep;

use super::*;

fn surveying() -> TunePlan {
    let problems = [256, 512].map(|n| Bindings::from([("N".to_owned(), Value::Int(n))]));
    plan("", SearchOptions { shapes: two_shapes(), ..SearchOptions::default() })
        .with_survey(problems.into())
}

/// Step 2 is the fastest on the first shape, and on all else the larger the step, the faster.
/// Step 8 is wrong on the survey's last problem alone.
fn outcome(trial: &Trial) -> Outcome {
    let own = trial.tuning().unwrap();
    let n = own.problem["N"].as_i64().unwrap();
    match steps(trial).position(|step| step == 8).filter(|_| n == 512) {
        Some(index) => Outcome::new(Status::Fail, "wrong").with(Reply::Culprit(index as u32)),
        None => timed(trial, |step| if n == 64 && step == 2 { 1.0 } else { (n / step) as f64 }),
    }
}

#[test]
fn a_winner_that_fails_in_the_survey_gives_way_to_one_that_is_then_timed_on_every_problem() {
    let mut plan = surveying();
    let (results, report) = run(&mut plan, outcome);
    assert_eq!((winner(&report, 0), winner(&report, 1), plan.ending()), (2, 4, Some(Ok(()))));
    let winners = plan.surveyed_winners();
    let times =
        Vec::from_iter(plan.surveyed(&winners).into_iter().flatten().map(|(_, times)| times));
    assert_eq!(times, [[128.0, 64.0], [256.0, 128.0]]);

    let mut replayed = surveying();
    let (last, earlier) = results.split_last().unwrap();
    earlier.iter().for_each(|result| replayed.record(result));
    assert!(matches!(last.trial.tuning().unwrap().step, TuningStep::Survey(_)));
    assert!(replayed.ending().is_none() && replayed.claim(&last.trial));
}

#[test]
fn a_timeout_in_the_survey_leaves_that_problem_untimed_and_the_winners_as_they_are() {
    let mut plan = surveying();
    let (_, report) = run(&mut plan, |trial| match outcome(trial) {
        wrong if wrong.status == Status::Fail => Outcome { status: Status::Timeout, ..wrong },
        passed => passed,
    });
    assert_eq!((winner(&report, 1), plan.ending()), (8, Some(Ok(()))));
    let surveyed = plan.surveyed(&plan.surveyed_winners());
    assert_eq!(Vec::from_iter(surveyed.iter().map(Option::is_some)), [true, false]);
}
