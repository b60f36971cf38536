//! Faults of hosts, networks, disks and clocks. Every job here must end whole: each configuration
//! passed, and recorded once.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{
    Cluster, Sandbox, assert_contains, by_parameter, children_of, is_alive, signal, statuses,
    wait_for,
};

const MARKS: usize = 60;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_marks(MARKS);
    sandbox.write("config.toml", "server.agent_timeout = '3s'");
    sandbox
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
    let mut watcher = farm.start("submit tune shift.toml --results out.jsonl");
    watcher.wait_for_output("device class");
    let seen = farm.wait_for_results("last", 5);
    farm.restart_coordinator();
    watcher.finish().exits(0);
    assert_ends_whole(&farm, "last", &seen);
    assert_eq!(farm.read("out.jsonl").lines().count(), MARKS);
}

#[test]
fn killed_agent_leaves_no_worker_and_the_job_waits_for_it() {
    let farm = Cluster::new(sandbox());
    let mut agent = farm.agent("a");
    let job = farm.detach("tune shift.toml");
    let seen = farm.wait_for_results(&job, 5);
    let workers =
        wait_for("workers", || Some(children_of(agent.pid())).filter(|pids| !pids.is_empty()));
    agent.kill();
    wait_for("the workers to end", || (!workers.iter().any(|&pid| is_alive(pid))).then_some(()));
    wait_for_note(&farm, &job, "waiting: a/pocl/0 is offline");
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

#[test]
fn frozen_agents_work_moves_and_its_late_results_are_ignored() {
    let farm = Cluster::new(sandbox());
    let (frozen, _twin) = (farm.agent("frozen"), farm.agent("twin"));
    let job = farm.detach("tune shift.toml");
    let seen = farm.wait_for_results(&job, 5);
    signal(frozen.pid(), Signal::STOP);
    farm.wait_for_device("frozen", "offline");
    assert_ends_whole(&farm, &job, &seen);
    let seen = farm.results(&job);
    signal(frozen.pid(), Signal::CONT);
    farm.wait_for_device("frozen", "ready");
    assert_ends_whole(&farm, &job, &seen);
}

#[test]
fn partition_heals() {
    let mut sandbox = sandbox();
    let _namespace = sandbox.enter_namespaces("--map-root-user", "--net", "ip link set lo up");
    let farm = Cluster::new(sandbox);
    let mut agent = farm.agent("a");
    let job = farm.detach("tune shift.toml");
    let seen = farm.wait_for_results(&job, 5);
    farm.run_program("ip link set lo down").exits(0);
    agent.wait_for_output("no connection to the coordinator");
    farm.run("jobs").exits(3);
    farm.run_program("ip link set lo up").exits(0);
    assert_ends_whole(&farm, &job, &seen);
}

#[test]
fn full_disk_holds_jobs_until_there_is_room() {
    let mut sandbox = sandbox();
    let mount = "mkdir -p data/coordinator && mount -t tmpfs -o size=64m none data/coordinator";
    let _namespace = sandbox.enter_namespaces("--map-root-user", "--mount", mount);
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    let job = farm.detach("tune shift.toml");
    let seen = farm.wait_for_results(&job, 3);
    assert_contains(
        farm.run_program("cp /dev/zero data/coordinator/filler").exits(1).stderr,
        "No space left",
    );
    wait_for_note(&farm, &job, "waiting: the coordinator's disk is full");
    assert_contains(farm.run("submit tune shift.toml").exits(3).stderr, "disk is full");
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
    let job = farm.detach("tune shift.toml --budget 10m");
    let seen = farm.wait_for_results(&job, 3);
    fs::rename(farm.write("clock.new", "+800d"), farm.path("clock")).unwrap();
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
    let mut watcher = farm.start("submit tune shift.toml");
    watcher.wait_for_output("searching");
    signal(watcher.pid(), Signal::STOP);
    assert_ends_whole(&farm, "last", &[]);
    signal(watcher.pid(), Signal::CONT);
    assert_contains(watcher.finish().exits(0).stdout, "60 pass");
}
