use farm_expr::{Bindings, Value, describe};
use farm_model::{
    Attempt, ClassReport, Digest, JobRequest, Outcome, Priors, Proposal, Remark, Reply,
    SearchOptions, SessionOptions, Stage, Status, Task, Timing, Topic, Trial, TrialResult,
};
use farm_spec::fixtures::{SCALE, bundle, device};

use super::*;

fn plan(extra: &str, search: SearchOptions) -> TunePlan {
    let bundle = bundle(&format!("{extra}\n{SCALE}")).unwrap();
    let request = JobRequest { search, ..JobRequest::new(Task::Tune(bundle.clone())) };
    TunePlan::new(&request, &bundle, &device(), &Digest::default()).unwrap()
}

fn step(parameters: &Bindings) -> i64 {
    parameters["STEP"].as_i64().unwrap()
}

/// Passes with `time` for the trial's configuration, or for each of its finalists.
fn timed(trial: &Trial, time: impl Fn(i64) -> f64) -> Outcome {
    let timing =
        |step| Timing { median_ms: time(step), spread_ms: 0.0, runs: 9, ..Timing::default() };
    Outcome::new(Status::Pass, "").with(Reply::Timings(steps(trial).map(timing).collect()))
}

/// The value of `STEP` in each configuration that the trial runs.
fn steps(trial: &Trial) -> impl Iterator<Item = i64> {
    let own = &trial.tuning().unwrap().step;
    own.parameters().into_iter().chain(own.finalists()).map(step)
}

/// Fails at the finalist with this `STEP`, if the trial is a final that has it.
fn failed_final(trial: &Trial, at: i64, status: Status) -> Option<Outcome> {
    let index =
        steps(trial).position(|step| step == at).filter(|_| trial.stage() == Stage::Final)?;
    Some(Outcome::new(status, "wrong").with(Reply::Culprit(index as u32)))
}

fn run(
    plan: &mut TunePlan,
    outcome: impl Fn(&Trial) -> Outcome,
) -> (Vec<TrialResult>, ClassReport) {
    let mut results = Vec::new();
    while let Some(trial) = plan.next().ready() {
        results.push(TrialResult::new(trial.clone(), outcome(&trial)));
        plan.record(&results[results.len() - 1]);
    }
    let mut report = ClassReport::default();
    plan.describe(&mut report);
    (results, report)
}

fn winner(report: &ClassReport, shape: usize) -> i64 {
    step(&report.shapes()[shape].winner.as_ref().unwrap().parameters)
}

#[test]
fn finals_overrule_a_lucky_search_time() {
    let (_, report) = run(&mut plan("", SearchOptions::default()), |trial| match trial.stage() {
        Stage::Search => timed(trial, |step| if step == 2 { 0.9 } else { 1.0 }),
        _ => timed(trial, |step| 8.0 / step as f64),
    });
    assert_eq!((winner(&report, 0), report.shapes()[0].gain()), (8, Some(8.0)));
}

#[test]
fn a_tie_goes_to_the_same_finalist_whichever_was_faster() {
    for lucky in [4, 8] {
        let time = |step| if step < 4 { 2.0 } else { 1.0 - 0.002 * f64::from(step == lucky) };
        let (_, report) = run(&mut plan("", SearchOptions::default()), |trial| timed(trial, time));
        assert_eq!(winner(&report, 0), 4);
        assert_eq!(report.shapes()[0].finalists.iter().filter(|finalist| finalist.tie).count(), 2);
    }
}

#[test]
fn finalist_that_fails_later_gives_way_to_the_next() {
    let mut plan = plan("checks = [{ N = 128 }]", SearchOptions::default());
    let (_, report) = run(&mut plan, |trial| {
        if trial.stage() == Stage::Check && steps(trial).eq([4]) {
            return Outcome::new(Status::Fail, "wrong");
        }
        failed_final(trial, 8, Status::Fail).unwrap_or(timed(trial, |step| 8.0 / step as f64))
    });
    assert_eq!((winner(&report, 0), plan.ending()), (2, Some(Ok(()))));
    assert_eq!(
        report.note.to_string(),
        "2 fast configurations failed a final check and were dropped"
    );
}

