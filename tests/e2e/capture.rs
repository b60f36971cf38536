//! `farm capture`, on small programs in C and PyOpenCL, and what their captures then show.

use std::collections::BTreeMap;
use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::examples::project;
use crate::harness::{FARM, Sandbox, assert_contains, signal};

const BUILD_REPRO: &str = "cc -std=c11 -Wall -Wextra -Werror -o repro repro.c -lOpenCL -lm";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_faults("").with_one_worker();
    let files = project().join("tests/fixtures/capture/.");
    sandbox.run_program(&format!("cp -r '{}' .", files.display())).exits(0);
    sandbox.run_program("cc -Wall -Werror -o app app.c -lOpenCL -lpthread").exits(0);
    sandbox
}

fn summary(sandbox: &Sandbox, capture: &str) -> Value {
    serde_json::from_str(&sandbox.read(&format!("{capture}/summary.json"))).unwrap()
}

/// Replays a capture, and returns its results by name.
#[track_caller]
fn replay(sandbox: &Sandbox, arguments: &str, code: i32) -> BTreeMap<String, Value> {
    sandbox.run(&format!("submit conformance {arguments}")).exits(code);
    let named = |result: Value| (result["name"].as_str().unwrap().to_owned(), result);
    sandbox.results("last").into_iter().map(named).collect()
}

fn with_status<'a>(results: &'a BTreeMap<String, Value>, status: &str) -> Vec<&'a str> {
    results.iter().filter(|(_, own)| own["status"] == status).map(|(name, _)| &**name).collect()
}

#[track_caller]
fn in_plain_c(sandbox: &Sandbox, result: &Value) -> String {
    let folder = format!("repro{}", result["trial"]);
    sandbox.run(&format!("repro last {} --out {folder}", result["trial"])).exits(0);
    sandbox.run_program(&format!("sh -c 'cd {folder} && {BUILD_REPRO} && ./repro'")).stdout
}

#[test]
fn each_way_in_and_each_kind_of_memory_replays_and_a_wrong_built_in_fails_only_its_callers() {
    let sandbox = sandbox();
    sandbox.run_program("cc -Wall -Werror -o loader loader.c").exits(0);
    sandbox.write_program("all", "./app memory && ./loader && ./loader own && umask && exit 7");
    let alone = sandbox.run_program("./all").exits(7);
    let captured = sandbox.run("capture -- ./all").exits(7);
    assert_eq!(captured.stdout, alone.stdout);
    assert_contains(&captured.stderr, "shared_virtual/1: `out` is shared virtual memory");
    assert_eq!(sandbox.mode("all.capture"), 0o700);
    // The capture stands without the program's files.
    sandbox.run_program("rm -r include kernels.cl").exits(0);

    let results = replay(&sandbox, "all.capture", 0);
    let kernels = "after_user_event aliased closed_to_host linked mapped_and_in_host_memory opened \
        out_of_order overlapping own reversed sampled with_offset";
    let expected: Vec<_> = kernels.split(' ').map(|kernel| format!("{kernel}/1")).collect();
    assert_eq!(with_status(&results, "pass"), expected);
    assert_eq!(with_status(&results, "skip"), ["shared_virtual/1"]);
    let suite = sandbox.read("all.capture/suite.toml");
    assert_eq!(suite.matches("expect = ").count(), expected.len(), "{suite}");
    assert!(!suite.contains("tolerance"), "{suite}");
    let arrays = sandbox.path("all.capture/arrays").read_dir().unwrap().count();
    assert!(arrays < suite.matches(".npy").count(), "equal arrays are stored twice");
    assert_contains(in_plain_c(&sandbox, &results["linked/1"]), "right");
    sandbox.run_program("cp -r all.capture nightly").exits(0);
    sandbox.write(
        "app.toml",
        "schedule = '0 2 * * *'\n[[conformance]]\nname = 'own'\nsuite = 'nightly'\nfilter = 'own'",
    );
    sandbox.run("sweep add app.toml").exits(0);
    assert_contains(sandbox.run("sweep run app").exits(0).stdout, "1 pass");

    sandbox.set_faults("source miscompile abs(=>2*abs(");
    let results = replay(&sandbox, "all.capture --filter 'reversed|aliased|sampled'", 1);
    assert_eq!(with_status(&results, "fail"), ["reversed/1"]);
    for words in ["data[0] is", "the largest difference is", "was recorded on pthread"] {
        assert_contains(&results["reversed/1"]["detail"], words);
    }
}

