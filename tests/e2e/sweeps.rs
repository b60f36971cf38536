//! Sweeps: schedules, diffs, history, reports and retention.

use std::cmp::Ordering;

use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, assert_contains, fixture, wait_for};

/// The driver reports a fixed time, so that what these tests see does not depend on the machine.
/// It also takes that long, since a time far from the host's wait would not be believed.
pub const STEADY: &str = "version 1.0\nprofile fix 10000000\nwait sleep 10";
/// A new driver that is 20% slower, and wrong in the test that reads back five integers.
pub const WORSE: &str =
    "version 2.0\nprofile fix 12000000\nwait sleep 12\nread garble if=bytes=20$";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_faults(STEADY);
    for name in ["night.toml", "checks.toml", "spin.cl", "spin.toml"] {
        sandbox.write(name, fixture(name));
    }
    sandbox.write("config.toml", "server.agent_timeout = '3s'");
    sandbox
}

pub fn runs(farm: &Sandbox) -> Vec<Value> {
    farm.json("sweep show night")["runs"].as_array().unwrap().iter().rev().cloned().collect()
}

fn wait_for_states(farm: &Sandbox, states: &[&str]) -> Vec<Value> {
    wait_for(&format!("{states:?}"), || {
        Some(runs(farm))
            .filter(|runs| runs.iter().map(|run| &run["state"]).take(states.len()).eq(states))
    })
}

pub fn add_with(farm: &Sandbox, head: &str) {
    farm.write("night.toml", fixture("night.toml").replace("deadline = \"10m\"", head));
    farm.run("sweep add night.toml").exits(0);
}

#[test]
fn diff_and_history_name_what_came_with_the_new_driver() {
    let farm = sandbox();
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    assert_contains(farm.run("sweep run night").exits(0).stdout, "# night/2: no changes");
    farm.set_faults(WORSE);
    assert_contains(
        farm.run("sweep run night --report r.html").exits(1).stdout,
        "1 new failure, 1 slower",
    );
    assert_contains(farm.run("sweep run night").exits(1).stdout, "1 still failing, 1 still slower");

    let diff = farm.run("diff night/2 night/3 --json").exits(1).json();
    assert_eq!(diff["counts"], json!({ "new-driver": 1, "new-failure": 1, "slower": 1 }));
    let (failure, slowdown) = (&diff["changes"][0], &diff["changes"][1]);
    assert_eq!([&failure["subject"], &slowdown["subject"]], ["five", "GROUP=16"]);
    assert_eq!(slowdown["detail"], "10.0 ms → 12.0 ms (+20%)");
    assert_eq!([&failure["context"], &slowdown["context"]], [&json!(["driver 1.0 → 2.0"]); 2]);
    assert_eq!(farm.json("diff night")["counts"], json!({}));
    assert_eq!(
        farm.json("diff night/3 night/1")["counts"],
        json!({ "faster": 1, "fixed": 1, "new-driver": 1 })
    );
    let job = failure["job"].as_str().unwrap();
    assert_contains(
        farm.run(&format!("diff {job}")).exits(1).stdout,
        "NEW FAILURE: five in checks",
    );

    for (name, what) in [("five", "failing"), ("spinning", "20% slower"), ("spin", "20% slower")] {
        let summary = &farm.json(&format!("history {name}"))[0]["summary"];
        assert_contains(summary, &format!("{what} since night/3"));
        assert_contains(summary, "with driver 2.0, which replaced 1.0");
    }
    assert_eq!(farm.json("history three --sweep night")[0]["first_bad"], Value::Null);
    farm.run("history nothing").exits(2);
    let best = farm.json("best spin --on driver=1.0");
    assert_eq!(
        (&best[0]["parameters"], &best[0]["time_ms"], &best[1]),
        (&json!({ "GROUP": 16 }), &json!(10.0), &Value::Null)
    );
    farm.run("best spin --on gpu").exits(1);

    let html = farm.read("r.html");
    assert_contains(&html, "10.0 ms → 12.0 ms");
    assert!(!html.contains("href=\"/") && !html.contains("http:") && !html.contains("src="));
    assert_contains(
        farm.read("data/embedded/reports/night/3.md"),
        "| new failure | checks | five |",
    );
}

