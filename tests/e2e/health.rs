//! Sick devices and broken drivers: seen, explained, worked around, and taken back when well.

use crate::harness::{Cluster, Sandbox, assert_contains, by_parameter, statuses, wait_for};

#[test]
fn driver_that_aborts_or_hangs_is_shown_broken_and_others_work() {
    for (faults, reason) in [
        ("load abort", "registered more than once"),
        ("list segv", "killed by SIGSEGV during driver start-up"),
        ("load hang", "driver start-up did not end within 10s"),
    ] {
        let sandbox = Sandbox::with_faults(faults);
        sandbox.add_system_driver("pocl");
        let devices = sandbox.json("devices");
        assert_eq!([&devices[0]["state"], &devices[1]["state"]], ["broken", "ready"]);
        assert_contains(&devices[0]["reason"], reason);
        if faults == "load abort" {
            sandbox.run("submit tune shift.toml").exits(0);
            assert_contains(
                sandbox.run("doctor").exits(1).stdout,
                "Give it its own LD_LIBRARY_PATH",
            );
        }
    }
}

#[test]
fn platform_without_a_device_is_no_error() {
    let sandbox = Sandbox::with_faults("list error -1");
    assert_contains(
        sandbox.run("submit tune shift.toml").exits(2).stderr,
        "no OpenCL device was found",
    );
    sandbox.add_system_driver("pocl");
    assert_eq!(sandbox.json("devices").as_array().unwrap().len(), 1);
    assert_contains(sandbox.run("doctor").exits(0).stdout, "no device, which is no error");
}

#[test]
fn missing_loader_driver_and_library_each_say_what_to_do() {
    let mut sandbox = Sandbox::without_drivers();
    assert_contains(sandbox.run("submit tune-xgemm").exits(2).stderr, "pocl-opencl-icd");
    assert_contains(sandbox.run("doctor").exits(1).stdout, "there is no OpenCL driver in");
    sandbox.write("vendors/removed.icd", "libremoved-driver.so\r\n");
    assert_contains(sandbox.run("doctor").exits(1).stdout, "remove the .icd file");
    // The dynamic linker gives up at the first file of that name.
    for name in ["libOpenCL.so.1", "libOpenCL.so"] {
        sandbox.write(&format!("lib/{name}"), "");
    }
    sandbox.set_env("LD_LIBRARY_PATH", sandbox.path("lib"));
    assert_contains(sandbox.run("submit tune-xgemm").exits(2).stderr, "install ocl-icd-libopencl1");
}

#[test]
fn drivers_own_loader_that_lacks_a_library_breaks_that_driver_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("lib/empty.c", "");
    for build in ["-o libgone.so", "-o lib/libOpenCL.so.1 -Wl,--no-as-needed -L. -lgone"] {
        sandbox.run_program(&format!("cc -shared lib/empty.c {build}")).exits(0);
    }
    let own = format!("library = 'libpocl.so.2'\nenv.LD_LIBRARY_PATH = {:?}", sandbox.path("lib"));
    sandbox.write("config.toml", format!("[agent.drivers.own]\n{own}"));
    let report = sandbox.run("doctor").exits(1).stdout;
    assert_contains(&report, "BROKEN: its libOpenCL.so.1 does not load: libgone.so");
    assert_contains(&report, "Devices that are marked ok can be used");
}

#[test]
fn device_whose_every_launch_fails_is_quarantined_and_no_configuration_is_blamed() {
    for (faults, reason) in
        [("launch segv", "killed by SIGSEGV"), ("launch noop", "gave a wrong result")]
    {
        let sandbox = Sandbox::with_faults(faults);
        let report = sandbox.run("submit tune shift.toml").exits(1).stdout;
        assert_contains(&report, "is quarantined: the probe failed");
        assert_contains(&report, reason);
        assert_eq!(statuses(&by_parameter(&sandbox.results("last"), "MARK")), ["not-run"; 4]);
    }
}

