//! A night is clean only if nothing is wrong, and raises only what is so.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, assert_contains, wait_for};
use crate::sweeps::{STEADY, WORSE, sandbox};

/// Faults that give every kernel this time.
pub fn taking(ms: u64) -> String {
    format!("profile fix {ms}000000\nwait sleep {ms}")
}

#[track_caller]
pub fn night(farm: &Sandbox, code: i32) -> Value {
    farm.run("sweep run night --json").exits(code).json()
}

/// Those that are not accepted.
pub fn problems(run: &Value) -> Vec<String> {
    let open = run["problems"].as_array().unwrap().iter().filter(|it| it["accepted"].is_null());
    let words = |it: &Value| {
        let [kind, subject, device] =
            ["kind", "subject", "device"].map(|key| it[key].as_str().unwrap().to_owned());
        format!("{kind} {subject} {device} since {}", it["since"])
    };
    open.map(words).collect()
}

fn farm_with(sweep: &str) -> (Cluster, crate::harness::Service) {
    let farm = Cluster::new(sandbox());
    let agent = farm.agent("a");
    farm.write("night.toml", sweep);
    farm.run("sweep add night.toml").exits(0);
    (farm, agent)
}

/// The command, the saved files and the pages have the same verdict, and the same later note.
#[track_caller]
fn assert_one_story(farm: &Cluster, night: &str, verdict: &str, later: &str) {
    let later = format!("Later: {later}, which counts from the next night.");
    let shown = farm.run(&format!("sweep show {night}")).exits(0).stdout;
    assert_eq!(shown.trim_end(), farm.report(night, "md").trim_end());
    assert_contains(&shown, &format!("Verdict: **{verdict}**"));
    assert_contains(&shown, &later);
    let list = farm.run("sweep list").exits(0).stdout;
    assert_contains(&list, &format!("{night}: {verdict} ("));
    assert_contains(&list, &later);
    for page in [farm.report(night, "html"), farm.page(&format!("sweeps/{night}"))] {
        assert_contains(&page, &format!(" {verdict}</span></h1>"));
        assert_contains(&page, &later);
    }
    for list in ["", "sweeps", "sweeps/night"] {
        assert_contains(farm.page(list), &later);
    }
}

impl Cluster {
    /// The file that the coordinator has saved.
    pub fn report(&self, night: &str, ending: &str) -> String {
        self.read(&format!("data/coordinator/reports/{night}.{ending}"))
    }
}

const BENCHMARK: &str = "[[benchmark]]\nname = 'spinning'\nspec = 'spin.toml'\n";
const SUITE: &str = "[[conformance]]\nname = 'checks'\nsuite = 'checks.toml'\n";

#[test]
fn a_slowdown_is_listed_every_night_until_it_is_accepted_and_again_if_it_grows() {
    let (farm, _agent) = farm_with(BENCHMARK);
    let run = |ms, code| {
        farm.set_faults(&format!("version 1.0\n{}", taking(ms)));
        night(&farm, code)
    };
    assert_eq!(
        [&run(10, 0)["diff"], &run(8, 0)["diff"]["counts"]],
        [&Value::Null, &json!({ "faster": 1 })]
    );
    let slow = run(24, 1);
    assert_eq!(slow["diff"]["changes"][0]["detail"], "10.0 ms → 24.0 ms (+140%)");
    assert_eq!(slow["jobs"][0]["rechecks"][0]["state"], "succeeded");
    let still = run(24, 1);
    assert_eq!(
        (&still["diff"]["counts"], problems(&still)),
        (&json!({}), vec!["slower GROUP=8 a/faulty/0 since 3".into()])
    );
    farm.run("diff night").exits(0);
    assert_contains(farm.run("sweep show night/4").exits(0).stdout, "no changes; 1 still slower");

    assert_contains(
        farm.run("sweep accept night nothing").exits(2).stderr,
        "has no problem `nothing`",
    );
    farm.run(&format!("sweep accept night {} --note 'bug 7'", slow["problems"][0]["id"])).exits(0);
    assert_one_story(&farm, "night/4", "attention", "1 problem accepted");
    assert_eq!(run(24, 0)["problems"][0]["accepted"]["note"], "bug 7");
    run(30, 1);
    let grown = farm.run("sweep show night/6").exits(0).stdout;
    assert_contains(&grown, "# night/6: 1 slower\n");
    assert_contains(&grown, "it has changed since it was accepted");
    run(24, 0);
    assert_contains(farm.page(""), ">Take back<");
    farm.run("sweep accept night --undo").exits(0);
    assert_one_story(&farm, "night/7", "clean", "1 acceptance taken back");
    run(24, 1);
    assert_eq!(run(10, 0)["problems"], json!([]));
}

