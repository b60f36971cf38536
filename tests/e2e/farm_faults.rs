//! Faults of hosts, networks, disks and clocks. Every job here must end whole: each configuration
//! passed, and recorded once.

use std::fs;

use farm_proto::v1::{Disposition, Report, Status};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{
    Cluster, Relay, Sandbox, assert_contains, by_parameter, children_of, is_alive, signal,
    statuses, wait_for,
};

const MARKS: usize = 12;
const BEFORE_THE_FAULT: usize = 5;
/// A hold counts as compiling.
const TUNE: &str = "tune shift.toml --strategy exhaustive --compile-timeout 10m";

/// Its job gets stuck halfway, with trials in hand and more to come, until `go_on`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_faults("");
    sandbox.set_marks(MARKS);
    sandbox.hold_marks(BEFORE_THE_FAULT..MARKS);
    sandbox.write("config.toml", "server.agent_timeout = '3s'");
    sandbox
}

/// Returns the results so far.
fn wait_until_halfway(farm: &Cluster, job: &str) -> Vec<Value> {
    farm.wait_for_hold();
    farm.wait_for_results(job, BEFORE_THE_FAULT)
}

fn go_on(farm: &Cluster) {
    farm.set_faults("");
}

/// `seen` are results that were shown before the fault.
#[track_caller]
fn assert_ends_whole(farm: &Cluster, job: &str, seen: &[Value]) {
    farm.run(&format!("wait {job}")).exits(0);
    let results = farm.results(job);
    assert_eq!(statuses(&by_parameter(&results, "MARK")), ["pass"; MARKS]);
    assert_eq!(results[..seen.len()], *seen);
}

fn wait_for_note(farm: &Cluster, job: &str, note: &str) {
    wait_for(note, || {
        (farm.json(&format!("status {job}"))["classes"][0]["note"] == note).then_some(())
    });
}

#[test]
fn killed_coordinator_resumes_and_its_watcher_follows_on() {
    let mut farm = Cluster::new(sandbox());
    let _agent = farm.agent("a");
    let mut watcher = farm.start(&format!("submit {TUNE} --results out.jsonl"));
    watcher.wait_for_output("device class");
    let seen = wait_until_halfway(&farm, "last");
    go_on(&farm);
    farm.restart_coordinator();
    watcher.finish().exits(0);
    assert_ends_whole(&farm, "last", &seen);
    assert_eq!(farm.read("out.jsonl").lines().count(), MARKS);
}

#[test]
fn killed_agent_leaves_no_worker_and_the_job_waits_for_it() {
    let farm = Cluster::new(sandbox());
    let mut agent = farm.agent("a");
    let job = farm.detach(TUNE);
    let seen = wait_until_halfway(&farm, &job);
    let workers =
        wait_for("workers", || Some(children_of(agent.pid())).filter(|pids| !pids.is_empty()));
    agent.kill();
    wait_for("the workers to end", || (!workers.iter().any(|&pid| is_alive(pid))).then_some(()));
    wait_for_note(&farm, &job, "waiting: a/faulty/0 is offline");
    go_on(&farm);
    let _agent = farm.agent("a");
    assert_ends_whole(&farm, &job, &seen);
}

#[test]
fn hung_worker_dies_with_its_agent() {
    let farm = Cluster::new(Sandbox::with_faults("build hang if=MARK_0$ once"));
    let mut agent = farm.agent("a");
    farm.detach("tune shift.toml");
    wait_for("the fault", || farm.path("spent/0").exists().then_some(()));
    let workers = children_of(agent.pid());
    assert!(!workers.is_empty());
    agent.kill();
    wait_for("the workers to end", || (!workers.iter().any(|&pid| is_alive(pid))).then_some(()));
}