#[test]
fn a_final_or_a_check_that_could_not_be_run_is_named_as_the_cause() {
    for (stage, from, cause) in [
        (Stage::Final, 8, "the finals could not be run: given up"),
        (Stage::Check, 8, "STEP=8 may be faster, and could not be checked: given up"),
        (Stage::Check, 1, "no finalist could be checked: given up"),
    ] {
        let mut plan = plan("checks = [{ N = 128 }]", SearchOptions::default());
        run(&mut plan, |trial| {
            match trial.stage() == stage && steps(trial).any(|step| step >= from) {
                true => Outcome::new(Status::NotRun, "given up"),
                false => timed(trial, |step| 8.0 / step as f64),
            }
        });
        assert_eq!(plan.ending().unwrap().unwrap_err().to_string(), cause);
    }
}

#[test]
fn a_winners_record_names_a_faster_one_that_was_given_up_and_a_check_that_did_not_run() {
    let search = SearchOptions { sanitize: true, ..SearchOptions::default() };
    let (_, report) = run(&mut plan("checks = [{ N = 128 }]", search), |trial| {
        match trial.is_for_sanitizer() || trial.stage() == Stage::Check && steps(trial).eq([8]) {
            true => Outcome::new(Status::NotRun, "lost"),
            false => timed(trial, |step| 8.0 / step as f64),
        }
    });
    let record = report.shapes()[0].winner.as_ref().unwrap().verification.as_ref().unwrap();
    let lines = [
        "verified; races not checked",
        "races not checked: lost",
        "given up: STEP=8 may be faster, and could not be checked: lost",
        "also checked with: 1 other problem",
    ];
    assert_eq!(record.lines(), lines);
}

#[test]
fn what_a_check_has_left_open_is_on_the_record_beside_its_pass() {
    let search = SearchOptions { sanitize: true, ..SearchOptions::default() };
    let remarks = vec![Remark::not_checked(Topic::Races, "a part")];
    let (_, report) = run(&mut plan("", search), |trial| match trial.is_for_sanitizer() {
        true => Outcome { remarks: remarks.clone(), ..Outcome::new(Status::Pass, "") },
        false => timed(trial, |step| 8.0 / step as f64),
    });
    let record = report.shapes()[0].winner.as_ref().unwrap().verification.as_ref().unwrap();
    assert_eq!(record.lines(), ["verified", "not checked: a part", "also checked with: Oclgrind"]);
}

#[test]
fn search_ends_when_its_trials_are_given_up_and_none_has_passed() {
    let given_up = Outcome { attempts: vec![Attempt::default()], ..Outcome::default() };
    let bundle = bundle(&SCALE.replace("[parameters]", "[parameters]\nMORE = [1, 2, 3]")).unwrap();
    let request = JobRequest::new(Task::Tune(bundle.clone()));
    let searched = |passes: fn(i64) -> bool| {
        let mut plan = TunePlan::new(&request, &bundle, &device(), &Digest::default()).unwrap();
        let (results, _) = run(&mut plan, |trial| match steps(trial).all(passes) {
            true => timed(trial, |_| 1.0),
            false => given_up.clone(),
        });
        (
            results.iter().filter(|result| result.trial.stage() == Stage::Search).count(),
            plan.ending(),
        )
    };
    assert_eq!(searched(|_| false), (8, Some(Err("no configuration passed".into()))));
    assert_eq!(searched(|step| step == 1), (12, Some(Ok(()))));
}

#[test]
fn one_that_was_given_up_on_another_shape_must_still_pass_there_to_win() {
    let given_up = Outcome { attempts: vec![Attempt::default()], ..Outcome::default() };
    for (check, best, succeeds) in
        [(Status::Pass, 8, true), (Status::Fail, 4, true), (Status::NotRun, 4, false)]
    {
        let mut plan = plan("", SearchOptions { shapes: two_shapes(), ..SearchOptions::default() });
        let (_, report) = run(&mut plan, |trial| match trial.stage() {
            Stage::Search if trial.tuning().unwrap().shape == 1 && steps(trial).eq([8]) => {
                given_up.clone()
            }
            Stage::Check => Outcome::new(check, ""),
            _ => timed(trial, |step| 8.0 / step as f64),
        });
        assert_eq!((winner(&report, 0), plan.ending().unwrap().is_ok()), (best, succeeds));
    }
}