#[test]
fn a_slow_time_that_a_second_measurement_does_not_bear_out_raises_nothing() {
    let (farm, _agent) = farm_with(&format!("{BENCHMARK}{SUITE}"));
    night(&farm, 0);
    farm.set_faults(&format!("version 1.0\n{}\nread hold if=bytes=20$", taking(40)));
    farm.run("sweep run night --detach").exits(0);
    let run = || farm.json("sweep show night/2");
    wait_for("the benchmark", || (run()["jobs"][1]["state"] == "succeeded").then_some(()));
    farm.set_faults(STEADY);
    let run = wait_for("the night", || Some(run()).filter(|it| it["state"] == "finished"));
    assert_eq!((&run["diff"]["counts"], &run["problems"]), (&json!({}), &json!([])));
    assert_eq!(run["jobs"][1]["rechecks"][0]["device"], "a/faulty/0");
    assert_eq!(farm.json("history spin")[0]["first_bad"], Value::Null);
}

#[test]
fn failures_of_tests_and_configurations_last_until_they_are_fixed_or_accepted() {
    let (farm, _agent) =
        farm_with(&format!("{SUITE}[[tune]]\nname = 'search'\nspec = 'spin.toml'"));
    night(&farm, 0);
    farm.set_faults(&format!("{STEADY}\nread garble if=bytes=20$\nlaunch noop if=GROUP_32$"));
    assert_eq!(night(&farm, 1)["diff"]["counts"], json!({ "new-failure": 2 }));
    let lasting = ["failing five a/faulty/0 since 2", "failing GROUP=32 a/faulty/0 since 2"];
    assert_eq!(problems(&night(&farm, 1)), lasting);
    farm.run("sweep accept night five").exits(0);
    assert_eq!(problems(&night(&farm, 1)), lasting[1..]);
    farm.run("sweep accept night search").exits(0);
    assert_eq!(night(&farm, 0)["jobs"][0]["state"], "failed");

    farm.set_faults(STEADY);
    let fixed = night(&farm, 0);
    assert_eq!(
        (&fixed["diff"]["counts"], &fixed["problems"]),
        (&json!({ "fixed": 2 }), &json!([]))
    );
    farm.set_faults(&format!("{STEADY}\nread garble if=bytes=20$"));
    assert_eq!(problems(&night(&farm, 1)), ["failing five a/faulty/0 since 7"]);
}

#[test]
fn an_accepted_failure_returns_with_another_cause() {
    let (farm, _agent) = farm_with(BENCHMARK);
    farm.set_faults(&format!("{STEADY}\nlaunch error -5 if=GROUP_8$"));
    night(&farm, 1);
    farm.run("sweep accept night").exits(0);
    night(&farm, 0);
    farm.set_faults(&format!("{STEADY}\nlaunch error -4 if=GROUP_8$"));
    night(&farm, 1);
}

#[test]
fn a_sweeps_only_device_is_one_problem_when_it_is_absent() {
    let sandbox = sandbox();
    sandbox.write("config.toml", "server = { agent_timeout = '3s', device_wait = '1ms' }");
    let farm = Cluster::new(sandbox);
    let mut agent = farm.agent("a");
    farm.run("sweep add night.toml").exits(0);
    night(&farm, 0);
    agent.kill();
    farm.wait_for_device("a", "offline");
    assert_eq!(problems(&night(&farm, 1)), ["absent  a/faulty/0 since 2"]);
    let page = farm.page("sweeps/night/2");
    assert_contains(&page, "\">1 device absent. Started");
    assert_contains(&page, "<strong>1</strong><span>device absent");
    farm.run("diff night").exits(1);
    farm.run("sweep accept night a").exits(0);
    assert_contains(farm.run("sweep run night").exits(0).stdout, "1 device absent, accepted");
}

#[test]
fn a_sweep_tests_the_build_that_is_at_its_path_each_night() {
    let sandbox = sandbox();
    sandbox.write("config.toml", "agent.accept_drivers = true");
    sandbox.write_build("lab/out", STEADY);
    let files = format!("{SUITE}driver = 'out'\nagainst = 'installed'\n{BENCHMARK}driver = 'out'");
    sandbox.write(
        "lab/night.toml",
        files.replace("suite = '", "suite = '../").replace("spec = '", "spec = '../"),
    );
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    assert_contains(
        farm.run("sweep add lab/night.toml").exits(0).stderr,
        "the build that is then at",
    );
    night(&farm, 0);

    farm.write("lab/out/rules", WORSE);
    let run = night(&farm, 1);
    let found =
        ["failing five a/build-out-fault/0 since 2", "slower GROUP=8 a/build-out-fault/0 since 2"];
    assert_eq!((problems(&run), &run["absent"]), (found.map(String::from).into(), &json!([])));
    let rechecks = run["jobs"][1]["rechecks"].as_array().unwrap();
    let control = rechecks.iter().find(|recheck| recheck.get("control").is_some()).unwrap();
    assert_eq!(control["time_ms"], 10.0);
    assert_contains(
        &farm.json("history five --sweep night")[1]["summary"],
        "failing since night/2",
    );

    farm.run("sweep accept night").exits(0);
    farm.write("lab/out/more", "another build");
    night(&farm, 0);
    fs::remove_dir_all(farm.path("lab/out")).unwrap();
    assert_contains(farm.run("sweep run night").exits(1).stdout, "No such file");
}

