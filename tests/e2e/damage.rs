//! Damage to a store is named, and nothing is lost or blamed for it silently.

use std::fs;

use farm_model::Digest;

use crate::harness::{Cluster, Sandbox, assert_contains, wait_for};

const STORE: &str = "data/coordinator";

fn flip(sandbox: &Sandbox, file: &str, at: usize) {
    let mut bytes = fs::read(sandbox.path(file)).unwrap();
    bytes[at] ^= 1;
    sandbox.write(file, bytes);
}

#[test]
fn a_store_that_has_lost_records_is_refused_and_a_salvage_revives_no_token() {
    let mut farm = Cluster::secured(Sandbox::new());
    let _agent = farm.agent("a");
    farm.token("ann", "--role submitter");
    farm.run("submit tune shift.toml --fixed").exits(0);
    let log = format!("{STORE}/sled/db");
    let early = fs::read(farm.path(&log)).unwrap();
    for _ in 0..2 {
        farm.run("submit tune shift.toml --fixed").exits(0);
    }
    farm.run("token revoke ann").exits(0);
    farm.token("bob", "--role viewer");
    assert_eq!(farm.json("store check")["jobs"], 3);
    farm.coordinator.kill();

    for (file, contents, message) in [
        ("format", Some(&b""[..]), "format is empty"),
        ("acknowledged", None, "acknowledged is missing or damaged"),
        ("sled/db", Some(b""), "sled/db is empty"),
        ("sled/db", None, "sled/db is missing"),
        ("sled/db", Some(&early), "Jobs number 2 to 3 are among what is lost"),
    ] {
        let file = format!("{STORE}/{file}");
        let whole = fs::read(farm.path(&file)).unwrap();
        fs::remove_file(farm.path(&file)).unwrap();
        contents.map(|bytes| farm.write(&file, bytes));
        let refusal = farm.run("coordinator --listen 127.0.0.1:0").exits(2).stderr;
        [message, "`farm restore`", "farm store salvage"]
            .into_iter()
            .for_each(|part| assert_contains(&refusal, part));
        assert_contains(farm.run(&format!("store check {STORE}")).exits(1).stdout, message);
        assert_eq!(fs::read(farm.path(&file)).ok().as_deref(), contents);
        farm.write(&file, whole);
    }
    assert_contains(farm.run("store salvage").exits(0).stdout, "nothing was changed");

    farm.write(&log, &early);
    farm.write(&format!("{STORE}/reports/night/1.md"), "a lost night");
    let kept_in = farm.json("store salvage")["salvaged"]["kept_in"].as_str().unwrap().to_owned();
    assert_eq!(fs::read(format!("{kept_in}/sled/db")).unwrap(), early);
    assert_eq!(fs::read(format!("{kept_in}/reports/night/1.md")).unwrap(), b"a lost night");
    farm.restart_coordinator();
    assert_contains(farm.run("jobs --token-file ann").exits(3).stderr, "revoked");
    assert_eq!(farm.json("jobs --token-file bob").as_array().unwrap().len(), 1);
    assert_eq!(farm.json("submit tune shift.toml --fixed")["number"], 4);

    farm.coordinator.kill();
    farm.write(&log, "");
    flip(&farm, &format!("{STORE}/tokens"), 40);
    assert_contains(farm.run("store salvage").exits(0).stdout, "all are revoked");
    farm.restart_coordinator();
    farm.run("jobs --token-file bob").exits(3);
}

