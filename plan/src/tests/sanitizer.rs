use super::*;

#[test]
fn a_winner_that_oclgrind_faults_gives_way_and_one_that_it_cannot_run_fails_the_job() {
    for (last, ending) in [
        (Status::Pass, Ok(())),
        (Status::Skip, Err("the winner was not sanitized: why, for N=64".to_owned())),
    ] {
        let search = SearchOptions {
            sanitize: true,
            shapes: two_shapes()[..1].into(),
            ..SearchOptions::default()
        };
        let mut plan = plan("checks = [{ N = 1048576 }]", search);
        while let Some(mut trial) = plan.next().ready() {
            let mut outcome = match trial.is_for_sanitizer() {
                true => {
                    Outcome::new(if steps(&trial).eq([8]) { Status::Fail } else { last }, "why")
                }
                false => timed(&trial, |step| 8.0 / step as f64),
            };
            plan.judge(&mut trial, &mut outcome);
            plan.record(&TrialResult::new(trial, outcome));
        }
        assert_eq!(
            (
                winner(&run(&mut plan, |_| unreachable!()).1, 0),
                plan.ending().map(|end| end.map_err(|why| why.to_string()))
            ),
            (4, Some(ending))
        );
    }
}

#[test]
fn oclgrind_runs_unasked_only_where_an_agent_has_it_and_then_need_not_succeed() {
    for (no_sanitize, has_sanitizer, runs) in
        [(false, Some(true), 1), (true, Some(true), 0), (false, Some(false), 0), (false, None, 0)]
    {
        let mut plan = plan("", SearchOptions { no_sanitize, ..SearchOptions::default() });
        plan.use_priors(&Priors { has_sanitizer, ..Priors::default() });
        let (results, report) = run(&mut plan, |trial| match trial.is_for_sanitizer() {
            true => Outcome::new(Status::NotRun, "no agent has Oclgrind"),
            false => timed(trial, |step| 8.0 / step as f64),
        });
        assert_eq!(results.iter().filter(|result| result.trial.is_for_sanitizer()).count(), runs);
        assert_eq!((winner(&report, 0), plan.ending()), (8, Some(Ok(()))));
    }
}

#[test]
fn leaders_are_sanitized_beside_the_search_and_the_finals_and_only_the_winner_is_waited_for() {
    let mut plan = plan("", SearchOptions { budget_ms: Some(1000), ..SearchOptions::default() });
    plan.use_priors(&Priors { has_sanitizer: Some(true), ..Priors::default() });
    let finish = |plan: &mut TunePlan, trial: Trial| {
        let outcome = timed(&trial, |step| 1.0 / step as f64);
        plan.record(&TrialResult::new(trial, outcome));
    };
    let searched: Vec<_> = std::iter::from_fn(|| plan.next().ready()).collect();
    let (fastest, others): (Vec<_>, Vec<_>) =
        searched.into_iter().partition(|trial| steps(trial).eq([8]));
    fastest.into_iter().for_each(|trial| finish(&mut plan, trial));
    assert_eq!(plan.next(), Next::Nothing);
    plan.set_elapsed(800);
    let of_leader = plan.next().ready().unwrap();
    assert!(of_leader.is_for_sanitizer() && steps(&of_leader).eq([8]));

    others.into_iter().chain([of_leader]).for_each(|trial| finish(&mut plan, trial));
    let [last, of_second] = [(); 2].map(|()| plan.next().ready().unwrap());
    assert!(of_second.is_for_sanitizer() && steps(&of_second).eq([4]));
    finish(&mut plan, last);
    assert_eq!(plan.ending(), Some(Ok(())));
}