#[test]
fn a_test_is_compared_with_its_own_last_result_on_that_device() {
    let farm = Cluster::new(sandbox());
    farm.set_faults("read garble if=bytes=20$");
    farm.write(
        "other.toml",
        format!(
            "agent.drivers.faulty.env.POCL_FAULTS = {:?}",
            farm.write("faults/other", "name other")
        ),
    );
    let _agents = [farm.agent("a"), farm.agent("b --config other.toml")];
    let whole = "submit conformance checks.toml --on host=a";
    farm.run(whole).exits(1);
    for between in ["--on host=a --filter three", "--on host=b"] {
        farm.run(&format!("submit conformance checks.toml {between}")).exits(0);
        farm.run("diff last").exits(0);
        farm.run(whole).exits(1);
        assert_eq!(farm.json("diff last")["counts"], json!({}));
    }
    farm.run("device drain a").exits(0);
    farm.run(&format!("cancel {}", farm.detach("conformance checks.toml --on host=a"))).exits(0);
    assert_contains(farm.run("diff last").exits(1).stdout, "1 unfinished");
    farm.run("device resume a").exits(0);
    farm.run(whole).exits(1);
    assert_eq!(farm.json("diff last")["counts"], json!({}));

    // A sweep that never selects a device does not miss it.
    farm.write("night.toml", format!("on = 'host=b'\n{SUITE}"));
    farm.run("sweep add night.toml").exits(0);
    night(&farm, 0);
    assert!(!farm.run("history five").exits(0).stdout.contains("absent"));
}

#[test]
fn another_configuration_or_size_is_no_slowdown() {
    let (farm, _agent) = farm_with(BENCHMARK);
    night(&farm, 0);
    for (ms, file, from, to) in [
        (20, "night.toml", "spec =", "parameters.GROUP = 32\nspec ="),
        (40, "spin.toml", "256", "512"),
    ] {
        farm.write(file, farm.read(file).replace(from, to));
        farm.run("sweep add night.toml").exits(0);
        farm.set_faults(&format!("version 1.0\n{}", taking(ms)));
        night(&farm, 0);
        assert_eq!(farm.json("history spinning")[0]["first_bad"], Value::Null);
    }
}

#[test]
fn a_night_that_its_deadline_ends_calls_no_online_device_absent() {
    let (farm, _agent) = farm_with(SUITE);
    night(&farm, 0);
    farm.write("night.toml", format!("deadline = '1s'\n{SUITE}"));
    farm.run("sweep add night.toml").exits(0);
    farm.set_faults(&format!("{STEADY}\nlaunch hold if=kernel=count"));
    let report = farm.run("sweep run night").exits(1).stdout;
    assert_contains(&report, "the night's deadline came before its turn");
    assert!(!report.to_lowercase().contains("absent"), "{report}");
}

#[test]
fn a_failure_outlasts_a_skip_and_a_test_that_leaves_the_list_stays_absent() {
    let sandbox = sandbox();
    for (name, script) in [("own/good", "true"), ("own/bad", "false"), ("own/other", "true")] {
        sandbox.write_program(name, script);
    }
    let folder = sandbox.path("own");
    sandbox.write(
        "own.toml",
        format!("agent.suites.own = {{ adapter = 'command', folder = {folder:?} }}"),
    );
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a --config own.toml");
    farm.write("night.toml", "[[conformance]]\nname = 'own'\nsuite = 'own'");
    farm.run("sweep add night.toml").exits(0);
    night(&farm, 1);
    farm.write_program("own/bad", "exit 77");
    fs::remove_file(farm.path("own/good")).unwrap();
    let lasting = ["failing bad a/faulty/0 since 1", "absent good a/faulty/0 since 2"];
    for _ in 0..2 {
        assert_eq!(problems(&night(&farm, 1)), lasting);
    }
    fs::remove_file(farm.path("own/bad")).unwrap();
    assert_eq!(problems(&night(&farm, 1)), lasting);
    farm.run("sweep add night.toml").exits(0);
    night(&farm, 0);

    let job = farm.json("sweep show night/5")["jobs"][0]["job"].clone();
    farm.run(&format!("delete {job}")).exits(0);
    assert_contains(&night(&farm, 1)["note"], "the job `own` of night/5 has been deleted");
    assert_contains(farm.run("diff night").exits(2).stderr, "has been deleted");

    // A test that passed only long ago and in a deleted job has still stopped running.
    farm.write_program("own/good", "exit 77");
    night(&farm, 1);
    farm.write_program("own/good", "exit 0");
    let job = night(&farm, 0)["jobs"][0]["job"].clone();
    farm.run(&format!("delete {job}")).exits(0);
    farm.write_program("own/good", "exit 77");
    for _ in 0..2 {
        assert_eq!(problems(&night(&farm, 1)), ["absent good a/faulty/0 since 9"]);
    }
}
