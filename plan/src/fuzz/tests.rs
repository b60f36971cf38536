use farm_model::{Suspect, Traits};

use super::*;

fn plan(task: Fuzzing) -> Box<dyn Plan> {
    let request = JobRequest::new(farm_model::Task::Fuzz(task.clone()));
    (&task).plan(&request, &Bundle::default(), &ClassReport::default()).ok().unwrap()
}

fn traits(names: &str) -> Traits {
    Traits(names.split(' ').map(Into::into).collect())
}

fn answer(plan: &mut dyn Plan, mut trial: Trial, mut outcome: Outcome) {
    plan.judge(&mut trial, &mut outcome);
    plan.record(&TrialResult::new(trial, outcome));
}

/// The next range has a suspect with each of these traits.
fn suspect(plan: &mut dyn Plan, all: &[&str]) {
    let trial = plan.next().ready().unwrap();
    let Some(FuzzStep::Cases(cases)) = trial.fuzz_step() else { panic!("{trial:?}") };
    let suspect =
        |(number, own): (u64, &&str)| Suspect { number, status: Status::Fail, traits: traits(own) };
    let reply = FuzzReply {
        cases: 32,
        suspects: (cases.first..).zip(all).map(suspect).collect(),
        ..Default::default()
    };
    answer(plan, trial, Outcome::new(Status::Fail, "").with(reply));
}

/// The next trial shrinks a suspect to this signature. Its test, if it gets one, fails.
fn shrink_to(plan: &mut dyn Plan, signature: &str) {
    let trial = plan.next().ready().unwrap();
    assert!(matches!(trial.fuzz_step(), Some(FuzzStep::Shrink(_))), "{trial:?}");
    let bug = Bug { name: signature.into(), signature: traits(signature), ..Bug::default() };
    let test = super::trial(FuzzStep::Test(bug.clone().into()));
    answer(
        plan,
        trial,
        Outcome::new(Status::Fail, "").with(FuzzReply { bug: Some(bug), ..Default::default() }),
    );
    if plan.claim(&test) {
        answer(plan, test, Outcome::new(Status::Fail, ""));
    }
}

fn findings(plan: &dyn Plan) -> Vec<(String, u64)> {
    let mut report = ClassReport::default();
    plan.describe(&mut report);
    report.fuzzing().unwrap().findings.iter().map(|own| (own.bug.name.clone(), own.hits)).collect()
}

fn end(plan: &mut dyn Plan) -> Result<(), Reason> {
    let last = plan.next().ready().unwrap();
    assert_eq!(last.fuzz_step(), Some(&FuzzStep::End));
    answer(plan, last, Outcome::new(Status::Pass, ""));
    plan.ending().unwrap()
}

#[test]
fn kernels_with_a_findings_traits_are_its_hits_and_others_are_shrunk() {
    let plan = &mut *plan(Fuzzing::default());
    suspect(plan, &["a b c", "a b c d e", "a b x y z w", "a q r s t u v"]);
    shrink_to(plan, "a b c");
    shrink_to(plan, "a b");
    shrink_to(plan, "a q");
    assert_eq!(findings(plan), [("a b c".into(), 3), ("a q".into(), 1)]);
    let next = plan.next().ready().unwrap();
    let Some(FuzzStep::Cases(cases)) = next.fuzz_step() else { panic!("{next:?}") };
    assert_eq!(cases.avoided, ["a b c", "a b", "a q"].map(traits));
}

#[test]
fn a_nights_fuzzing_has_no_budget_and_ends_by_the_clock() {
    let plan = &mut *plan(Fuzzing { ends_at: Some(50_000_000), ..Fuzzing::default() });
    plan.set_elapsed(10_000_000);
    suspect(plan, &[]);
    plan.set_time(50_000_000);
    assert_eq!(end(plan), Ok(()));
}

#[test]
fn a_job_that_had_no_time_to_shrink_what_went_wrong_does_not_succeed() {
    let plan = &mut *plan(Fuzzing { budget_ms: Some(1000), ..Fuzzing::default() });
    suspect(plan, &["a"]);
    plan.set_elapsed(100_000);
    assert!(end(plan).unwrap_err().to_string().starts_with("1 kernel went wrong"));
}

#[test]
fn a_device_that_can_check_nothing_does_not_succeed() {
    let plan = &mut *plan(Fuzzing::default());
    let first = plan.next().ready().unwrap();
    answer(plan, first, Outcome::new(Status::Skip, "").with(FuzzReply::default()));
    assert_eq!(end(plan), Err("no kernel could be checked".into()));
}

#[test]
fn kernels_that_a_device_skips_are_made_up_for() {
    let plan = &mut *plan(Fuzzing { cases: Some(3), ..Fuzzing::default() });
    for (asked, checked) in [(3, 2), (1, 0), (1, 1)] {
        let trial = plan.next().ready().unwrap();
        assert!(matches!(trial.fuzz_step(), Some(FuzzStep::Cases(cases)) if cases.count == asked));
        let reply = FuzzReply { cases: checked, ..Default::default() };
        answer(plan, trial, Outcome::new(Status::Pass, "").with(reply));
    }
    assert_eq!(end(plan), Ok(()));
}