#[test]
fn rejected_leaders_give_way_to_one_that_missed_the_first_final() {
    let time = |step| [10.0, 1.4, 0.0, 1.1, 0.0, 0.0, 0.0, 1.0][step as usize - 1];
    let (_, report) = run(&mut plan("checks = [{ N = 128 }]", SearchOptions::default()), |trial| {
        match trial.stage() == Stage::Check && steps(trial).all(|step| step > 2) {
            true => Outcome::new(Status::Fail, "wrong"),
            false => timed(trial, time),
        }
    });
    assert_eq!(winner(&report, 0), 2);
}

#[test]
fn flake_in_one_shapes_final_cannot_win_another() {
    let shapes = two_shapes();
    let (_, report) =
        run(&mut plan("", SearchOptions { shapes, ..SearchOptions::default() }), |trial| {
            let flake = failed_final(trial, 8, Status::Flake);
            let flake = flake.filter(|_| trial.tuning().unwrap().shape == 1);
            flake.unwrap_or(timed(trial, |step| 8.0 / step as f64))
        });
    assert_eq!((winner(&report, 0), winner(&report, 1)), (4, 4));
}

fn two_shapes() -> Vec<Bindings> {
    [64, 128].map(|n| Bindings::from([("N".to_owned(), Value::Int(n))])).into()
}

#[test]
fn one_that_is_wrong_for_a_shape_wins_none_whatever_each_search_tried() {
    for seed in 0..16 {
        let strategy = farm_model::Strategy::Random;
        let budget_trials = Some(3);
        let search = SearchOptions {
            shapes: two_shapes(),
            strategy,
            budget_trials,
            seed,
            ..SearchOptions::default()
        };
        let (_, report) = run(&mut plan("", search), |trial| {
            let wrong = steps(trial)
                .position(|step| step > 1)
                .filter(|_| trial.tuning().unwrap().shape == 1);
            let wrong = wrong.map(|index| {
                Outcome::new(Status::Fail, "wrong").with(Reply::Culprit(index as u32))
            });
            wrong.unwrap_or(timed(trial, |step| 1.0 + 0.01 * (8 - step) as f64))
        });
        assert_eq!((winner(&report, 0), winner(&report, 1)), (1, 1), "seed {seed}");
        let dropped = &report.shapes()[0].dropped;
        assert!(
            dropped.len() == 2 && dropped[0].detail.to_string().starts_with("wrong, for N=128"),
            "{dropped:?}"
        );
    }
}

#[test]
fn one_that_cannot_be_launched_on_a_shape_still_wins_another() {
    let search =
        SearchOptions { shapes: two_shapes(), budget_trials: Some(1), ..SearchOptions::default() };
    let mut plan = plan("", search);
    plan.use_priors(&earlier_winner(8));
    let (_, report) = run(&mut plan, |trial| {
        let refused = failed_final(trial, 8, Status::LaunchError)
            .filter(|_| trial.tuning().unwrap().shape == 1);
        refused.unwrap_or(timed(trial, |step| 8.0 / step as f64))
    });
    assert_eq!((winner(&report, 0), winner(&report, 1)), (8, 1));
}

fn earlier_winner(step: i64) -> Priors {
    Priors { winners: vec![[("STEP".to_owned(), Value::Int(step))].into()], ..Priors::default() }
}

#[test]
fn a_slow_time_in_the_search_does_not_keep_an_earlier_winner_or_a_disturbed_one_from_the_finals() {
    for (priors, disturbed, expected) in
        [(earlier_winner(8), "", 8), (Priors::default(), "busy", 8), (Priors::default(), "", 4)]
    {
        let mut plan = plan("", SearchOptions::default());
        plan.use_priors(&priors);
        let (_, report) =
            run(&mut plan, |trial| match trial.stage() == Stage::Search && steps(trial).eq([8]) {
                true => {
                    let timing =
                        Timing { median_ms: 5.0, disturbed: disturbed.into(), ..Timing::default() };
                    Outcome::new(Status::Pass, "").with(Reply::Timings(vec![timing]))
                }
                false => timed(trial, |step| 8.0 / step as f64),
            });
        assert_eq!(winner(&report, 0), expected);
    }
}

