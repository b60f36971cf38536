//! Suites that are installed on the agents.

use std::fs;

use crate::conformance::{add_oclgrind, by_name, column};
use crate::harness::{Cluster, Sandbox, assert_contains, children_of, fixture, wait_for};

fn configure(sandbox: &Sandbox, suite: &str, rest: &str) {
    let folder = sandbox.path(suite);
    sandbox.write("config.toml", format!("[agent.suites.{suite}]\nfolder = {folder:?}\n{rest}"));
}

/// The suite `own`, whose programs talk to the test through files in `flags`.
fn configure_with_flags(sandbox: &Sandbox, workers: u32) {
    let flags = sandbox.path("flags");
    fs::create_dir(&flags).unwrap();
    configure(
        sandbox,
        "own",
        &format!("[agent]\ncompile_workers = {workers}\nwritable = [{flags:?}]"),
    );
}

#[test]
fn each_suite_runs_on_each_driver() {
    let mut sandbox = Sandbox::with_stock_pocl();
    add_oclgrind(&sandbox);
    sandbox.add_system_driver("rusticl");
    sandbox.set_env("RUSTICL_ENABLE", "llvmpipe");
    sandbox.set_env("LP_CL", "1");
    let drivers = ["/pocl/", "/oclgrind/", "/rusticl/"];
    let filter = "^custom@run simple|^api@clretainmemobject|^program@execute@get-global-id$";
    sandbox.run(&format!("submit conformance piglit --filter '{filter}'")).exits(0);
    for driver in drivers {
        let results = by_name(&sandbox, driver);
        assert_eq!(results.values().filter(|result| result["status"] == "pass").count(), 3);
        let subtest = &results["program@execute@get-global-id"]["subtests"][0];
        assert_eq!(subtest["name"], "1D- global_size 4 0 0- local_size 1 0 0");
    }
    sandbox.run("submit conformance clblast --filter '^xcopy$'").exits(0);
    for driver in drivers {
        assert_eq!(column(&by_name(&sandbox, driver), "status"), "xcopy=pass");
    }
    sandbox.run("submit conformance --filter '^event/callbacks-once$'").exits(0);
    for driver in drivers {
        assert_contains(column(&by_name(&sandbox, driver), "status"), "=pass");
    }
    assert_ne!(sandbox.run_program("find data -name 'mesa_shader_cache*'").stdout, "");
}

#[test]
fn a_piglit_test_that_exits_quietly_without_a_result_is_a_crash() {
    let sandbox = Sandbox::with_faults("build exit if=dummy_kernel");
    sandbox.run("submit conformance piglit --filter '^api@clcreatekernel$'").exits(1);
    let result = &by_name(&sandbox, "")["api@clcreatekernel"];
    assert_eq!(result["status"], "crash");
    assert_contains(&result["detail"], "exited with status 0 without a result");
}

#[test]
fn piglit_is_kept_to_the_twin_that_it_can_reach_and_other_programs_get_an_index() {
    let mut sandbox = Sandbox::with_stock_pocl();
    sandbox.set_env("POCL_DEVICES", "pthread pthread");
    configure(&sandbox, "own", "");
    sandbox.write_program(
        "own/index",
        "echo FARM_DEVICE: $FARM_DEVICE_NAME; echo on $FARM_DEVICE_INDEX; exit 1",
    );
    sandbox.write_program("own/silent", "true");
    sandbox.run("submit conformance piglit --filter '^api@clretain'").exits(0);
    assert!(by_name(&sandbox, "/pocl/0").len() > 4 && by_name(&sandbox, "/pocl/1").is_empty());

    let second = sandbox.json("devices")[1]["id"].clone();
    sandbox.run(&format!("submit conformance piglit --on id={second}")).exits(2);
    sandbox.run(&format!("submit conformance own --on id={second}")).exits(1);
    let results = by_name(&sandbox, "/pocl/1");
    assert_eq!(column(&results, "status"), "index=fail silent=not-run");
    assert_contains(&results["index"]["detail"], "on 1");
}

#[test]
fn clblasts_tests_have_a_subtest_for_each_precision() {
    let sandbox = Sandbox::with_faults("build error -11 if=PRECISION_6464");
    sandbox.run("submit conformance clblast --filter '^xcopy$'").exits(1);
    let subtests = by_name(&sandbox, "")["xcopy"]["subtests"].as_array().unwrap().clone();
    let status =
        |name: &str| &subtests.iter().find(|subtest| subtest["name"] == name).unwrap()["status"];
    assert_eq!([status("SCOPY"), status("HCOPY")], ["pass", "skip"]);
    assert_eq!(status("ZCOPY"), "fail");
}

/// The CTS is not packaged, so a script that speaks as its harness does stands in for it.
#[test]
fn only_the_cts_results_file_is_believed() {
    let sandbox = Sandbox::new();
    let name = Sandbox::new().json("devices")[0]["name"].clone();
    configure(&sandbox, "cts", &format!("env = {{ DEVICE = {name} }}"));
    sandbox.write_program("cts/basic/test_basic", &fixture("cts-harness.sh"));
    sandbox.write("cts/basic/data", "");
    sandbox.run("submit conformance cts").exits(1);
    assert_eq!(
        column(&by_name(&sandbox, ""), "status"),
        "basic@bad=fail basic@elsewhere=not-run basic@good=pass basic@no_start=fail \
         basic@quits=crash basic@skipped=skip basic@writes=pass"
    );

    // The farm takes it for a CPU, but the CTS must be given the type that the driver claims.
    let listed = Sandbox::with_faults("name llvmpipe\ndevice gpu");
    configure(&listed, "cts", "env = { DEVICE = 'llvmpipe', TYPE = 'gpu' }\nlist = 'quick.csv'");
    listed.write_program("cts/basic/test_basic", &fixture("cts-harness.sh"));
    listed.write(
        "cts/quick.csv",
        "# few\r\nSome,basic/test_basic g*\r\nCL_DEVICE_TYPE_GPU, Cards, basic/test_basic bad\r\n",
    );
    listed.run("submit conformance cts").exits(0);
    assert_eq!(column(&by_name(&listed, ""), "status"), "cards@bad=skip some@good=pass");
}

