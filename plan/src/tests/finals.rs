use super::*;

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
