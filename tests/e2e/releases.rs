//! What earlier releases stored opens whole, and their JSON keeps its fields.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Cluster, Sandbox};

/// `now` may have more fields than `then`.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| keeps(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

fn check(release: &Path, sandbox: Sandbox) {
    fs::copy(release.join("token"), sandbox.path("token")).unwrap();
    let farm = Cluster::new(sandbox);
    let answers = fs::read_to_string(release.join("answers")).unwrap();
    for answer in format!("\n{answers}").split("\n$ ").skip(1) {
        let mut lines = answer.lines();
        let command = lines.next().unwrap();
        let then = lines.map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
        let now = farm.run(&format!("{command} --json")).exits(0).lines().into();
        assert!(keeps(&now, &then), "{command}:\n{now}\nwas\n{then}");
    }
    // These need the stored definitions and sources.
    assert_eq!(farm.json("status last")["classes"][0]["state"], "running");
    let first = farm.json("jobs").as_array().unwrap().last().unwrap()["id"].clone();
    farm.run(&format!("export {first} --out winner")).exits(0);
    farm.run(&format!("repro {first} 1 --out bug")).exits(0);
}

#[test]
fn every_releases_store_and_backup_open_with_the_same_answers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/releases");
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let [unpacked, restored] = [(); 2].map(|()| Sandbox::without_drivers());
        unpacked.run_program(&format!("tar -xzf {:?}", release.join("store.tar.gz"))).exits(0);
        check(&release, unpacked);
        restored.run(&format!("restore {:?}", release.join("backup"))).exits(0);
        check(&release, restored);
    }
}
