//! `farm reduce`, with C-Vise and the fault driver.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Sandbox, assert_contains, signal};

const KERNEL: &str = "int unused(int x) { return x + 1; }
kernel void times(global const int *in, global int *out) {
    out[get_global_id(0)] = in[get_global_id(0)]*7;
}
";
const SPEC: &str = r#"source = "times.cl"
kernel = "times"
global = [256]
local = [16]
parameters = { UNREAD = [1] }
args = [
    { name = "in", type = "int", size = 256, fill = "i + 1" },
    { name = "out", type = "int", size = 256, expect = "7 * (i + 1)" },
]"#;

/// Its one job has failed on the driver `faulty`, in trial 1.
fn after_failure(faults: &str) -> Sandbox {
    let sandbox = Sandbox::with_faults(faults).with_oclgrind();
    sandbox.write("times.cl", KERNEL);
    sandbox.write("times.toml", SPEC);
    sandbox.run("submit tune times.toml").exits(1);
    sandbox
}

#[test]
fn wrong_result_stays_the_drivers_own_and_ctrl_c_keeps_the_best() {
    let sandbox = after_failure("source miscompile *7=>*8");
    sandbox.write("vendors/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
    sandbox.wait_for_device("", "ready");
    let mut reducing = sandbox.start("reduce last 1 --out bug --json");
    reducing.wait_for_output("Oclgrind finds no race");
    let is_smaller = |line: &str| {
        line.split(' ').next().unwrap().parse().is_ok_and(|bytes: usize| bytes < KERNEL.len())
    };
    crate::harness::wait_for("a smaller kernel", || {
        reducing.printed().stderr.lines().any(is_smaller).then_some(())
    });
    signal(reducing.pid(), Signal::INT);
    let reduced = reducing.finish().exits(130).json();
    assert_contains(reduced["passes_on"].to_string(), "Oclgrind");

    let (kernel, report) = (sandbox.read("bug/kernel.cl"), sandbox.read("bug/REPORT.md"));
    assert!(kernel.contains("*7") && !kernel.contains("unused"), "{kernel}");
    for words in ["global size [16]", "fail: out[0] is 8", "It passes on Oclgrind", "(build "] {
        assert_contains(&report, words);
    }
    assert_eq!(sandbox.run("repro --run bug --json").exits(1).json()["reproduced"], true);
    sandbox.run("repro --run bug --on vendor=oclgrind").exits(0);
    assert_eq!(sandbox.json("jobs").as_array().unwrap().len(), 1);
}

#[test]
fn crash_shrinks_with_no_other_device_and_the_report_says_so() {
    let sandbox = after_failure("build segv if=unused");
    sandbox.write("config.toml", "agent.oclgrind = '/nowhere'");
    let reduced = sandbox.json("reduce last 1 --out bug --budget 12s");
    assert_eq!((&reduced["status"], &reduced["passes_on"]), (&"crash".into(), &Value::Null));
    assert!(sandbox.read("bug/kernel.cl").contains("unused"));
    assert_contains(
        sandbox.read("bug/REPORT.md"),
        "NOT SHOWN to pass elsewhere: the farm has no other device class",
    );

    sandbox.set_faults("");
    assert_contains(
        sandbox.run("reduce last 1").exits(1).stderr,
        "does not end in `crash` again, but in: pass",
    );
}

#[test]
fn answer_that_depends_on_an_open_local_size_is_not_laid_on_the_driver() {
    let sandbox = Sandbox::new();
    sandbox.write("times.cl", KERNEL.replace("out[get_global_id", "out[get_group_id"));
    sandbox.write("times.toml", SPEC.replace("local = [16]", ""));
    sandbox.run("submit tune times.toml").exits(1);
    assert_contains(
        sandbox.run("reduce last 1 --out bug --budget 1s").exits(0).stdout,
        "each driver chooses its own local size",
    );
    assert_contains(
        sandbox.read("bug/REPORT.md"),
        "# A wrong result, NOT SHOWN to be the driver's fault",
    );
}

#[test]
fn undefined_arithmetic_is_not_laid_on_the_driver() {
    let sandbox = Sandbox::new().with_one_worker().with_oclgrind();
    sandbox.write("times.toml", SPEC.replace("256", "16"));
    for (value, fault) in [
        ("((int2)(7) / (int2)(1, in[0] - 1)).x", "division by zero"),
        ("in[1] * 0x40000000", "signed overflow"),
        ("in[1] * 1e10f", "conversion out of range"),
    ] {
        sandbox.write("times.cl", KERNEL.replace("in[get_global_id(0)]*7", value));
        sandbox.run("submit tune times.toml").exits(1);
        let mut reducing = sandbox.start(&format!("reduce last 1 --out '{fault}' --budget 1s"));
        reducing.wait_for_output("valid kernel");
        assert_contains(
            reducing.printed().stderr,
            &format!(
                "a fault of its own. Oclgrind: Undefined {fault}, in kernel `times` at line 3"
            ),
        );
    }
}

#[test]
fn a_drivers_bug_in_a_kernel_that_reads_an_image_is_not_laid_on_the_kernel() {
    let sandbox =
        Sandbox::with_faults("source miscompile *7=>*8").with_one_worker().with_oclgrind();
    sandbox.write(
        "times.cl",
        "kernel void times(read_only image2d_t in, global int *out) {
            const int i = get_global_id(0);
            out[i] = read_imagei(in, (int2)(i / 4, 0))[i % 4]*7 / (get_image_height(in) << 32);
        }",
    );
    let image = "image = { size = [4, 1], order = 'RGBA' }, fill";
    sandbox.write("times.toml", SPEC.replace("size = 256, fill", image).replace("256", "16"));
    sandbox.run("submit tune times.toml").exits(1);
    sandbox.start("reduce last 1 --out bug --budget 1s").wait_for_output("Oclgrind finds no race");
}

#[test]
fn repro_runs_what_its_folder_holds() {
    let sandbox = after_failure("source miscompile *7=>*8");
    sandbox.run("repro last 1 --out bug").exits(0);
    let (kernel, run) = (sandbox.read("bug/kernel.cl"), |code| {
        sandbox.run("repro --run bug --json").exits(code).json()
    });
    assert_eq!(run(1)["reproduced"], true);
    sandbox.write("bug/kernel.cl", "");
    assert_eq!(run(1)["reproduced"], false);
    sandbox.write("bug/kernel.cl", kernel.replace("*7", "* 7"));
    assert_eq!(run(0)["edited"][0], "kernel.cl");

    sandbox.write("bug/kernel.cl", kernel);
    for name in ["buffer0.input", "buffer1.expected"] {
        sandbox.write(&format!("bug/{name}"), [0; 1024]);
    }
    assert_eq!(run(0)["status"], "pass");
    std::fs::remove_file(sandbox.path("bug/kernel.cl")).unwrap();
    assert_contains(sandbox.run("repro --run bug").exits(2).stderr, "kernel.cl");
}
