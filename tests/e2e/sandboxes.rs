//! The harness itself: however a test starts or ends, it neither hangs nor leaves a process.

use std::process::Command;
use std::time::Duration;

use crate::harness::{Reaper, Sandbox, Service, is_alive, wait_for};

/// Starts a process with no parent, group, session or variable of the test's, and returns its id.
fn start_daemon(sandbox: &Sandbox) -> u32 {
    let line = "sh -c 'setsid env -i sleep 600 & echo $!'";
    sandbox.run_program(line).exits(0).stdout.trim().parse().unwrap()
}

fn wait_for_end(pid: u32) {
    wait_for("the daemon to end", || (!is_alive(pid)).then_some(()));
}

#[test]
fn sandbox_ends_its_own_daemons_and_no_others() {
    let [ending, staying] = [(); 2].map(|()| Sandbox::without_drivers());
    let [own, other] = [&ending, &staying].map(start_daemon);
    drop(ending);
    wait_for_end(own);
    assert!(is_alive(other));
}

#[test]
fn wait_that_has_no_deadline_of_its_own_ends_at_the_tests() {
    let reaper = Reaper::start(Duration::from_secs(1));
    let mut command = Command::new("sleep");
    reaper.adopt(command.arg("100"));
    assert_eq!(command.status().unwrap().code(), None);
}

/// It runs a second copy of itself, with signals ignored, and kills that.
#[test]
fn test_under_nohup_has_children_that_hear_ctrl_c_and_leaves_none_when_killed() {
    let mut sandbox = Sandbox::without_drivers();
    if std::env::var_os("IS_SECOND_COPY").is_some() {
        assert_eq!(sandbox.run_program("sh -c 'kill -INT $$'").code, None);
        println!("daemon {}", start_daemon(&sandbox));
        sandbox.run_program("sleep 600");
        return;
    }
    sandbox.set_env("IS_SECOND_COPY", "1");
    sandbox.set_env("TMPDIR", sandbox.path(""));
    let tests = std::env::current_exe().unwrap();
    sandbox.write_program(
        "copy",
        &format!("trap '' INT HUP; exec '{}' --nocapture test_under_nohup", tests.display()),
    );
    let mut copy = Service::start(sandbox.program("sh copy"));
    let daemon = copy.wait_for_output("daemon ").parse().unwrap();
    assert!(is_alive(daemon));
    copy.kill();
    wait_for_end(daemon);
}
