use super::*;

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