#[test]
fn absent_device_is_shown_as_absent_every_night() {
    let sandbox = sandbox();
    sandbox.write(
        "other.toml",
        "[agent.drivers]\nfaulty.disabled = true\npocl.library = 'libpocl.so.2'",
    );
    let farm = Cluster::new(sandbox);
    let (mut leaving, _staying) =
        (farm.agent("leaving"), farm.agent("staying --config other.toml"));
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    leaving.kill();
    farm.wait_for_device("leaving", "offline");
    let night = farm.run("sweep run night --json").exits(1).json();
    assert_eq!(
        (&night["absent"][0]["device"], &night["diff"]["counts"]["absent"]),
        (&json!("leaving/faulty/0"), &json!(1))
    );

    std::fs::remove_file(farm.path("vendors/faulty.icd")).unwrap();
    let _back_without_its_driver = farm.agent("leaving");
    assert_contains(farm.run("sweep run night").exits(1).stdout, "its host no longer lists it");
    let history = farm.json("history five");
    let gone = history
        .as_array()
        .unwrap()
        .iter()
        .find(|timeline| timeline["moments"][0]["driver"] == "1.0")
        .unwrap();
    assert!(
        gone["moments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|moment| &moment["status"])
            .eq(["pass", "not-run", "not-run"])
    );
}

#[test]
fn schedule_outlives_a_restart_and_an_overlap_is_skipped() {
    let mut farm = Cluster::new(sandbox());
    let _agent = farm.agent("a");
    farm.run("device drain a").exits(0);
    add_with(&farm, "schedule = '* * * * * *'\ntime_zone = 'Asia/Tokyo'");
    let before = wait_for_states(&farm, &["running", "skipped"]);
    assert_contains(&before[1]["note"], "night/1 was still running");
    assert_contains(farm.run("sweep run night").exits(2).stderr, "night/1 is still running");
    farm.restart_coordinator();
    assert_eq!(farm.json("sweep list")[0]["time_zone"], "Asia/Tokyo");
    assert_eq!(farm.json("sweep pause night")["next_due"], Value::Null);
    farm.run("device resume a").exits(0);
    let after = wait_for_states(&farm, &["finished", "skipped"]);
    assert_eq!((after.len(), &after[0]["jobs"][0]["job"]), (2, &before[0]["jobs"][0]["job"]));
    assert_eq!(farm.json("jobs").as_array().unwrap().len(), 2);

    farm.run("device drain a").exits(0);
    farm.run("sweep resume night").exits(0);
    wait_for_states(&farm, &["finished", "skipped", "running"]);
    wait_for("its jobs", || farm.json("jobs").get(3).cloned());
    farm.run("sweep remove night").exits(0);
    assert_eq!(
        (&farm.json("sweep list"), &farm.json("status last")["state"]),
        (&json!([]), &json!("cancelled"))
    );
}

#[test]
fn night_that_the_coordinator_slept_through_is_missed_or_made_up() {
    // It wakes an hour or so after a nightly time: past one deadline, and within the other.
    for (deadline, state) in [("10m", "missed"), ("3h", "finished")] {
        let mut sandbox = sandbox();
        sandbox.fake_the_clock("@2031-05-05 12:00:00");
        sandbox.set_env("TZ", "UTC");
        let mut farm = Cluster::new(sandbox);
        let _agent = farm.agent("a");
        add_with(
            &farm,
            &format!("schedule = '30 2 * * *'\ntime_zone = 'Europe/Oslo'\ndeadline = '{deadline}'"),
        );
        let states = if state == "missed" { vec!["finished", state] } else { vec![state] };
        if state == "missed" {
            farm.run("sweep run night").exits(0);
        }
        assert_eq!(farm.json("sweep list")[0]["next_due"], "2031-05-06T00:30:00Z");
        farm.coordinator.kill();
        farm.write("clock", "@2031-05-06 01:30:00");
        farm.restart_coordinator();
        assert_eq!(wait_for_states(&farm, &states).len(), states.len());
        if state == "missed" {
            assert_contains(farm.report("night/2", "md"), "Verdict: **missed**");
            assert_contains(farm.page("sweeps/night"), "night/2: missed</a>");
            for name in ["spinning", "five"] {
                assert_contains(
                    farm.run(&format!("history {name}")).exits(0).stdout,
                    "night/2 was missed",
                );
            }
        }
        assert_eq!(farm.json("sweep list")[0]["next_due"], "2031-05-07T00:30:00Z");
        // That clock turns out to have been a year ahead.
        farm.coordinator.kill();
        farm.write("clock", "@2030-05-05 12:00:00");
        farm.restart_coordinator();
        wait_for("the schedule", || {
            (farm.json("sweep list")[0]["next_due"] == "2030-05-06T00:30:00Z").then_some(())
        });
    }
}

#[test]
fn schedule_follows_a_clock_that_jumps_while_the_coordinator_waits() {
    let mut sandbox = sandbox();
    sandbox.fake_the_clock("+0");
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    add_with(&farm, "schedule = '30 2 * * *'");
    let next_due = || farm.json("sweep list")[0]["next_due"].as_str().unwrap().to_owned();
    let mut before = next_due();
    for (offset, order) in [("+800d", Ordering::Greater), ("+0", Ordering::Less)] {
        std::fs::rename(farm.write("clock.new", offset), farm.path("clock")).unwrap();
        before =
            wait_for("the schedule", || Some(next_due()).filter(|due| due.cmp(&before) == order));
    }
}

#[test]
fn retention_keeps_winners_and_the_nights_that_diffs_need() {
    for limit in ["keep_for = '1ms'", "keep_mib = 0"] {
        let mut farm = Cluster::new(sandbox());
        let _agent = farm.agent("a");
        let tuned = farm.json("submit tune spin.toml");
        farm.run("sweep add night.toml").exits(0);
        (0..3).for_each(|_| drop(farm.run("sweep run night").exits(0)));
        farm.write("config.toml", format!("server.{limit}"));
        farm.restart_coordinator();

        let pruned = || {
            farm.json("jobs")
                .as_array()
                .unwrap()
                .iter()
                .map(|job| job["pruned"] == true)
                .collect::<Vec<_>>()
        };
        wait_for("retention", || {
            (pruned() == [false, false, false, false, true, true, true]).then_some(())
        });
        let id = tuned["id"].as_str().unwrap();
        assert!(farm.results(id).is_empty());
        assert_eq!(farm.json(&format!("status {id}"))["classes"], tuned["classes"]);
        farm.run(&format!("export {id}")).exits(0);
        farm.run("best spin").exits(0);
        farm.run("diff night/2 night/3").exits(0);
        assert_contains(farm.run("diff night/1 night/3").exits(2).stderr, "retention has removed");
    }
}

#[test]
fn wrong_sweep_file_names_place_and_cause() {
    let farm = sandbox();
    for (from, to, message) in [
        (
            "deadline = \"10m\"",
            "schedule = '25 * *'",
            "night.toml:1:12: `25 * *` is not a cron schedule",
        ),
        (
            "deadline = \"10m\"",
            "time_zone = 'Mars/Base'",
            "night.toml:1:13: `Mars/Base` is not a time zone",
        ),
        (
            "deadline = \"10m\"",
            "webhook = 'file:///x'",
            "a webhook is an http:// or https:// address",
        ),
        ("suite =", "suit =", "night.toml:5:1: unknown key `suit`"),
        ("checks.toml", "gone.toml", "night.toml:3:1: gone.toml: No such file"),
        ("spinning", "checks", "night.toml:7:1: two jobs are named `checks`"),
        ("spec =", "timeout = 'soon'\nspec =", "night.toml:7:1: invalid value 'soon'"),
        (
            "spec =",
            "objective = false\nspec =",
            "night.toml:9:1: `objective` is `false`, but takes a value",
        ),
        ("spec =", "energy = 'no'\nspec =", "but takes true or false"),
        ("spec =", "driver = 'build'\nspec =", "night.toml:7:1: build: No such file"),
        ("spec =", "budget = '1s'\nspec =", "night.toml:9:1: unknown key `budget`"),
        ("spec =", "on = 'rack=1'\nspec =", "unknown selector key `rack`"),
        ("GROUP", "GRUOP", "night.toml:7:1: its kernel has no parameter `GRUOP`"),
    ] {
        farm.write("night.toml", fixture("night.toml").replacen(from, to, 1));
        assert_contains(farm.run("sweep add night.toml").exits(2).stderr, message);
    }
    assert_eq!(farm.json("sweep list"), json!([]));
}
