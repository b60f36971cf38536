//! What drivers do to a trial. Each test aims a fault at some values of MARK, and shows that those
//! get the right status and that the others are not blamed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Sandbox, assert_contains, by_parameter, statuses};

fn tune(sandbox: &Sandbox, flags: &str) -> BTreeMap<i64, Value> {
    sandbox.run(&format!("submit tune shift.toml {flags}")).exits(0);
    by_parameter(&sandbox.results("last"), "MARK")
}

fn tune_with(faults: &str) -> BTreeMap<i64, Value> {
    tune(&Sandbox::with_faults(faults), "")
}

#[test]
fn crashes_and_exits_name_their_signal_and_phase() {
    let results = tune_with("launch segv if=MARK_1$\nbuild abort if=MARK_2$\nwait exit if=MARK_3$");
    assert_eq!(statuses(&results), ["pass", "crash", "crash", "crash"]);
    assert_eq!(results[&1]["detail"], "killed by SIGSEGV during run");
    assert_eq!(results[&2]["detail"], "killed by SIGABRT during compile");
    assert_eq!(results[&3]["detail"], "exited with status 0 during run");
    assert_eq!(results[&1]["attempts"], 2);
}

#[test]
fn kills_from_outside_blame_no_configuration() {
    let seven_times = "build kill if=MARK_1$ once\n".repeat(7);
    let results = tune_with(&(seven_times + "build kill if=MARK_2$"));
    assert_eq!(statuses(&results), ["pass", "pass", "not-run", "pass"]);
    assert_eq!(results[&1]["attempts"], 8);
    assert_contains(&results[&2]["detail"], "the last: killed by SIGKILL during compile");
}

#[test]
fn kills_from_outside_blame_no_driver_and_name_the_reference() {
    let reference = "launch kill if=kernel=shift_plainly$ once\n".repeat(5);
    let sandbox = Sandbox::with_faults(&(reference + "list kill once"));
    assert_eq!(statuses(&tune(&sandbox, "--trials 1")), ["pass"]);
    let logs = sandbox.run("logs last").exits(0).stdout;
    assert_contains(logs, "while the right answer was made: killed by SIGKILL");
}

#[test]
fn kills_from_outside_drop_no_finalist() {
    let sandbox = Sandbox::with_faults("");
    sandbox.hold_marks(3..4);
    let running = sandbox.start("submit tune shift.toml");
    sandbox.wait_for_hold();
    sandbox.wait_for_results("last", 3);
    // The start has had its search, and is in every final.
    sandbox.set_faults(&"launch kill if=MARK_0$ if=kernel=shift$ once\n".repeat(7));
    running.finish().exits(0);
    assert_eq!(statuses(&by_parameter(&sandbox.results("last"), "MARK")), ["pass"; 4]);
    let last = &sandbox.results("last --all")[4];
    assert_eq!((&last["status"], &last["attempts"]), (&"pass".into(), &8.into()), "{last}");
}

#[test]
fn deadlocks_time_out_in_their_own_phase() {
    let sandbox =
        Sandbox::with_faults("wait hang if=MARK_1$\nbuild hang if=MARK_2$\nlaunch hang if=MARK_3$");
    let results = tune(&sandbox, "--timeout 1s --compile-timeout 6s");
    assert_eq!(statuses(&results), ["pass", "timeout", "timeout", "timeout"]);
    assert_eq!(results[&1]["detail"], "run did not end within 1s");
    assert_eq!(results[&2]["detail"], "compile did not end within 6s");
    assert_eq!(results[&3]["detail"], "run did not end within 1s");
}

#[test]
fn deadlock_in_a_callback_times_out() {
    let results =
        tune(&Sandbox::with_faults("callback deadlock if=MARK_2$"), "--compile-timeout 6s");
    assert_eq!(statuses(&results), ["pass", "pass", "timeout", "pass"]);
}

#[test]
fn refused_launches_record_the_error_by_name() {
    let results = tune_with("launch error -5 if=MARK_1$\nlimit 16 if=MARK_2$");
    assert_eq!(statuses(&results), ["pass", "launch-error", "launch-error", "pass"]);
    assert_contains(&results[&1]["detail"], "clEnqueueNDRangeKernel: CL_OUT_OF_RESOURCES (-5)");
    assert_contains(
        &results[&2]["detail"],
        "CL_INVALID_WORK_GROUP_SIZE (-54) for global [2048], local [32]",
    );
    assert_contains(&results[&2]["detail"], "this kernel's own limit of 16");
}

#[test]
fn crash_in_teardown_keeps_the_good_result() {
    let results = tune_with("release segv if=kernel=shift$");
    assert_eq!(statuses(&results), ["pass"; 4]);
    assert!(results.values().all(|result| result["attempts"] == 1));
}

#[test]
fn crash_in_the_teardown_of_the_reference_stops_nothing() {
    assert_eq!(statuses(&tune_with("release segv")), ["pass"; 4]);
}

