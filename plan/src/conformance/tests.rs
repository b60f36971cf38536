use farm_model::Task;

use super::*;

#[test]
fn a_replayed_plan_hands_out_the_rest_longest_first() {
    let task = Conformance { installed: "piglit".into(), ..Conformance::default() };
    let request = JobRequest::new(Task::Conformance(task.clone()));
    let class = ClassReport::default();
    let mut plan = ConformancePlan::new(&request, &task, &crate::suite_of(&task), &class).unwrap();
    let durations = [("a", 5), ("b", 90), ("d", 20)].map(|(name, ms)| (name.into(), ms));
    plan.use_priors(&Priors { test_durations_ms: durations.into(), ..Priors::default() });
    let names = Reply::TestNames(["a", "b", "c", "d", "e"].map(Into::into).into());
    let passed = Outcome::new(Status::Pass, "");
    let test = Trial::conformance("e".into(), TestStep::Test);
    for (trial, outcome) in
        [(Trial::list_tests(), passed.clone().with(names)), (test.clone(), passed)]
    {
        plan.record(&TrialResult::new(trial, outcome));
    }
    assert!(!plan.claim(&test));
    let order: Vec<_> =
        std::iter::from_fn(|| plan.next().ready()).map(|t| t.key.to_string()).collect();
    assert_eq!(order, ["c", "b", "d", "a"]);
}