#[test]
fn a_leader_that_was_lucky_makes_room_for_those_that_it_kept_out() {
    let (_, report) = run(&mut plan("", SearchOptions::default()), |trial| match trial.stage() {
        Stage::Search => {
            timed(trial, |step| [9.0, 0.3, 0.0, 1.0, 0.0, 0.0, 0.0, 1.05][step as usize - 1])
        }
        _ => timed(trial, |step| [9.0, 3.0, 0.0, 1.1, 0.0, 0.0, 0.0, 1.0][step as usize - 1]),
    });
    assert_eq!(winner(&report, 0), 8);
}

#[test]
fn noise_never_makes_a_slower_finalist_the_winner() {
    let (_, report) = run(&mut plan("", SearchOptions::default()), |trial| {
        let noisy = |step| Timing {
            median_ms: if step == 4 { 1.0 } else { 1.1 },
            spread_ms: 2.0,
            runs: 9,
            ..Timing::default()
        };
        Outcome::new(Status::Pass, "").with(Reply::Timings(steps(trial).map(noisy).collect()))
    });
    assert_eq!(winner(&report, 0), 4);
}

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

#[test]
fn reference_keeps_the_specs_start_however_the_job_is_narrowed() {
    let fixed = SearchOptions {
        fixed: Some([("STEP".to_owned(), Value::Int(4))].into()),
        ..SearchOptions::default()
    };
    let narrowed =
        SearchOptions { constraints: vec!["STEP == 4".into()], ..SearchOptions::default() };
    for search in [fixed, narrowed] {
        let mut plan = plan("checks = [{ N = 128 }]", search);
        let (results, _) = run(&mut plan, |trial| timed(trial, |_| 1.0));
        assert_eq!(results.len(), 3);
        for result in results {
            let work = plan.work(&result.trial).unwrap();
            let launch = &work.order.launches()[0];
            let macros = [&launch.commands, launch.data.reference_commands().unwrap()]
                .map(|call| step(&call.programs()[0].defines));
            assert_eq!(macros, [4, 1]);
        }
    }
}

#[test]
fn each_shape_has_a_winner_and_one_is_best_overall() {
    let shapes = two_shapes();
    let (_, report) =
        run(&mut plan("", SearchOptions { shapes, ..SearchOptions::default() }), |trial| {
            timed(trial, |step| match (trial.tuning().unwrap().shape, step) {
                (0, 2) | (1, 8) => 1.0,
                (_, 4) => 1.1,
                _ => 3.0,
            })
        });
    assert_eq!((winner(&report, 0), winner(&report, 1)), (2, 8));
    assert_eq!(describe(&report.overall().unwrap().parameters), "STEP=4");
}

#[test]
fn replay_from_any_point_runs_only_what_is_left() {
    let outcome = |trial: &Trial| timed(trial, |step| 8.0 / step as f64);
    let fresh = || plan("checks = [{ N = 128 }]", SearchOptions::default());
    let (results, report) = run(&mut fresh(), outcome);
    for done in 0..=results.len() {
        let mut resumed = fresh();
        results[..done].iter().for_each(|result| resumed.record(result));
        assert_eq!(run(&mut resumed, outcome), (results[done..].to_vec(), report.clone()));
    }
}

#[test]
fn after_a_replay_the_trial_that_was_running_can_be_claimed_and_no_later_stage() {
    for budget_trials in [None, Some(2)] {
        let search = SearchOptions { budget_trials, ..SearchOptions::default() };
        let fresh = || plan("checks = [{ N = 128 }]", search.clone());
        let (results, _) = run(&mut fresh(), |trial| timed(trial, |step| 8.0 / step as f64));
        for (done, running) in results.iter().enumerate() {
            let mut resumed = fresh();
            results[..done].iter().for_each(|result| resumed.record(result));
            let mut later = results[done..]
                .iter()
                .filter(|result| result.trial.stage() != running.trial.stage());
            assert!(later.all(|result| !resumed.claim(&result.trial)), "{done}");
            assert!(resumed.claim(&running.trial), "{}", running.trial.key);
        }
    }
}

