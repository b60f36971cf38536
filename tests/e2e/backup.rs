//! Backups, and restoring them on another host.

use std::fs;

use crate::harness::{Cluster, Sandbox, assert_contains, by_parameter};

const MARKS: usize = 8;

#[test]
fn backup_of_a_busy_farm_goes_on_from_there_on_another_host() {
    let farm = Cluster::secured(crate::sweeps::sandbox());
    let agent = farm.agent("a");
    farm.token("ann", "--role submitter");
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    farm.set_marks(MARKS);
    // It holds the job open, however fast the rest is.
    farm.hold_marks(MARKS - 1..MARKS);
    let job = farm.detach("tune shift.toml --token-file ann");
    let before = farm.wait_for_results(&job, 3);
    farm.run("backup farm.bak").exits(0);
    assert_eq!(farm.mode("farm.bak"), 0o600);
    let night = farm.json("sweep show night");
    drop(agent);

    let other = crate::sweeps::sandbox();
    for name in ["farm.bak", "ann", "agent.token"] {
        fs::copy(farm.path(name), other.path(name)).unwrap();
    }
    assert_contains(other.run("restore farm.bak").exits(0).stdout, "Next: farm init");
    assert!(other.json("init --address localhost")["agent_token"].is_null());
    let other = Cluster::new(other);
    assert_eq!(other.json("sweep show night"), night);
    assert_eq!(other.json(&format!("status {job}"))["state"], "running");
    let _agent = other.agent("a");
    assert_eq!(other.json(&format!("wait {job} --token-file ann"))["owner"], "ann");
    let after = other.results(&job);
    assert_eq!((&after[..before.len()], by_parameter(&after, "MARK").len()), (&before[..], MARKS));
    let reports = |host: &Sandbox| {
        host.run_program("sh -c 'cat data/coordinator/reports/*/*'").exits(0).stdout
    };
    assert_eq!(reports(&other), reports(&farm));
}

#[test]
fn bad_backup_or_full_folder_is_refused_and_nothing_is_lost() {
    let (origin, other) = (Sandbox::new(), Sandbox::without_drivers());
    origin.run("submit tune shift.toml").exits(0);
    origin.run("backup whole").exits(0);
    let whole = fs::read(origin.path("whole")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    for (bytes, message) in [
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 1], "cut short"),
        (&flipped[..], "damaged"),
        (b"notes", "not a file from `farm backup`"),
    ] {
        other.write("bad", bytes);
        assert_contains(other.run("restore bad --embedded").exits(2).stderr, message);
    }
    other.write("whole", &whole);
    other.run("restore whole --embedded").exits(0);
    assert_contains(other.run("restore whole --embedded").exits(2).stderr, "is not empty");
    assert_eq!(other.results("last"), origin.results("last"));

    origin.run("backup whole --coordinator 127.0.0.1:1").exits(3);
    assert_eq!(fs::read(origin.path("whole")).unwrap(), whole);
}