#[test]
fn junk_and_floods_are_cut_and_made_printable() {
    let sandbox = Sandbox::with_faults("build junk if=MARK_1$\nbuild flood if=MARK_2$");
    assert_eq!(statuses(&tune(&sandbox, "")), ["pass"; 4]);
    let logs = sandbox.run("logs last").exits(0).stdout;
    assert_contains(&logs, "bytes left out]");
    assert_contains(&logs, "\u{fffd}[2J");
    assert!(logs.len() < 200_000 && !logs.contains('\x1b'), "{} bytes", logs.len());
}

#[test]
fn leak_ends_at_the_memory_cap() {
    let sandbox = Sandbox::with_faults("build leak if=MARK_2$");
    sandbox.write("config.toml", "agent.worker_memory_mib = 400");
    let results = tune(&sandbox, "");
    assert_eq!(statuses(&results), ["pass", "pass", "crash", "pass"]);
    assert_contains(&results[&2]["detail"], "memory cap of 400 MiB during compile");
}

fn with_one_worker(faults: &str) -> BTreeMap<i64, Value> {
    tune(&Sandbox::with_faults(faults).with_one_worker(), "")
}

#[test]
fn poisoned_process_blames_only_the_trial_that_poisons_it() {
    let results = with_one_worker("launch poison if=MARK_1$\nbuild poison if=MARK_2$ once");
    assert_eq!(statuses(&results), ["pass", "launch-error", "pass", "pass"]);
    assert_eq!([1, 2, 3].map(|mark| &results[&mark]["attempts"]), [2, 2, 1]);
}

#[test]
fn kernel_that_corrupts_its_worker_is_blamed_and_the_next_is_not() {
    let results = with_one_worker("wait corrupt launch if=MARK_1$");
    assert_eq!(statuses(&results), ["pass", "crash", "pass", "pass"]);
    assert_eq!(results[&2]["attempts"], 1);
}

#[test]
fn victim_of_a_latent_corruption_passes_in_a_fresh_worker() {
    let results = with_one_worker("wait corrupt build if=MARK_1$ once");
    assert_eq!(statuses(&results), ["pass"; 4]);
    assert_eq!(results[&2]["attempts"], 2);
}

#[test]
fn launch_that_does_nothing_fails_and_cannot_win() {
    let sandbox = Sandbox::with_faults("launch noop if=MARK_2$");
    let results = tune(&sandbox, "");
    assert_eq!(statuses(&results), ["pass", "pass", "fail", "pass"]);
    assert_eq!(results[&2].get("time_ms"), None);
    let report = sandbox.json("status last");
    let finalists = report["classes"][0]["shapes"][0]["finalists"].as_array().unwrap();
    assert!(finalists.iter().all(|finalist| finalist["parameters"]["MARK"] != 2));
}

#[test]
fn wrong_once_is_a_flake() {
    assert_eq!(
        statuses(&tune_with("launch noop if=MARK_2$ once")),
        ["pass", "pass", "flake", "pass"]
    );
}

#[test]
fn zero_or_absurd_event_times_fall_back_to_the_host_clock() {
    let results = tune_with(
        "profile scale 0 if=MARK_1$\nprofile scale 1e9 if=MARK_2$\nprofile error -7 if=MARK_3$",
    );
    assert_eq!(statuses(&results), ["pass"; 4]);
    for mark in 1..=3 {
        assert_contains(&results[&mark]["detail"], "timed by the host clock");
        let time = results[&mark]["time_ms"].as_f64().unwrap();
        assert!(time > 0.0 && time < 3000.0, "{time}");
    }
}

#[test]
fn broken_reference_is_reported_once() {
    for (faults, cause) in
        [("launch segv", "crash: killed by SIGSEGV"), ("launch noop", "it changed no output")]
    {
        let sandbox = Sandbox::with_faults(&format!("{faults} if=kernel=shift_plainly$"));
        let report = sandbox.run("submit tune shift.toml").exits(1).stdout;
        assert_contains(&report, "the reference failed, so nothing can be checked");
        assert_contains(&report, cause);
        assert_eq!(statuses(&by_parameter(&sandbox.results("last"), "MARK")), ["not-run"]);
    }
}

#[test]
fn wrong_reference_is_reported_once() {
    let sandbox = Sandbox::new();
    sandbox.edit("shift.cl", "to[i] + (from", "to[i] - (from");
    let report = sandbox.run("submit tune shift.toml").exits(1).stdout;
    assert_contains(&report, "agree with each other but not with the reference");
}

#[test]
fn gpu_pipeline_isolates_compile_faults_too() {
    let sandbox =
        Sandbox::with_faults("device gpu\nbuild segv if=MARK_1$\nbuild error -11 if=MARK_2$");
    let results = tune(&sandbox, "--on gpu");
    assert_eq!(statuses(&results), ["pass", "crash", "build-error", "pass"]);
    assert_contains(&results[&2]["detail"], "CL_BUILD_PROGRAM_FAILURE");
}