#[test]
fn count_budget_limits_the_search() {
    let search = SearchOptions { budget_trials: Some(2), ..SearchOptions::default() };
    let (results, _) = run(&mut plan("", search), |trial| timed(trial, |_| 1.0));
    let stages: Vec<_> = results.iter().map(|result| result.trial.stage()).collect();
    assert_eq!(stages, [Stage::Search, Stage::Search, Stage::Final]);
}

#[test]
fn one_wrong_answer_from_all_points_at_the_reference() {
    let mut plan = plan("", SearchOptions::default());
    run(&mut plan, |_| Outcome::new(Status::Fail, "y[0] is 1, expected 2"));
    let reason = plan.ending().unwrap().unwrap_err();
    assert!(
        reason.to_string().starts_with("4 configurations agree with each other but not"),
        "{reason}"
    );
}

#[test]
fn shapes_that_share_configurations_end_in_whatever_order_their_results_come() {
    use rand::{Rng, SeedableRng};
    let spec = SCALE.replace("[1, 2, 3, 4, 8]", "'[2**i for i in range(11)]'");
    let bundle = bundle(&format!("run_time = ['N']\n{spec}")).unwrap();
    let shapes = [1024, 2048, 4096, 8192].map(|size| Bindings::from([("N".into(), size.into())]));
    let strategy = farm_model::Strategy::Random;
    let shapes = shapes.into();
    let search = SearchOptions { strategy, shapes, budget_trials: Some(8), ..Default::default() };
    let request = JobRequest { search, ..JobRequest::new(Task::Tune(bundle.clone())) };
    for seed in 0..50 {
        let mut plan = TunePlan::new(&request, &bundle, &device(), &Digest::default()).unwrap();
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let mut running = Vec::new();
        while plan.ending().is_none() {
            running
                .extend(std::iter::from_fn(|| plan.next().ready()).take(random.random_range(1..9)));
            assert!(!running.is_empty() || plan.ending().is_some(), "seed {seed} is stuck");
            for _ in 0..random.random_range(1..9).min(running.len()) {
                let trial = running.swap_remove(random.random_range(0..running.len()));
                plan.record(&TrialResult::new(trial.clone(), timed(&trial, |step| step as f64)));
            }
        }
    }
}

#[test]
fn a_session_leaves_evidence_and_runs_nothing_that_has_some_against_it_unless_overruled() {
    let proposal =
        Proposal { parameters: [("STEP".into(), 4.into())].into(), ..Proposal::default() };
    let session = |overruled, evidence| {
        let bundle = bundle(SCALE).unwrap();
        let search = SearchOptions {
            session: Some(SessionOptions::default()),
            overruled,
            ..SearchOptions::default()
        };
        let request = JobRequest { search, ..JobRequest::new(Task::Tune(bundle.clone())) };
        let class = ClassReport { info: device(), ..ClassReport::default() };
        let mut plan = new_plan(&request, &bundle, &class).unwrap();
        plan.use_priors(&Priors { evidence, ..Priors::default() });
        plan.propose(std::slice::from_ref(&proposal));
        let trial = plan.next().ready().unwrap();
        (plan, trial)
    };
    let (mut first, trial) = session(Vec::new(), Vec::new());
    let mut report = ClassReport::default();
    for (status, found) in [(Status::Fail, 0), (Status::Pass, 0), (Status::Fail, 1)] {
        let result = TrialResult::new(trial.clone(), Outcome::new(status, ""));
        first.record(&TrialResult { class: "c".into(), ..result });
        first.describe(&mut report);
        assert_eq!(report.evidence().len(), found);
    }
    let (next, trial) = session(Vec::new(), report.evidence().to_vec());
    assert_eq!(next.outcome_without_running(&trial).unwrap().status, Status::Fail);
    let (next, trial) = session(vec![proposal.parameters.clone()], report.evidence().to_vec());
    assert!(next.outcome_without_running(&trial).is_none() && next.overrules_evidence_for(&trial));
}
