//! Each command that writes a store or a backup is killed at each of its steps, and then run again.

use crate::harness::{Cluster, FARM, Output, Sandbox, assert_contains};
use crate::releases::releases;

/// A step is one of these system calls. `KILL_AT='openat write fsync'` names others, and takes minutes.
const CALLS: &str = "rename renameat renameat2 pwrite64";

fn shell(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run_program(&format!("sh -ec '{script}'")).exits(0).stdout
}

/// The names of all files but sled's, and what a check of `checked` finds.
fn state(sandbox: &Sandbox, checked: &str) -> String {
    let listing = "find . -name sled -prune -o -print | sed s/damaged-[0-9TZ]*/damaged/ | sort";
    sandbox.run(&format!("store check {checked}")).exits(0).stdout + &shell(sandbox, listing)
}

/// `prepare` is a script that undoes the command. Returns what each killed run and its repeat printed.
fn kill_at_each_step(
    sandbox: &Sandbox,
    prepare: &str,
    command: &str,
    checked: &str,
) -> Vec<[Output; 2]> {
    shell(sandbox, prepare);
    sandbox.run(command).exits(0);
    let undisturbed = state(sandbox, checked);
    let mut runs = Vec::new();
    for call in std::env::var("KILL_AT").unwrap_or(CALLS.into()).split(' ') {
        for step in 1.. {
            shell(sandbox, prepare);
            let killed = sandbox.run_program(&format!(
                "strace -qq -o /dev/null -e trace=?{call} -e inject=?{call}:signal=KILL:when={step} '{FARM}' {command}"
            ));
            if killed.code.is_some() {
                killed.exits(0);
                break;
            }
            let again = sandbox.run(command);
            assert_eq!(state(sandbox, checked), undisturbed, "after {call} {step}: {again:?}");
            runs.push([killed, again]);
        }
    }
    assert!(!runs.is_empty(), "{command} was never killed");
    runs
}

fn unpack(release: &str) -> String {
    format!("rm -rf data token*; tar -xzf {:?}", releases().join(release).join("store.tar.gz"))
}

#[test]
fn a_salvage_keeps_as_much() {
    let damage = unpack("0.2.0") + "; rm data/coordinator/acknowledged";
    kill_at_each_step(&Sandbox::without_drivers(), &damage, "store salvage", "data/coordinator");
}

#[test]
fn a_restore_begins_anew() {
    let restore = format!("restore {:?}", releases().join("0.1.0/backup"));
    kill_at_each_step(&Sandbox::without_drivers(), "rm -rf data", &restore, "data/coordinator");
}

#[test]
fn init_shows_an_agents_token_and_migrates_a_store_whole() {
    let sandbox = Sandbox::without_drivers();
    let init = "init --address localhost";
    for [killed, again] in
        kill_at_each_step(&sandbox, "rm -rf data token*", init, "data/coordinator")
    {
        assert_contains(killed.stdout + &again.exits(0).stdout, "paste this token");
    }
    // A kill while sled writes a new store's settings leaves this.
    shell(&sandbox, "rm -rf data token*");
    sandbox.write(
        "data/coordinator/sled/conf",
        "segment_size: 524288\nuse_compression: false\nversion: 0.34\n",
    );
    sandbox.run(init).exits(0);
    // And one while it writes a snapshot leaves this.
    let old = unpack("0.1.0") + "; touch data/coordinator/sled/snap.000000000000DCFD.generating";
    kill_at_each_step(&sandbox, &old, init, "data/coordinator");
}

#[test]
fn a_backup_leaves_the_last_one_whole() {
    let farm = Cluster::new(Sandbox::without_drivers());
    farm.run("backup farm.bak").exits(0);
    let check = format!("\"{FARM}\" store check farm.bak");
    kill_at_each_step(&farm, &check, "backup farm.bak", "farm.bak");
}
