use super::*;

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