#[test]
fn honest_differences_pass_on_another_driver_and_a_race_is_the_kernels_own() {
    let mut sandbox = sandbox().with_oclgrind();
    sandbox.run("capture --out unstable -- ./app unstable").exits(0);
    sandbox.write("vendors/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
    sandbox.set_env("OCLGRIND_NUM_THREADS", "1");
    let results =
        replay(&sandbox, "unstable --on vendor=oclgrind --filter 'appended|padded|cancelling'", 0);
    assert_eq!(with_status(&results, "pass").len(), 3);

    // Another order is right, and another value is not.
    sandbox.set_faults("source miscompile list[atomic_inc(count)]=>list[169-atomic_inc(count)]");
    let results = replay(&sandbox, "unstable --on vendor=faulty --filter appended", 0);
    assert_contains(in_plain_c(&sandbox, &results["appended/1"]), "right");
    sandbox.set_faults("source miscompile in[get_global_id(0)];=>in[get_global_id(0)]*2;");
    let results = replay(&sandbox, "unstable --on vendor=faulty --filter 'appended|cancelling'", 1);
    assert_contains(&results["appended/1"]["detail"], "list lacks");
    assert_contains(
        &results["cancelling/1"]["detail"],
        "Oclgrind finds no race or stray access in the kernel",
    );

    sandbox.set_faults("source miscompile tile[get_local_id(0)/=>tile[15-get_local_id(0)/");
    let results = replay(&sandbox, "unstable --on vendor=faulty --filter racy", 1);
    assert_contains(&results["racy/1"]["detail"], "the kernel has a fault of its own (Oclgrind: ");
    assert_contains(&results["racy/1"]["reason"], "own-fault");
}

#[test]
fn a_crash_leaves_a_whole_capture_with_the_launch_or_the_build_that_was_running() {
    let sandbox = sandbox();
    for (arguments, is_exact) in
        [("./app queued 2000 700", false), ("--launch 700 ./app steps 2000 700", true)]
    {
        let crashed = sandbox.run(&format!("capture --out crash {arguments}"));
        assert_eq!(crashed.code, None, "{crashed:?}");
        assert_contains(&crashed.stderr, "launch 700 was running");
        assert_eq!(crashed.stderr.contains("`--launch 700` records those too"), !is_exact);
        assert!(summary(&sandbox, "crash")["tests"].as_u64() <= Some(7));
        assert_contains(
            sandbox.read("crash/suite.toml"),
            r#"name = "step", type = "int", value = 700"#,
        );
    }
    let results = replay(&sandbox, "crash", 1);
    assert_eq!(with_status(&results, "crash").len(), 1);

    sandbox.set_faults("build segv if=stepper");
    let crashed = sandbox.run("capture --out crash -- ./app steps 1 0");
    assert_contains(crashed.stderr, "build/1: this build was running");
    assert_eq!(with_status(&replay(&sandbox, "crash", 1), "crash"), ["build/1"]);

    // A signal for the command reaches a program whose driver hangs.
    sandbox.set_faults("launch hold if=stepper");
    let hanging = sandbox.start("capture --out crash -- ./app steps 1 0");
    sandbox.wait_for_hold();
    signal(hanging.pid(), Signal::TERM);
    assert_contains(hanging.finish().stderr, "stepper/1: launch 1 was running");
}

#[test]
fn a_cached_binary_gives_its_source_or_the_reason_why_not() {
    let sandbox = sandbox();
    for _ in ["it builds", "it only loads"] {
        sandbox.run("capture --out cached -- ./app cached").exits(0);
        assert_eq!(summary(&sandbox, "cached")["tests"], 1);
    }
    std::fs::remove_dir_all(sandbox.path("data/capture/programs")).unwrap();
    let captured = sandbox.run("capture --out cached -- ./app cached").exits(0);
    assert_contains(captured.stderr, "stepper/1: the program has loaded it as a binary");
}

#[test]
fn pyopencl_is_captured_through_its_own_loader_and_numpy_reads_the_arrays() {
    let sandbox = sandbox();
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python/bin/python");
    let python = python.display();
    let captured = sandbox.run(&format!("capture -- '{python}' app.py")).exits(0);
    assert_eq!(captured.stdout, "[ 0 -3 -6]\n");
    assert_eq!(with_status(&replay(&sandbox, "python.capture", 0), "pass"), ["scale/1"]);
    let load = "import glob, numpy; print(sorted(int(numpy.load(f)[1]) for f in glob.glob(\"*/arrays/*\")))";
    assert_eq!(sandbox.run_program(&format!("'{python}' -c '{load}'")).stdout, "[-3, 1]\n");
}

#[test]
fn spirv_is_captured_on_mesa() {
    let mut sandbox = sandbox();
    let module = project().join("tests/fixtures/steps/scale.spvasm");
    sandbox
        .run_program(&format!("spirv-as --target-env spv1.0 '{}' -o scale.spv", module.display()))
        .exits(0);
    std::fs::remove_file(sandbox.path("vendors/faulty.icd")).unwrap();
    let has_clover = Path::new("/etc/OpenCL/vendors/mesa.icd").exists();
    sandbox.add_system_driver(if has_clover { "mesa" } else { "rusticl" });
    sandbox.set_env("RUSTICL_ENABLE", "llvmpipe");
    sandbox.set_env("LP_CL", "1");
    sandbox.run("capture -- ./app spirv").exits(0);
    assert_contains(sandbox.read("app.capture/suite.toml"), ".spv");
    assert_eq!(with_status(&replay(&sandbox, "app.capture", 0), "pass"), ["scale/1"]);
}

#[test]
fn bad_input_gets_a_message_and_harms_neither_the_program_nor_a_folder() {
    let mut sandbox = sandbox();
    let idle = sandbox.run("capture --out idle -- sh -c 'echo alone; exit 3'").exits(3);
    assert_eq!(idle.stdout, "alone\n");
    assert_contains(idle.stderr, "launched no OpenCL kernel");
    let ignored = |through: &str| {
        let line = format!("env --ignore-signal=PIPE,HUP {through} grep SigIgn /proc/self/status");
        sandbox.run_program(&line).exits(0).stdout
    };
    assert_eq!(ignored(&format!("'{FARM}' capture")), ignored(""));
    assert_contains(sandbox.run("capture -- ./absent").exits(2).stderr, "./absent: No such file");
    assert!(!sandbox.path("idle").exists() && !sandbox.path("absent.capture").exists());
    assert_contains(
        sandbox.run("capture --out include -- ./app").exits(2).stderr,
        "holds something that is no capture",
    );
    assert_contains(
        sandbox.run("submit conformance ./include").exits(2).stderr,
        "it is no capture",
    );

    let limited = sandbox.run("capture --out small --limit 1KiB -- ./app steps 1 0").exits(0);
    assert_contains(
        limited.stderr,
        "stepper/1: its 2 KiB of arrays would take the capture past the limit",
    );
    let others = sandbox.run("capture --out small --kernel other -- ./app steps 1 0").exits(0);
    assert_contains(others.stderr, "No launch was recorded");

    // The recorder dies, and the program goes on.
    sandbox.write_program("orphan", "kill -KILL $PPID; ./app steps 3 0 && echo fine > ended");
    sandbox.run("capture --out cut -- ./orphan");
    crate::harness::wait_for("the program to end", || sandbox.path("ended").exists().then_some(()));
    assert_contains(sandbox.run("submit conformance cut").exits(2).stderr, "was cut short");
    sandbox.run("capture --out cut -- ./app steps 1 0").exits(0);
    sandbox.edit("cut/suite.toml", "size = 512", "size = 500");
    assert_contains(
        sandbox.run("submit conformance cut").exits(2).stderr,
        "has 500 elements, but its file has 512",
    );
    assert_contains(
        sandbox.run("capture --out cut -- ./app").exits(2).stderr,
        "holds a capture that was changed",
    );

    let mount = "mkdir full && mount -t tmpfs -o size=8k none full";
    let _namespace = sandbox.enter_namespaces("--map-root-user", "--mount", mount);
    let full =
        sandbox.run_program(&format!("'{FARM}' capture --out full/c -- ./app steps 1 0")).exits(0);
    assert_contains(full.stderr, "The disk is too full");
}

#[test]
fn tutorial_leads_from_a_program_to_a_drivers_bug() {
    let sandbox = crate::examples::sandbox();
    sandbox.run_program("cc examples/levels/levels.c -o levels -lOpenCL").exits(0);
    assert_eq!(sandbox.run("capture -- ./levels").exits(0).stdout, "-15.5 became -15\n");
    sandbox.write("vendors/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
    let results = replay(&sandbox, "levels.capture --on vendor=oclgrind", 1);
    assert_eq!(with_status(&results, "fail"), ["quantize/1"]);
    assert_contains(&results["quantize/1"]["detail"], "levels[1] is -16, expected -15");
}