#[test]
fn work_moves_to_a_twin_and_the_sick_device_returns_by_itself() {
    let sandbox = Sandbox::with_faults("");
    sandbox.write("well.toml", "[agent.drivers.faulty]\nenv.POCL_FAULTS = 'none'");
    sandbox.set_marks(12);
    let farm = Cluster::new(sandbox);
    let _agents = [farm.agent("sick"), farm.agent("well --config well.toml")];
    farm.set_faults("launch segv");
    farm.run("submit tune shift.toml").exits(0);
    let results = by_parameter(&farm.results("last"), "MARK");
    assert_eq!(statuses(&results), ["pass"; 12]);
    assert!(results.values().all(|result| result["device"] == "well/faulty/0"));
    assert_contains(farm.run("logs last").exits(0).stdout, "on sick/faulty/0");
    assert_contains(&farm.wait_for_device("sick", "quarantined")["reason"], "SIGSEGV");
    farm.run("device probe sick").exits(1);
    farm.set_faults("");
    farm.wait_for_device("sick", "ready");
}

#[test]
fn idle_device_is_probed() {
    let sandbox = Sandbox::with_faults("");
    sandbox.write("config.toml", "agent.probe_interval = '1s'");
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    farm.set_faults("launch error -5");
    assert_contains(&farm.wait_for_device("a", "quarantined")["reason"], "CL_OUT_OF_RESOURCES");
}

#[test]
fn unkillable_worker_quarantines_its_device_but_not_the_agent() {
    let sandbox = Sandbox::with_faults("wait unkillable 15 if=MARK_1$ once");
    sandbox.add_system_driver("pocl");
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    farm.detach("tune shift.toml --on id=a/faulty --timeout 1s");
    assert_contains(&farm.wait_for_device("a/faulty", "quarantined")["reason"], "cannot be killed");
    farm.run("submit tune shift.toml --on id=a/pocl").exits(0);
    farm.wait_for_device("a/faulty", "ready");
}

#[test]
fn drained_device_takes_no_work_even_after_a_restart() {
    let mut farm = Cluster::new(Sandbox::new());
    let _agent = farm.agent("a");
    assert_eq!(farm.json("device drain a/po")[0]["state"], "drained");
    farm.restart_coordinator();
    farm.wait_for_device("a", "drained");
    let job = farm.detach("tune shift.toml");
    let note = || farm.json(&format!("status {job}"))["classes"][0]["note"].clone();
    wait_for("the job to say why it waits", || {
        (note() == "waiting: a/pocl/0 is drained").then_some(())
    });
    assert!(farm.results(&job).is_empty());
    farm.run("device resume a").exits(0);
    farm.run(&format!("wait {job}")).exits(0);
    farm.run("device probe a").exits(0);
    assert_contains(farm.run("device drain b").exits(2).stderr, "no device or host `b`");
}

#[test]
fn new_driver_and_upgrade_are_noticed_and_results_never_mix() {
    let sandbox = Sandbox::without_drivers();
    sandbox.set_faults("version 1.0");
    sandbox.set_marks(2000);
    let farm = Cluster::new(sandbox);
    let _agent = farm.agent("a");
    farm.add_faulty_driver();
    let before = farm.wait_for_device("a/faulty/0", "ready");
    let job = farm.detach("tune shift.toml --strategy exhaustive");
    farm.wait_for_results(&job, 2);

    farm.set_faults("version 2.0");
    farm.add_faulty_driver();
    assert_contains(farm.run(&format!("wait {job}")).exits(1).stdout, "their driver changed");
    let after = farm.wait_for_device("a/faulty/0", "ready");
    assert_eq!([&before["driver"], &after["driver"]], ["1.0", "2.0"]);
    assert_ne!(before["class"], after["class"]);
    farm.run("submit tune shift.toml --trials 3").exits(0);
    assert!(farm.results(&job).iter().all(|result| result["driver"] == "1.0"));
    assert!(
        farm.results("last").iter().all(|r| r["driver"] == "2.0" && r.get("reused_from").is_none())
    );
}
