//! How the services start and stop, as systemd sees it.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use crate::harness::{Cluster, FARM, PATIENCE, Sandbox, assert_contains, signal, wait_for};

#[test]
fn services_report_readiness_feed_the_watchdog_and_stop_cleanly() {
    for command in ["coordinator --listen 127.0.0.1:0", "agent --coordinator 127.0.0.1:1"] {
        let mut sandbox = Sandbox::without_drivers();
        let socket = UnixDatagram::bind(sandbox.path("notify")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        sandbox.set_env("NOTIFY_SOCKET", sandbox.path("notify"));
        sandbox.set_env("WATCHDOG_USEC", "400000");
        let line = format!("sh -c 'WATCHDOG_PID=$$ exec {FARM} {command}'");
        let service = crate::harness::Service::start(sandbox.program(&line));
        let hear = |wanted: &str| {
            wait_for(wanted, || {
                let mut message = [0; 64];
                socket.recv(&mut message).unwrap();
                message.starts_with(wanted.as_bytes()).then_some(())
            })
        };
        ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
        signal(service.pid(), Signal::TERM);
        hear("STOPPING=1");
        service.finish().exits(0);
    }
}

/// A farm whose one test runs until the file `go` appears.
fn waiting_farm(settings: &str) -> Cluster {
    let sandbox = Sandbox::new();
    let own = sandbox.path("").display().to_string();
    let script =
        format!("touch {own}flags/started; until test -e {own}flags/go; do sleep 0.1; done");
    for name in ["a", "b", "c", "d", "e", "f"] {
        sandbox.write_program(&format!("tests/{name}"), &script);
    }
    sandbox.write("flags/old", "");
    let config = format!(
        "[agent]\n{settings}\ncompile_workers = 1\nwritable = ['{own}flags']\nsuites.tests.folder = '{own}tests'"
    );
    sandbox.write("config.toml", config);
    Cluster::new(sandbox)
}

fn start_tests(farm: &Cluster) {
    farm.detach("conformance tests");
    wait_for("a test to start", || farm.path("flags/started").exists().then_some(()));
}

#[test]
fn sigterm_lets_the_work_in_hand_finish_and_takes_no_more() {
    let farm = waiting_farm("drain_timeout = '10m'");
    let agent = farm.agent("a");
    start_tests(&farm);
    signal(agent.pid(), Signal::TERM);
    farm.wait_for_device("a/", "drained");
    farm.write("flags/go", "");
    agent.finish().exits(0);
    let results = farm.results("last");
    assert_eq!(results.len(), 2, "a CPU device holds two leases: {results:?}");
    assert!(results.iter().all(|result| result["status"] == "pass" && result["attempts"] == 1));

    let _back = farm.agent("a");
    farm.run("wait last").exits(0);
}

#[test]
fn work_that_outlasts_the_drain_or_a_second_signal_is_handed_back() {
    for (settings, signals) in [("drain_timeout = '100ms'", 1), ("drain_timeout = '10m'", 2)] {
        let farm = waiting_farm(settings);
        let mut agent = farm.agent("a");
        start_tests(&farm);
        signal(agent.pid(), Signal::TERM);
        agent.wait_for_output("signal again");
        if signals == 2 {
            signal(agent.pid(), Signal::TERM);
        }
        agent.finish().exits(0);
        farm.write("flags/go", "");
        let _other = farm.agent("b");
        farm.run("wait last").exits(0);
        let results = farm.results("last");
        assert_eq!(
            results.iter().filter(|it| it["device"].as_str().unwrap().starts_with("b/")).count(),
            6
        );
    }
}

#[test]
fn idle_agent_leaves_and_a_busy_one_stays() {
    let farm = waiting_farm("");
    drop(farm.agent("a"));
    farm.detach("conformance tests");
    let busy = farm.agent("a --idle-exit 2s");
    wait_for("a test to start", || farm.path("flags/started").exists().then_some(()));
    // This one has nobody to work for, and its time is twice as long.
    let idle = farm.run("agent --name b --idle-exit 4s --coordinator 127.0.0.1:1").exits(0);
    assert_contains(idle.stderr, "leaving after 4s without work");
    farm.write("flags/go", "");
    busy.finish().exits(0);
    assert_eq!(farm.json("status last")["state"], "succeeded");
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let sandbox = Sandbox::without_drivers();
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(sandbox.run(&format!("completions {shell}")).exits(0).stdout, "tune-xgemm");
    }
    sandbox.run("man-pages man").exits(0);
    assert_contains(sandbox.read("man/farm-token-create.1"), "\\-\\-expires");
}

#[test]
fn example_config_is_valid_with_every_setting_switched_on() {
    let sandbox = Sandbox::without_drivers();
    let lines = include_str!("../../deploy/config.toml").lines();
    let switched_on =
        lines.filter(|line| !line.starts_with("# ")).map(|line| line.trim_start_matches('#'));
    let config = switched_on.collect::<Vec<_>>().join("\n");
    assert_contains(&config, "\nmax_jobs = ");
    sandbox.write("config.toml", config);
    sandbox.run("completions bash").exits(0);
}