#[test]
fn the_cts_spir_program_is_read_from_what_it_prints() {
    let sandbox = Sandbox::new();
    let name = Sandbox::new().json("devices")[0]["name"].clone();
    configure(&sandbox, "cts", &format!("env = {{ DEVICE = {name} }}"));
    sandbox.write_program("cts/spir/test_spir", &fixture("cts-spir.sh"));
    // An earlier run by hand has unpacked it here.
    sandbox.write("cts/spir/good/kernel.cl", "");
    sandbox.run("submit conformance cts").exits(1);
    assert_eq!(
        column(&by_name(&sandbox, ""), "status"),
        "spir@bad=fail spir@good=pass spir@lacking=skip spir@no_spir=skip spir@no_zip=not-run spir@old=skip"
    );
}

#[test]
fn confinement_is_blamed_only_for_a_test_that_passes_where_it_may_write() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "own", "");
    sandbox.write_program("own/writes", "echo > log.txt");
    sandbox.write_program("own/fails", "echo > log.txt; exit 1");
    sandbox.write_program("own/warns", "mkdir ../cache; exit 1");
    sandbox.run("submit conformance own").exits(1);
    let results = by_name(&sandbox, "");
    assert_eq!(column(&results, "status"), "fails=fail warns=fail writes=not-run");
    assert_contains(&results["writes"]["detail"], "log.txt: Permission denied");
}

#[test]
fn only_programs_in_a_configured_folder_run_and_no_shell_reads_their_arguments() {
    let sandbox = Sandbox::new();
    let tests = "tests = { up = ['../outside'], link = ['link'], hangs = ['sleep'], skips = ['skip'], \
                 literal = ['one', '$HOME; *'] }";
    configure(&sandbox, "own", tests);
    sandbox.write_program("outside", "true");
    sandbox.write_program("own/one", "test \"$1\" = '$HOME; *'");
    sandbox.write_program("own/sleep", "sleep 1000");
    sandbox.write_program("own/skip", "exit 77");
    std::os::unix::fs::symlink(sandbox.path("outside"), sandbox.path("own/link")).unwrap();
    sandbox.run("submit conformance own --timeout 2s").exits(1);
    assert_eq!(
        column(&by_name(&sandbox, ""), "status"),
        "hangs=timeout link=not-run literal=pass skips=skip up=not-run"
    );
    assert_contains(sandbox.run("submit conformance cts").exits(2).stderr, "[agent.suites.cts]");
}

#[test]
fn a_class_shares_the_tests_and_each_has_one_result_after_a_restart() {
    let mut farm = Cluster::new(Sandbox::new());
    configure_with_flags(&farm, 1);
    for number in 0..10 {
        farm.write_program(
            &format!("own/t{number}"),
            "touch ../flags/began; until [ -e ../flags/go ]; do sleep 0.05; done",
        );
    }
    let _agents = [farm.agent("one"), farm.agent("two")];
    let job = farm.detach("conformance own");
    wait_for("a test to begin", || farm.path("flags/began").exists().then_some(()));
    farm.wait_for_device("one/", "busy");
    farm.wait_for_device("two/", "busy");
    farm.restart_coordinator();
    farm.wait_for_device("one/", "busy");
    farm.wait_for_device("two/", "busy");
    farm.write("flags/go", "");
    farm.run(&format!("wait {job}")).exits(0);
    assert_eq!(by_name(&farm, "").len(), 10);
    assert!(!by_name(&farm, "one/").is_empty() && !by_name(&farm, "two/").is_empty());
}

#[test]
fn a_test_is_stopped_while_a_kernel_is_timed_on_the_cpu() {
    let farm = Cluster::new(Sandbox::with_faults("launch hang if=MARK_1"));
    configure_with_flags(&farm, 2);
    farm.write_program(
        "own/waits",
        "echo $$ >../flags/pid; until [ -e ../flags/go ]; do sleep 0.05; done",
    );
    let _agent = farm.agent("one");
    let tests = farm.detach("conformance own");
    let pid: u32 = wait_for("the test", || {
        fs::read_to_string(farm.path("flags/pid")).ok()?.trim().parse().ok()
    });
    let tuning = farm.detach("tune shift.toml --timeout 10m");
    // A shell that is stopped just as it forks waits for its stopped child, in another state.
    let is_stopped = |pid| {
        fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|s| s.contains("(stopped)"))
    };
    wait_for("the test to be stopped", || {
        children_of(pid).into_iter().chain([pid]).any(is_stopped).then_some(())
    });
    farm.run(&format!("cancel {tuning}")).exits(0);
    farm.write("flags/go", "");
    farm.run(&format!("wait {tests}")).exits(0);
}
