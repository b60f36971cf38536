//! Jobs that bring their own drivers.

use serde_json::{Value, json};

use crate::harness::{Cluster, FARM, Sandbox, assert_contains, wait_for};

const SUITE: &str = r#"
[[test]]
name = "kept"
source = "one.cl"
kernel = "kept"
global = [1]
args = [{ name = "x", type = "int", size = 1, expect = 11 }]

[[test]]
name = "known"
source = "one.cl"
kernel = "known"
global = [1]
args = [{ name = "x", type = "int", size = 1, expect = 22 }]
"#;
const BREAKS_KEPT: &str = "source miscompile 11=>12";
const FIXES_KNOWN: &str = "source miscompile 23=>22";

fn with_suite(sandbox: Sandbox) -> Sandbox {
    sandbox.write("suite.toml", SUITE);
    sandbox.write("one.cl", "kernel void kept(global int *x) { *x = 11; } kernel void known(global int *x) { *x = 23; }");
    sandbox
}

fn verdicts(job: &Value) -> Vec<(Value, Value)> {
    job["classes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["uploaded_driver"].clone(), it["tests"]["verdicts"].clone()))
        .collect()
}

#[test]
fn only_what_is_worse_than_on_the_other_driver_fails() {
    let sandbox = with_suite(Sandbox::new().with_one_worker());
    sandbox.write_build("bad", BREAKS_KEPT);
    sandbox.write_build("good", FIXES_KNOWN);
    sandbox.run_program("tar czf good.tar.gz good").exits(0);
    let both = "submit conformance suite.toml --driver bad --driver good.tar.gz --against installed --junit j.xml --markdown s.md --json";
    let job = sandbox.run(both).exits(1).json();
    assert_eq!(
        verdicts(&job),
        [
            (Value::Null, json!({ "pass": 1, "expected-fail": 1 })),
            (json!("bad"), json!({ "regression": 1, "expected-fail": 1 })),
            (json!("good.tar.gz"), json!({ "pass": 2 })),
        ]
    );
    assert_eq!(sandbox.read("j.xml").matches("<failure").count(), 1);
    let summary = sandbox.read("s.md");
    let (unexpected, fixed) =
        summary.split_once("## Unexpected").unwrap().1.split_once("## Fixed").unwrap();
    assert_contains(unexpected, "| kept | bad: ");
    assert_contains(unexpected, "pass on installed, and here fail");
    assert_contains(fixed, "| known | good.tar.gz: ");

    // A later build sends what has changed. The first is not on the list of devices, or on the disk.
    sandbox.write("good/rules", FIXES_KNOWN.to_owned() + "\n");
    let later = sandbox
        .run("submit conformance suite.toml --driver good --against ./bad/ --filter kept")
        .exits(0);
    assert_contains(later.stderr, "sent the 1 of ");
    assert_eq!(sandbox.json("devices").as_array().unwrap().len(), 1);
}

#[test]
fn build_that_loses_a_device_or_no_longer_compiles_a_test_is_worse() {
    let mut sandbox = with_suite(Sandbox::new().with_one_worker());
    // A build finds its rules by `$BUILD`, which is never the user's own variable.
    sandbox.set_env("BUILD", "elsewhere");
    sandbox.write_build("one", "");
    sandbox.write_build("two", "");
    sandbox.write(
        "two/driver.env",
        sandbox.read("two/driver.env") + "# Two.\rPOCL_DEVICES=basic pthread  # Both.\r\n",
    );
    let lost = sandbox
        .run("submit conformance suite.toml --filter kept --driver one --against two")
        .exits(1);
    assert_contains(lost.stdout, "it does not offer this device, which `two` does");

    sandbox.write("one/rules", "source miscompile 23=>nothing");
    sandbox.run("submit conformance suite.toml --filter known --driver one --against installed --on vendor=fault|pocl").exits(1);
    let history = sandbox.run("history known").exits(0).stdout;
    assert!(!history.contains("one+"), "{history}");

    // A test that the build skips has no failure to show, so the command and the page must mark it.
    sandbox.write("one/rules", "embedded on");
    sandbox.write("one.cl", sandbox.read("one.cl").replace("*x = 11", "long y = 11; *x = y"));
    let skipped = "submit conformance suite.toml --filter kept --driver one --against installed";
    let printed = sandbox.run(skipped).exits(1).stdout;
    for part in ["the reference for the other drivers", "skip (NEW)"] {
        assert_contains(&printed, part);
    }
    let mut dashboard = sandbox.start("dashboard");
    let url = dashboard.wait_for_output("dashboard at ");
    let page =
        sandbox.run_program(&format!("curl -sS --noproxy '*' {url}jobs/last")).exits(0).stdout;
    for part in ["reference</span> installed: ", "\">one: ", "regression</span> "] {
        assert_contains(&page, part);
    }
}

#[test]
fn build_that_is_sick_on_one_host_does_not_pass_for_the_others() {
    let mut farm = Cluster::new(with_suite(Sandbox::new()));
    farm.write("config.toml", "agent.accept_drivers = true");
    farm.write_build("build", "");
    farm.write("build/driver.env", "");
    let _well = farm.agent("well");
    farm.sandbox.set_env("POCL_DEVICES", "basic");
    let rules = farm.write("sick-rules", "");
    farm.sandbox.set_env("POCL_FAULTS", rules);
    let _sick = farm.agent("sick");
    let submit = "submit conformance suite.toml --filter kept --driver build";
    farm.write("sick-rules", "launch segv");
    assert_contains(farm.run(submit).exits(1).stdout, "is quarantined: the probe failed");
    farm.write("sick-rules", "load segv");
    farm.write("build/rules", "another build");
    assert_contains(farm.run(submit).exits(0).stdout, "it cannot be used on sick");
}

#[test]
fn git_bisect_names_the_commit_and_skips_a_build_that_does_not_load() {
    let sandbox = with_suite(Sandbox::new().with_one_worker());
    sandbox.write_build("build", "");
    let git = |line: &str| {
        sandbox
            .run_program(&format!("git -c user.name=t -c user.email=t@example.org {line}"))
            .exits(0)
            .stdout
    };
    git("init -q");
    for (number, faults) in ["", "load segv", "", BREAKS_KEPT].into_iter().enumerate() {
        sandbox.write("build/rules", faults);
        git("add build/rules");
        git(&format!("commit -q -m 'change {number}'"));
    }
    git("bisect start HEAD HEAD~3");
    let check = "submit conformance suite.toml --filter kept --driver build --bisect";
    let named = git(&format!("bisect run '{FARM}' {check}"));
    assert_contains(named.split_once("is the first bad commit").unwrap().1, "change 3");

    sandbox.write("build/lib/libfault.so.1", "no library");
    assert_contains(sandbox.run(check).exits(125).stderr, "it does not load: ");
    sandbox.run(&check.replace("--bisect", "--markdown s.md")).exits(2);
    assert_contains(sandbox.read("s.md"), "No test ran");
    sandbox.run(&format!("{check} --misspelt")).exits(255);
    sandbox.run(&check.replace("kept", "misspelt")).exits(255);
    assert_eq!(sandbox.json("devices")[0]["state"], "ready");
}

#[test]
fn agent_and_token_must_both_allow_it_and_the_build_outlasts_only_its_job() {
    let mut farm = Cluster::secured(Sandbox::new());
    farm.write_build("build", "");
    let tune = "submit tune shift.toml --trials 1 --driver build";
    let _wary = farm.agent("wary");
    assert_contains(farm.run(tune).exits(2).stderr, "accept_drivers = true");
    farm.token("plain", "--role submitter");
    farm.token("trusted", "--role submitter --drivers");
    assert_contains(
        farm.run(&format!("{tune} --token-file plain")).exits(3).stderr,
        "may not bring drivers",
    );

    // It waits for an agent that is yet to start, and then for a device that was drained.
    let waiting = farm.start(&format!("{tune} --token-file trusted --wait-for-devices 1m --json"));
    farm.write("config.toml", farm.read("config.toml") + "\n[agent]\naccept_drivers = true");
    let _open = farm.agent("open");
    let job = waiting.finish().exits(0).json();
    assert!(job["classes"][0]["devices"][0].as_str().unwrap().starts_with("open/build-"), "{job}");
    assert_contains(
        farm.run("retry last --token-file plain").exits(3).stderr,
        "may not bring drivers",
    );
    farm.run("device drain open").exits(0);
    let held = farm.detach("tune shift.toml --trials 1 --fresh --driver build");

    // Meanwhile the build is loaded, and no other job lands on it.
    let other = farm.json("submit tune shift.toml --trials 1");
    assert_eq!(
        (other["classes"].as_array().unwrap().len(), &other["classes"][0]["uploaded_driver"]),
        (1, &Value::Null)
    );
    assert_contains(
        farm.json(&format!("status {held}"))["classes"][0]["note"].to_string(),
        "is drained",
    );
    farm.restart_coordinator();
    farm.wait_for_device("open", "drained");
    farm.run("device resume open").exits(0);
    farm.run(&format!("wait {held}")).exits(0);
    wait_for("the build to go", || {
        farm.run_program("find data/agent -name 'libfault*'").stdout.is_empty().then_some(())
    });
}

#[test]
fn one_driver_of_an_installed_tree_is_named_by_its_icd_file_and_links_to_the_host_are_left_out() {
    let sandbox = with_suite(Sandbox::without_drivers().with_one_worker());
    sandbox.write_build("out/usr", "");
    sandbox.write("out/etc/OpenCL/vendors/mine.icd", "libmine.so");
    let link = |target, name| std::os::unix::fs::symlink(target, sandbox.path(name)).unwrap();
    link("/usr/lib/libfault.so.1".into(), "out/usr/lib/libmine.so");
    link(sandbox.path("vendors"), "out/etc/OpenCL/vendors/system");
    sandbox.run_program("tar cf out.tar -C out .").exits(0);
    for tree in ["out", "out.tar"] {
        let driver = format!("--driver {tree}/etc/OpenCL/vendors/mine.icd");
        sandbox.run(&format!("submit conformance suite.toml --filter kept {driver}")).exits(0);
    }
}

#[test]
fn build_that_reaches_outside_of_its_folder_is_refused() {
    let sandbox = Sandbox::without_drivers();
    let refusal =
        |build: &str| sandbox.run(&format!("submit conformance --driver {build}")).exits(2).stderr;
    for (change, cause) in [
        ("ln -sf ../../shift.cl build/lib/libfault.so", "which is not in the build"),
        ("echo libpocl.so.2 > build/etc/fault.icd", "which is not in the build"),
        ("cp build/etc/fault.icd build/second.icd", "it has 2 drivers"),
        (
            "echo MESA_SHADER_CACHE_DIR=/ > build/driver.env",
            "it cannot set `MESA_SHADER_CACHE_DIR`",
        ),
        ("echo words > build/driver.env", "driver.env:1: a line is NAME=VALUE"),
    ] {
        sandbox.write_build("build", "");
        sandbox.run_program(&format!("sh -c '{change}'")).exits(0);
        assert_contains(refusal("build"), cause);
        std::fs::remove_dir_all(sandbox.path("build")).unwrap();
    }
    sandbox.run_program("sh -c 'mkdir in out && cd in && tar cPf ../up.tar ../shift.cl'").exits(0);
    assert_contains(refusal("up.tar"), "lies outside of its folder");
    let through_link = format!(
        "ln -s {} link && echo x > link/x && tar cf link.tar link link/x && rm out/x",
        sandbox.path("out").display()
    );
    sandbox.run_program(&format!("sh -c '{through_link}'")).exits(0);
    assert_contains(refusal("link.tar"), "cannot be unpacked");
    assert!(!sandbox.path("out/x").exists());
    assert_contains(refusal("shift.cl"), "cannot be unpacked");
}
