//! Everyday mishaps, and the admin's limits.

use rustix::process::Signal;

use crate::growth::use_array;
use crate::harness::{Cluster, Sandbox, assert_contains, signal, wait_for};

#[test]
fn an_agent_goes_on_after_a_cleaner_has_removed_its_files() {
    let farm = Cluster::new(Sandbox::new());
    farm.write("config.toml", "agent.data_dir = 'own'");
    let _agent = farm.agent("a");
    for cleaner in ["true", "rm -r own", "find own/agent-scratch -type f -delete"] {
        farm.run_program(cleaner).exits(0);
        farm.run("submit tune shift.toml --fixed --fresh").exits(0);
        let open = farm.run_program("find own data/coordinator -maxdepth 2 -perm /077").stdout;
        assert_eq!(open, "", "{cleaner}");
        assert_eq!(farm.results("last")[0]["attempts"], 1, "{cleaner}");
    }
}

#[test]
fn an_embedded_farm_that_ignores_a_setting_or_is_frozen_says_so() {
    let mut sandbox = Sandbox::new();
    let mut keeper = sandbox.start("dashboard");
    keeper.wait_for_output("dashboard at");
    assert_eq!(sandbox.run("jobs").exits(0).stderr, "");
    sandbox.write("config.toml", "agent.compile_workers = 1");
    sandbox.set_env("OCL_ICD_VENDORS", "elsewhere");
    let notice = sandbox.run("jobs").exits(0).stderr;
    assert_contains(&notice, "running with another config and OCL_ICD_VENDORS");

    let pid = notice.split_once("`kill ").unwrap().1.split_once('`').unwrap().0.parse().unwrap();
    signal(pid, Signal::STOP);
    let frozen = sandbox.run("jobs");
    signal(pid, Signal::CONT);
    assert_contains(frozen.exits(3).stderr, &format!("`kill -CONT {pid}` wakes it"));
    wait_for("it to answer", || (sandbox.run("jobs").code == Some(0)).then_some(()));
}

#[test]
fn limits_bind_submitters_and_not_admins() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "config.toml",
        "[server]\nmax_priority = 5\nmax_timeout = '90s'\nmax_upload_mib = 1",
    );
    let mut farm = Cluster::secured(sandbox);
    let _agent = farm.agent("a");
    ["ann", "bob"].into_iter().for_each(|name| drop(farm.token(name, "--role submitter")));
    let submit = |more: &str| farm.run(&format!("submit tune shift.toml --fixed {more}"));
    for (flags, limit) in [
        ("--priority 6", "max_priority"),
        ("--timeout 1h", "max_timeout"),
        ("--compile-timeout 1h", "max_timeout"),
    ] {
        assert_contains(submit(&format!("{flags} --token-file ann")).exits(2).stderr, limit);
    }
    farm.edit("shift.toml", "\"3s\"", "\"2m\"");
    assert_contains(submit("--token-file ann").exits(2).stderr, "a timeout of 2m");
    submit("--priority 6").exits(0);

    use_array(&farm, 1.0);
    submit("--token-file ann --priority 5").exits(0);
    use_array(&farm, 2.0);
    assert_contains(submit("--token-file ann").exits(2).stderr, "max_upload_mib");
    assert_contains(farm.run("delete last --token-file bob").exits(3).stderr, "is `ann`'s");
    farm.run("delete last --token-file ann").exits(0);
    submit("--token-file ann").exits(0);

    // A default deadline is shortened, and stays so when the limit is lifted by a restart.
    farm.edit("shift.toml", "timeout = \"3s\"", "");
    farm.set_faults("build hang if=MARK_1$");
    farm.run("device drain a").exits(0);
    farm.write("config.toml", "server.max_timeout = '500ms'");
    farm.restart_coordinator();
    farm.detach("tune shift.toml --fixed MARK=1 --token-file ann");
    farm.write("config.toml", "");
    farm.restart_coordinator();
    farm.run("device resume a").exits(0);
    assert_contains(farm.run("wait last").exits(1).stdout, "500ms");
}
