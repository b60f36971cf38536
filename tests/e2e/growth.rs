//! What a farm no longer needs goes, on the coordinator and on its agents.

use std::fs;

use serde_json::json;

use crate::harness::{Cluster, Sandbox, assert_contains, wait_for};

const MIB: usize = 1 << 20;

/// Gives `shift.toml` an input of 1 MiB, whose elements are all this.
pub fn use_array(sandbox: &Sandbox, value: f32) {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({},)}}\n", MIB / 4);
    let data = value.to_le_bytes().repeat(MIB / 4);
    sandbox.write(
        "from.npy",
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &data].concat(),
    );
    let spec = crate::harness::fixture("shift.toml");
    sandbox.write(
        "shift.toml",
        spec.replacen("size = \"COUNT\"\nfill = \"random\"", "file = \"from.npy\"", 1),
    );
}

fn arrays(farm: &Sandbox) -> Vec<fs::Metadata> {
    let blobs = fs::read_dir(farm.path("data/coordinator/blobs")).unwrap().flatten();
    blobs.filter_map(|blob| blob.metadata().ok()).filter(|it| it.len() == MIB as u64).collect()
}

#[test]
fn an_array_is_uploaded_once_and_goes_with_its_last_job() {
    use std::os::unix::fs::MetadataExt;
    let farm = Cluster::new(Sandbox::new());
    let _agent = farm.agent("a");
    use_array(&farm, 1.0);
    farm.run("submit tune shift.toml --on host=nowhere").exits(2);
    assert_eq!(arrays(&farm).len(), 0);

    let first = farm.json("submit tune shift.toml --fixed")["id"].clone();
    let uploaded = arrays(&farm)[0].ino();
    farm.run("device drain a").exits(0);
    let second = farm.detach("tune shift.toml");
    assert_contains(farm.run("delete last").exits(2).stderr, "cancel it first");
    farm.run(&format!("delete {first}")).exits(0);
    farm.run(&format!("status {first}")).exits(2);
    assert_eq!(Vec::from_iter(arrays(&farm).iter().map(MetadataExt::ino)), [uploaded]);
    farm.run("device resume a").exits(0);
    farm.run(&format!("wait {second}")).exits(0);
    farm.run("delete last").exits(0);
    assert_eq!(
        (farm.json("jobs"), farm.json("store check")["files"].clone()),
        (json!([]), json!(0))
    );
    assert_eq!(farm.json("submit tune shift.toml --fixed")["number"], 3);
}

#[test]
fn retention_counts_arrays_and_in_the_end_deletes_jobs_and_nights() {
    let mut farm = Cluster::new(crate::sweeps::sandbox());
    let _agent = farm.agent("a");
    let jobs = [1.0, 2.0, 3.0].map(|value| {
        use_array(&farm, value);
        farm.json("submit tune shift.toml --fixed")["id"].clone()
    });
    farm.write("config.toml", "server.keep_mib = 2");
    farm.restart_coordinator();
    wait_for("retention", || (arrays(&farm).len() == 1).then_some(()));
    farm.wait_for_device("a/", "ready");
    assert_contains(
        farm.run(&format!("retry {}", jobs[0])).exits(2).stderr,
        "submit it again from its files",
    );
    farm.run(&format!("export {} --out winner", jobs[0])).exits(0);

    farm.run("sweep add night.toml").exits(0);
    farm.write("config.toml", "server.delete_after = '1ms'");
    farm.restart_coordinator();
    farm.wait_for_device("a/", "ready");
    (0..3).for_each(|_| drop(farm.run("sweep run night").exits(0)));
    wait_for("the first night to go", || (crate::sweeps::runs(&farm).len() == 2).then_some(()));
    assert!(!farm.path("data/coordinator/reports/night/1.md").exists());
    assert_eq!(farm.json("jobs").as_array().unwrap().len(), 1 + 2 * 2);
    farm.run("store check").exits(0);
}

#[test]
fn forgotten_hosts_stay_forgotten_and_are_not_absent() {
    let mut farm = Cluster::new(crate::sweeps::sandbox());
    let (_staying, leaving) = (farm.agent("a"), [farm.agent("ci-1"), farm.agent("ci-2")]);
    let listed = farm.run("devices").exits(0).stderr;
    assert_contains(listed, "a/faulty/0 and ci-1/faulty/0 are one physical device");
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    assert_contains(farm.run("device forget ci-1").exits(2).stderr, "stop its agent first");
    drop(leaving);
    ["ci-1", "ci-2"].into_iter().for_each(|host| drop(farm.wait_for_device(host, "offline")));
    assert_contains(farm.run("device forget '*'").exits(0).stdout, "forgot 2 devices");
    farm.restart_coordinator();
    assert_eq!(farm.wait_for_device("a/", "ready")["shared_with"], json!([]));
    assert_eq!(farm.json("devices").get(1), None);
    assert_eq!(farm.json("sweep run night")["absent"], json!([]));
}

#[test]
fn a_full_driver_cache_is_replaced() {
    let farm = Cluster::new(Sandbox::new());
    farm.write("config.toml", "agent = { data_dir = 'own', cache_mib = 1 }");
    let [of_first_release, full] = [".cache/pocl/old", "1/home/.cache/big"]
        .map(|name| farm.write(&format!("own/agent-home/{name}"), vec![1; 2 * MIB]));
    let _agent = farm.agent("a");
    wait_for("the cache to go", || (!of_first_release.exists() && !full.exists()).then_some(()));
    farm.run("submit tune shift.toml --fixed").exits(0);
}