#[test]
fn job_gives_up_on_a_device_that_stays_away() {
    let sandbox = Sandbox::new();
    sandbox.write("config.toml", "server.device_wait = '1s'");
    let farm = Cluster::new(sandbox);
    farm.agent("a").kill();
    assert_contains(farm.run("submit tune shift.toml").exits(1).stdout, "a/pocl/0 is offline");
    assert_eq!(statuses(&by_parameter(&farm.results("last"), "MARK")), ["not-run"; 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn frozen_agents_work_moves_and_its_late_results_are_ignored() {
    let farm = Cluster::new(sandbox());
    farm.hold_marks(0..BEFORE_THE_FAULT);
    // On waking, an agent hears that its leases are over, and mostly drops them unreported.
    let relay = Relay::start(&farm);
    let frozen = farm.agent(&format!("frozen --coordinator {}", relay.url));
    let job = farm.detach(TUNE);
    farm.wait_for_hold();
    signal(frozen.pid(), Signal::STOP);
    farm.wait_for_device("frozen", "offline");
    go_on(&farm);
    let _twin = farm.agent("twin");
    assert_ends_whole(&farm, &job, &[]);
    let look = || farm.run(&format!("results {job} --all --json")).exits(0).lines();
    let before = look();
    assert!(before.iter().all(|result| result["device"] == "twin/faulty/0"), "{before:?}");
    assert_eq!(relay.reports(), []);

    signal(frozen.pid(), Signal::CONT);
    farm.wait_for_device("frozen", "ready");
    let is_a_pass = |report: &Report| {
        report.disposition() == Disposition::Done
            && report.outcome.as_ref().is_some_and(|outcome| outcome.status() == Status::Pass)
    };
    wait_for("a late result", || relay.reports().into_iter().find(is_a_pass));
    // The answer follows that result on one stream, so the coordinator has then read both.
    farm.run("device probe frozen").exits(0);
    assert_eq!(look(), before);
}

#[test]
fn partition_heals() {
    let mut sandbox = sandbox();
    let _namespace = sandbox.enter_namespaces("--map-root-user", "--net", "ip link set lo up");
    let farm = Cluster::new(sandbox);
    let mut agent = farm.agent("a");
    let job = farm.detach(TUNE);
    let seen = wait_until_halfway(&farm, &job);
    farm.run_program("ip link set lo down").exits(0);
    go_on(&farm);
    agent.wait_for_output("no connection to the coordinator");
    farm.run("jobs").exits(3);
    farm.run_program("ip link set lo up").exits(0);
    assert_ends_whole(&farm, &job, &seen);
}

#[test]
fn full_disk_holds_jobs_until_there_is_room_and_lets_an_admin_make_some() {
    let mut sandbox = sandbox();
    let mount = "mkdir -p data/coordinator && mount -t tmpfs -o size=64m none data/coordinator";
    let _namespace = sandbox.enter_namespaces("--map-root-user", "--mount", mount);
    let mut farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    let old = farm.detach(TUNE);
    farm.run(&format!("cancel {old}")).exits(0);
    let job = farm.detach(&format!("{TUNE} --fresh"));
    let seen = wait_until_halfway(&farm, &job);
    assert_contains(
        farm.run_program("cp /dev/zero data/coordinator/filler").exits(1).stderr,
        "No space left",
    );
    go_on(&farm);
    wait_for_note(&farm, &job, "waiting: the coordinator's disk is full");
    assert_contains(farm.run("submit tune shift.toml").exits(3).stderr, "disk is full");
    let shown = farm.json(&format!("status {job}"))["classes"][0]["counts"]["pass"].clone();
    assert!(shown.as_u64().unwrap() <= farm.results(&job).len() as u64, "{shown}");

    farm.restart_coordinator();
    wait_for_note(&farm, &job, "waiting: the coordinator's disk is full");
    farm.run(&format!("delete {old}")).exits(0);
    farm.run_program("rm data/coordinator/filler").exits(0);
    assert_ends_whole(&farm, &job, &seen);
}

#[test]
fn agent_with_a_full_disk_ends_the_job_with_that_reason() {
    let mut sandbox = Sandbox::new();
    sandbox.edit("shift.toml", "2048", "1048576");
    let mount = "mkdir scratch && mount -t tmpfs -o size=1m none scratch";
    let _namespace = sandbox.enter_namespaces("--map-root-user", "--mount", mount);
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a --data-dir scratch");
    assert_contains(farm.run("submit tune shift.toml").exits(1).stdout, "No space left on device");
    assert_eq!(statuses(&by_parameter(&farm.results("last"), "MARK")), ["not-run"; 4]);
}

#[test]
fn skewed_and_jumping_clocks_expire_nothing() {
    let mut sandbox = sandbox();
    sandbox.fake_the_clock("+0");
    let mut farm = Cluster::new(sandbox);
    farm.sandbox.set_env("FAKETIME_TIMESTAMP_FILE", farm.write("agent-clock", "-3650d"));
    let _agent = farm.agent("a");
    let job = farm.detach(&format!("{TUNE} --budget 10m"));
    let seen = wait_until_halfway(&farm, &job);
    fs::rename(farm.write("clock.new", "+800d"), farm.path("clock")).unwrap();
    go_on(&farm);
    assert_ends_whole(&farm, &job, &seen);
    let results = farm.results(&job);
    let year =
        |index: usize| results[index]["recorded_at"].as_str().unwrap()[..4].parse::<u32>().unwrap();
    assert!(year(MARKS - 1) >= year(0) + 2, "the coordinator's clock did not jump");
    assert!(results.iter().all(|result| result["attempts"] == 1));
}

#[test]
fn second_agent_with_a_taken_name_is_refused() {
    let farm = Cluster::new(Sandbox::new());
    let _first = farm.agent("a --label which=first");
    assert_contains(farm.run("agent --name a").exits(2).stderr, "another agent is using");
    let mut second = farm.start("agent --name a --label which=second --data-dir other");
    second.wait_for_output("another running agent is named `a`");
    farm.run("submit tune shift.toml --on label=which=first").exits(0);
}

#[test]
fn frozen_watcher_holds_up_nobody() {
    let farm = Cluster::new(sandbox());
    let _agent = farm.agent("a");
    let mut watcher = farm.start(&format!("submit {TUNE}"));
    watcher.wait_for_output("searching");
    signal(watcher.pid(), Signal::STOP);
    go_on(&farm);
    assert_ends_whole(&farm, "last", &[]);
    signal(watcher.pid(), Signal::CONT);
    assert_contains(watcher.finish().exits(0).stdout, &format!("{MARKS} pass"));
}