#[test]
fn no_mix_of_old_and_new_files_revives_a_token() {
    let mut farm = Cluster::secured(Sandbox::new());
    farm.token("ann", "--role submitter");
    let copy = |farm: &Cluster, from: &str, to: &str, names: &[&str]| {
        for name in names {
            farm.run_program(&format!("rm -rf {to}/{name}")).exits(0);
            farm.run_program(&format!("cp -a {from}/{name} {to}/{name}")).exits(0);
        }
    };
    let all = ["sled", "acknowledged", "tokens", "format"];
    ["old/.keep", "new/.keep"].into_iter().for_each(|it| drop(farm.write(it, "")));
    copy(&farm, STORE, "old", &all);
    farm.run("token revoke ann").exits(0);
    farm.coordinator.kill();
    copy(&farm, STORE, "new", &all);
    let refusal = |farm: &Cluster| farm.run("coordinator --listen 127.0.0.1:0").exits(2).stderr;

    for (old, is_refused) in
        [(&["sled", "acknowledged"][..], false), (&["tokens"], false), (&["sled", "tokens"], true)]
    {
        copy(&farm, "new", STORE, &all);
        copy(&farm, "old", STORE, old);
        if is_refused {
            assert_contains(refusal(&farm), "it lacks the last");
            assert_contains(farm.run("store salvage").exits(0).stdout, "all are revoked");
        }
        farm.restart_coordinator();
        assert_contains(farm.run("jobs --token-file ann").exits(3).stderr, "revoked");
        farm.coordinator.kill();
    }
    // After that salvage, not even the whole old log passes for the new store's.
    copy(&farm, "new", STORE, &["sled"]);
    assert_contains(refusal(&farm), "it lacks the last");
    farm.write(&format!("{STORE}/format"), "1");
    assert_contains(refusal(&farm), "it lacks the last");
    farm.run_program(&format!("rm {STORE}/format {STORE}/acknowledged")).exits(0);
    assert_contains(refusal(&farm), "acknowledged is missing");
}

#[test]
fn a_damaged_key_is_named_in_the_store_in_its_backup_and_at_a_restore() {
    let farm = Cluster::secured(Sandbox::new());
    farm.write(&format!("{STORE}/tls/key.pem"), "junk");
    for command in ["store check", "backup farm.bak", "restore farm.bak --data-dir again"] {
        assert_contains(farm.run(command).exits(1).stdout, "tls is damaged: the private key");
    }
}

#[test]
fn a_damaged_source_fails_its_job_and_no_device_and_a_submit_repairs_it() {
    let farm = Cluster::new(Sandbox::new());
    let _agent = farm.agent("a");
    farm.run("device drain a").exits(0);
    let job = farm.detach("tune shift.toml");
    let source = format!("#line 1 \"shift.cl\"\n{}", farm.read("shift.cl"));
    let blob = format!("{STORE}/blobs/{}", Digest::of(source));
    farm.run("backup whole.bak").exits(0);
    flip(&farm, &blob, 100);
    assert_contains(farm.run("backup whole.bak").exits(1).stdout, "whole.bak.damaged");
    farm.run("store check whole.bak").exits(0);
    let finding = format!("is damaged. It is a source of job {job:.8}");
    for command in ["store check", "backup farm.bak", "store check farm.bak"] {
        assert_contains(farm.run(command).exits(1).stdout, &finding);
    }
    farm.run("device resume a").exits(0);
    let report = farm.run(&format!("wait {job}")).exits(1).stdout;
    assert_contains(report, "do not match its digest. Submitting the same files again repairs it");
    assert_eq!(farm.json("devices")[0]["state"], "ready");

    farm.run("submit tune shift.toml --fixed").exits(0);
    ["store check", "backup farm.bak", "store check farm.bak"]
        .into_iter()
        .for_each(|it| drop(farm.run(it).exits(0)));
    flip(&farm, "farm.bak", 200);
    assert_contains(farm.run("store check farm.bak").exits(1).stdout, "cannot be restored");
}

#[test]
fn scheduled_backups_are_rotated_and_leave_other_farms_files_alone() {
    let sandbox = Sandbox::without_drivers();
    let others = ["farm-20200101T000000Z-0f0f0f0f.bak", "farm-mine.bak"];
    for name in others {
        sandbox.write(&format!("backups/{name}"), "");
    }
    let folder = sandbox.path("backups");
    sandbox.write(
        "config.toml",
        format!("server.backup = {{ folder = {folder:?}, schedule = '* * * * * *', keep = 2 }}"),
    );
    let mut farm = Cluster::new(sandbox);
    wait_for("three backups", || {
        (farm.coordinator.printed().stderr.matches("backed up").count() >= 3).then_some(())
    });
    assert_contains(farm.get("metrics", "").1, "farm_last_backup_timestamp_seconds 1");
    farm.coordinator.kill();
    let names = farm.run_program("ls backups").exits(0).stdout;
    let (old, new): (Vec<_>, Vec<_>) =
        names.lines().partition(|it| it.contains("2020") || it.contains("mine"));
    // The kill may have come between a backup and its rotation.
    assert!(old == others && (2..=3).contains(&new.len()), "{names}");
    farm.run(&format!("restore backups/{} --embedded", new[0])).exits(0);
}
