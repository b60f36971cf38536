//! Devices of one class that do not behave alike, and are not upgraded together.

use serde_json::{Value, json};

use crate::conformance::{by_name, column};
use crate::harness::{Cluster, Service, assert_contains, wait_for};
use crate::nights::{night, problems, taking};
use crate::sweeps::{STEADY, sandbox};

const GARBLE: &str = "read garble if=bytes=20$";

/// Each host's driver reads its faults from the file of that name.
fn twins(faults: [&str; 2]) -> (Cluster, [Service; 2]) {
    let farm = Cluster::new(sandbox());
    let agents = [("a", faults[0]), ("b", faults[1])].map(|(host, own)| start(&farm, host, own));
    farm.run("sweep add night.toml").exits(0);
    (farm, agents)
}

fn start(farm: &Cluster, host: &str, faults: &str) -> Service {
    let file = farm.write(&format!("faults/{host}"), format!("{faults}\n{STEADY}"));
    farm.write(&format!("{host}.toml"), format!("agent.drivers.faulty.env.POCL_FAULTS = {file:?}"));
    farm.agent(&format!("{host} --config {host}.toml"))
}

fn restart(farm: &Cluster, agent: &mut Service, host: &str, faults: &str) {
    agent.kill();
    farm.wait_for_device(&format!("{host}/"), "offline");
    *agent = start(farm, host, faults);
}

#[test]
fn a_twin_that_always_fails_is_named_and_is_never_fixed_by_the_other() {
    let (farm, mut agents) = twins([GARBLE, ""]);
    farm.run("device drain b").exits(0);
    night(&farm, 1);
    farm.run("device resume b").exits(0);
    for _ in 0..2 {
        let run = night(&farm, 1);
        assert_eq!(
            (&run["diff"]["counts"], problems(&run)),
            (&json!({}), vec!["failing five a/faulty/0 since 1".into()])
        );
        assert_contains(
            &run["problems"][0]["detail"],
            "on a/faulty/0, but not on its twin b/faulty/0",
        );
    }
    farm.run("device drain a").exits(0);
    let run = night(&farm, 1);
    assert_eq!(
        (run["diff"]["counts"].get("fixed"), &run["problems"][0]["last_seen"]),
        (None, &json!(3))
    );
    assert_contains(
        &farm.json("history five")[0]["summary"],
        "failing on a/faulty/0 since night/1",
    );
    farm.run("device resume a").exits(0);
    assert_eq!(night(&farm, 1)["diff"]["counts"], json!({}));

    farm.run("submit conformance checks.toml --each-device --junit each.xml").exits(1);
    assert_eq!(column(&by_name(&farm, "a/"), "status"), "five=fail three=pass");
    assert_eq!(column(&by_name(&farm, "b/"), "status"), "five=pass three=pass");
    assert_contains(farm.read("each.xml"), "name=\"b/faulty/0, ");
    farm.run("baseline last --out known.txt").exits(0);
    assert_eq!(farm.read("known.txt"), "five,Fail\n");

    restart(&farm, &mut agents[0], "a", "");
    assert_eq!(night(&farm, 0)["diff"]["counts"], json!({ "fixed": 1 }));
}

#[test]
fn a_failure_of_the_driver_is_shown_on_both_twins() {
    let (farm, _agents) = twins([GARBLE; 2]);
    farm.run("submit conformance checks.toml").exits(1);
    let five = &by_name(&farm, "")["five"];
    assert_eq!((&five["attempts"], five.get("passed_on_twin")), (&json!(4), None));
    assert_contains(&five["detail"], " and on its twin ");
}

#[test]
fn each_twin_is_followed_through_its_own_upgrade() {
    let (farm, mut agents) = twins(["", ""]);
    night(&farm, 0);
    let upgrade = format!("version 2.0\n{}", taking(40));
    restart(&farm, &mut agents[1], "b", &upgrade);
    let run = night(&farm, 1);
    assert_eq!(run["diff"]["counts"], json!({ "slower": 1, "new-driver": 1 }));
    assert_eq!(run["diff"]["changes"][0]["detail"], "10.0 ms → 40.0 ms (+300%)");
    assert_eq!(problems(&run), ["slower GROUP=16 b/faulty/0 since 2"]);

    restart(&farm, &mut agents[0], "a", &upgrade);
    let run = night(&farm, 1);
    assert_eq!((run["diff"]["counts"].get("absent"), &run["absent"]), (None, &json!([])));
    assert!(
        problems(&run).iter().all(|it| it.starts_with("slower") && it.ends_with("since 2")),
        "{run:#}"
    );
    let history = farm.json("history spinning");
    assert_eq!(history.get(1), None);
    assert_contains(&history[0]["summary"], "300% slower since night/");
}

#[test]
fn a_device_that_is_lost_during_the_night_is_absent_until_that_is_accepted() {
    let (farm, mut agents) = twins(["build hold if=spin", "build hold if=spin"]);
    farm.run("sweep run night --detach").exits(0);
    farm.wait_for_hold();
    agents[1].kill();
    farm.wait_for_device("b/", "offline");
    farm.write("faults/a", STEADY);
    let run: Value = wait_for("the night", || {
        Some(farm.json("sweep show night/1")).filter(|it| it["state"] == "finished")
    });
    assert_contains(&run["absent"][0]["reason"], "lost during the night: offline");
    assert_eq!(problems(&night(&farm, 1)), ["absent  b/faulty/0 since 1"]);
    farm.run("sweep accept night b").exits(0);
    assert_eq!(night(&farm, 0)["absent"][0]["device"], "b/faulty/0");
}

#[test]
fn a_failure_on_both_twins_is_fixed_only_when_both_have_passed() {
    let (farm, _agents) = twins([GARBLE; 2]);
    let first = night(&farm, 1)["problems"][0].clone();
    let host = |key: &str| first[key].as_str().unwrap()[..1].to_owned();
    farm.write(&format!("faults/{}", host("device")), STEADY);
    let run = night(&farm, 1);
    let left = format!("failing five {}/faulty/0 since 1", host("twin"));
    assert_eq!((&run["diff"]["counts"], problems(&run)), (&json!({}), vec![left]));
    farm.write(&format!("faults/{}", host("twin")), STEADY);
    assert_eq!(night(&farm, 0)["diff"]["counts"], json!({ "fixed": 1 }));
}

#[test]
fn accepting_one_devices_failure_does_not_excuse_its_twin() {
    let (farm, _agents) = twins([GARBLE, ""]);
    farm.run("device drain b").exits(0);
    night(&farm, 1);
    farm.run("device resume b").exits(0);
    farm.run("sweep accept night").exits(0);
    night(&farm, 0);
    farm.write("faults/b", format!("{GARBLE}\n{STEADY}"));
    assert_eq!(night(&farm, 1)["problems"][0]["twin"], "b/faulty/0");
}

#[test]
fn a_devices_old_failure_is_not_new_when_it_joins_its_upgraded_twin() {
    let (farm, mut agents) = twins(["version 2.0", GARBLE]);
    night(&farm, 1);
    restart(&farm, &mut agents[1], "b", &format!("version 2.0\n{GARBLE}"));
    let run = night(&farm, 1);
    assert_eq!(
        (run["diff"]["counts"].get("new-failure"), problems(&run)),
        (None, vec!["failing five b/faulty/0 since 1".into()])
    );
}
