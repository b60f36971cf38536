//! Jobs over their life: turns, Ctrl-C, cancel, retry and restarts.

use rustix::process::Signal;

use crate::harness::{Cluster, Sandbox, assert_contains, by_parameter, signal, statuses, wait_for};

/// Long enough to be still running whenever a test looks.
const ENDLESS: &str = "tune long.toml --strategy exhaustive";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_faults("build sleep 200 if=define_SLOW");
    let values = Vec::from_iter(0..100);
    sandbox.write("long.toml", sandbox.read("shift.toml"));
    sandbox.edit("long.toml", "MARK =", &format!("SLOW = {values:?}\nLONG = {values:?}\nMARK ="));
    sandbox
}

#[test]
fn short_job_need_not_wait_and_a_lower_priority_does() {
    let farm = Cluster::new(sandbox());
    let _agent = farm.agent("a");
    let long = farm.detach(ENDLESS);
    let patient = farm.detach("tune shift.toml --priority -1 --shape COUNT=64");
    farm.run("submit tune shift.toml").exits(0);
    assert_eq!(farm.json(&format!("status {long}"))["state"], "running");
    assert_eq!(farm.json(&format!("status {patient}"))["classes"][0]["note"], "queued");
    assert_eq!(farm.json(&format!("cancel {long:.8}"))["state"], "cancelled");
    farm.run(&format!("wait {patient}")).exits(0);
    farm.run(&format!("wait {long}")).exits(1);
}

#[test]
fn ctrl_c_pauses_an_embedded_job_and_wait_resumes_it() {
    let sandbox = Sandbox::with_faults("");
    sandbox.set_marks(8);
    sandbox.hold_marks(4..8);
    let mut submit = sandbox.start("submit tune shift.toml --strategy exhaustive");
    submit.wait_for_output("device class");
    // This is a second terminal, and it sees the same farm.
    let seen = sandbox.wait_for_results("last", 3);
    signal(submit.pid(), Signal::INT);
    assert_contains(submit.finish().exits(130).stderr, "Resume it with `farm wait");
    assert_eq!(sandbox.json("status last")["state"], "paused");
    sandbox.set_faults("");
    sandbox.run("wait last").exits(0);
    let results = sandbox.results("last");
    assert_eq!(statuses(&by_parameter(&results, "MARK")), ["pass"; 8]);
    assert_eq!(results[..seen.len()], seen);
}

#[test]
fn ctrl_c_detaches_from_a_real_farm() {
    let farm = Cluster::new(sandbox());
    let _agent = farm.agent("a");
    let mut submit = farm.start(&format!("submit {ENDLESS}"));
    submit.wait_for_output("device class");
    signal(submit.pid(), Signal::INT);
    assert_contains(submit.finish().exits(130).stderr, "stop it with `farm cancel");
    farm.wait_for_results("last", 2);
    assert_eq!(farm.json("status last")["state"], "running");
}

#[test]
fn detached_embedded_job_finishes_and_the_farm_then_leaves() {
    let sandbox = Sandbox::new();
    let job = sandbox.detach("tune shift.toml");
    wait_for("the embedded farm to end", || {
        (!sandbox.path("data/embedded/socket").exists()).then_some(())
    });
    assert_eq!(sandbox.json(&format!("status {job}"))["state"], "succeeded");
}

#[test]
fn retry_runs_only_what_did_not_pass() {
    let sandbox = Sandbox::with_faults("launch error -5 if=MARK_2$");
    let first = sandbox.json("submit tune shift.toml --fresh");
    sandbox.set_faults("");
    sandbox.run("retry last").exits(0);
    let results = by_parameter(&sandbox.results("last"), "MARK");
    assert_eq!(statuses(&results), ["pass"; 4]);
    let origins: Vec<_> = results.values().map(|result| result.get("reused_from")).collect();
    assert_eq!(origins, [Some(&first["id"]), Some(&first["id"]), None, Some(&first["id"])]);
}

#[test]
fn everything_shown_survives_a_restart() {
    let mut farm = Cluster::new(Sandbox::with_faults("build abort if=MARK_1$"));
    let mut agent = farm.agent("a");
    farm.run("submit tune shift.toml").exits(0);
    agent.kill();
    farm.wait_for_device("a", "offline");
    let look = |farm: &Cluster| {
        let shown =
            ["jobs", "status last", "results last --all", "logs last", "devices", "export last"];
        shown.map(|command| farm.run(command).exits(0).stdout)
    };
    let before = look(&farm);
    assert_contains(&before[3], "registered more than once");
    farm.restart_coordinator();
    assert_eq!(look(&farm), before);
}
