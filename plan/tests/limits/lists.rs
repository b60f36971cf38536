//! Skip lists, filters and schedules.

use farm_model::{BaselineFile, BaselineKind, Conformance, DeviceInfo, JobRequest, Task};
use farm_plan::ConformancePlan;
use farm_schedule::Schedule;
use farm_spec::SpecError;
use farm_spec::baseline::Baseline;

use super::{assert_refused, numbered};

fn skips(text: &str, files: usize) -> Result<Baseline, SpecError> {
    let (name, kind) = ("skips.txt".into(), BaselineKind::Skips);
    let file = BaselineFile { name, kind, scope: String::new(), text: text.into() };
    Baseline::new(&vec![file; files], &DeviceInfo::default())
}

#[test]
fn longest_skip_list_is_accepted() {
    let names = numbered("conformance/an-area/a-test@its-subtest-$\n", 10_000);
    let baseline = skips(&names, 1).unwrap();
    assert_eq!(baseline.skipped_by(names.lines().last().unwrap()), Some("skips.txt"));
}

#[test]
fn patterns_that_are_costly_to_read_are_refused() {
    for text in ["\\w".repeat(100_000), "(?i)\\p{Any}\n".repeat(1000), "a".repeat(3 << 20)] {
        assert_refused(skips(&text, 1), "skips.txt: the patterns are past the limit of 256 MiB");
    }
}

#[test]
fn lists_share_one_limit() {
    let over_half = "(?i)[a]\n".repeat(400);
    assert!(skips(&over_half, 1).is_ok());
    assert_refused(skips(&over_half, 2), "skips.txt: the patterns are past the limit");
}

#[test]
fn short_pattern_may_compile_to_much() {
    let baseline = skips("^\\w{20}$", 1).unwrap();
    assert_eq!(baseline.skipped_by(&"é".repeat(20)), Some("skips.txt"));
}

#[test]
fn mistake_after_large_patterns_has_its_line() {
    let text = "\\w{150}\n".repeat(500) + "(";
    assert_refused(skips(&text, 1), "skips.txt:501: `(` is not a regular expression");
}

#[test]
fn filters_share_one_limit() {
    let task = Conformance { filters: vec!["(?i)[a]".into(); 800], ..Conformance::default() };
    let request = JobRequest::new(Task::Conformance(task.clone()));
    let plan =
        ConformancePlan::new(&request, &task, &farm_plan::suite_of(&task), &Default::default());
    assert_refused(plan, "--filter: the patterns are past the limit");
}

#[test]
fn long_schedule_is_refused() {
    let schedule = Schedule::parse(&format!("{}0 * * * *", "0-59,".repeat(1000)), "");
    assert_refused(schedule, "past the limit of 1024 bytes");
}
