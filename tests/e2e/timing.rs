//! What is done about a disturbed measurement, cold caches, and the best of several jobs.

use serde_json::json;

use crate::harness::{FARM, Sandbox, assert_contains, fixture};

#[test]
fn a_card_that_another_program_uses_is_noticed_and_its_times_are_not_reused() {
    // The control kernel's long run then takes far more than its length explains.
    let sandbox = Sandbox::with_faults("device gpu\nprofile crowd 2 if=kernel=farm_control");
    let report = sandbox.run("submit tune shift.toml --where 'MARK < 2'").exits(0).stdout;
    assert_contains(report, "the timing was disturbed: another program is using the device");
    for line in sandbox.results("last") {
        assert_contains(&line["disturbed"], "another program");
    }
    assert_eq!(
        sandbox.json("submit tune shift.toml --where 'MARK < 2'")["classes"][0]["reused"],
        0
    );
}

#[test]
fn a_kernel_that_waits_for_its_core_is_marked_and_is_not_reused() {
    let sandbox = Sandbox::new().with_one_worker();
    for name in ["spin.cl", "spin.toml"] {
        sandbox.write(name, fixture(name));
    }
    // Both are held to one core, which they must then share.
    let allowed = std::fs::read_to_string("/proc/self/status").unwrap();
    let core: String = allowed
        .split("Cpus_allowed_list:")
        .nth(1)
        .unwrap()
        .trim()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();
    let _load = crate::harness::Service::start(sandbox.program(&format!(
        "taskset -c {core} sh -c 'while [ $((n += 1)) -lt 400000000 ]; do :; done'"
    )));
    let tune = || {
        let job = sandbox.run_program(&format!(
            "taskset -c {core} '{FARM}' submit tune spin.toml --trials 1 --json"
        ));
        job.exits(0).json()["classes"][0].clone()
    };
    assert_contains(&tune()["shapes"][0]["winner"]["disturbed"], "other processes kept");
    assert_eq!(tune()["reused"], 0);
}

#[test]
fn cold_caches_are_said_and_never_mixed_with_warm_ones() {
    let sandbox = Sandbox::with_faults("memory 268435456");
    assert_contains(
        sandbox.run("submit tune shift.toml --trials 1").exits(0).stdout,
        "tried 1 of 4 configurations (25%), with warm caches",
    );
    let cold = sandbox.json("submit tune shift.toml --trials 1 --cold-caches");
    assert_eq!(
        (&cold["classes"][0]["reused"], &cold["classes"][0]["cold_caches"]),
        (&json!(0), &json!(true))
    );
    assert_eq!(sandbox.json("best shift").as_array().unwrap().len(), 2);
    sandbox.set_faults("launch error -5 if=kernel=farm_flush");
    sandbox.run("submit tune shift.toml --trials 1 --cold-caches --fresh").exits(1);
}

#[test]
fn best_never_compares_jobs_of_different_specs() {
    let sandbox = Sandbox::new();
    let literal = |count: &str, marks: &str| {
        let spec = fixture("shift.toml").replace("\"COUNT\"", count).replace("[0, 1, 2, 3]", marks);
        sandbox.write("shift.toml", spec);
        sandbox.json("submit tune shift.toml")["id"].clone()
    };
    literal("64", "[1]");
    let latest = literal("262144", "[2]");
    let best = sandbox.json("best shift");
    assert_eq!(
        (&best[0]["job"], &best[0]["parameters"], best.get(1)),
        (&latest, &json!({ "MARK": 2 }), None)
    );
}
