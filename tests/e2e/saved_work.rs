//! What a search on a GPU saves itself: reading large outputs back, and compiling or timing the
//! same code again. None of it may change a verdict.

use std::collections::HashSet;

use crate::harness::{Cluster, Sandbox, assert_contains, by_parameter, statuses};

/// Its output has 400,000 bytes. SLIP spoils one element by a little more than is tolerated.
fn large(faults: &str) -> Sandbox {
    let sandbox = Sandbox::with_faults(&format!("device gpu\n{faults}")).with_one_worker();
    sandbox.write(
        "large.cl",
        "kernel void large(global float *out) {
            size_t i = get_global_id(0);
            out[i] = i != 99999 || SLIP < 1 ? 1 + SLIP * 5e-4f : SLIP == 1 ? 1.0011f : NAN;
        }",
    );
    sandbox.write(
        "large.toml",
        "source = 'large.cl'\nkernel = 'large'\nglobal = [100000]\nparameters.SLIP = [0, -1, 1, 2]
        tolerance = { absolute = 1e-3, relative = 0 }
        args = [{ name = 'out', type = 'float', size = 100000, expect = 1 }]",
    );
    sandbox
}

#[test]
fn one_wrong_element_of_a_large_output_fails_even_if_the_devices_checker_does_nothing() {
    for faults in ["", "launch noop if=kernel=farm_check", "build error -11 if=farm_check"] {
        let sandbox = large(faults);
        sandbox.run("submit tune large.toml").exits(0);
        let results = by_parameter(&sandbox.results("last"), "SLIP");
        assert_eq!(statuses(&results), ["pass", "pass", "fail", "fail"], "{faults}");
        assert_contains(&results[&1]["detail"], "out[99999] is 1.0011");
    }
}

#[test]
fn the_search_reads_no_large_output_back_but_no_winner_rests_on_the_devices_check() {
    let sandbox = large("read garble if=bytes=400000$");
    let job = sandbox.run("submit tune large.toml --where 'SLIP < 1' --json").exits(1).json();
    let all = sandbox.run("results last --all --json").lines();
    let searched: Vec<_> = all.iter().filter(|it| it["stage"] == "search").collect();
    assert_eq!(searched.len(), 2);
    searched
        .iter()
        .for_each(|it| assert_contains(&it["detail"], "passed at first, and was then dropped"));
    assert!(job["classes"][0]["shapes"][0]["winner"].is_null());
}

/// IDLE changes nothing in the code.
fn sized(sandbox: &Sandbox) {
    sandbox.write(
        "sized.cl",
        "kernel void sized(global int *out) { for (int i = 0; i < STEP; i++) out[get_global_id(0)] = 7 + 0 * IDLE; }",
    );
    sandbox.write(
        "sized.toml",
        "source = 'sized.cl'\nkernel = 'sized'\nglobal = ['N']\nlocal = [1]\nproblem.N = 4\nrun_time = ['N']
        parameters = { STEP = [1, 2], IDLE = [0] }\nargs = [{ name = 'out', type = 'int', size = 'N', expect = 7 }]",
    );
}

#[test]
fn a_later_job_and_another_shape_compile_nothing_until_the_driver_changes() {
    let farm = Cluster::new(Sandbox::with_faults("device gpu").with_one_worker());
    sized(&farm);
    let mut agent = farm.agent("a");
    farm.run("submit tune sized.toml").exits(0);
    // Only a build from source shows the driver this text.
    let refusal = "device gpu\nbuild error -11 if=void_sized";
    farm.set_faults(refusal);
    let job = farm.json("submit tune sized.toml --fresh --shape N=8 --shape N=9");
    assert_eq!(job["classes"][0]["counts"]["pass"], 4);

    agent.kill();
    farm.set_faults(&format!("{refusal}\nversion 99"));
    let _agent = farm.agent("a");
    let job = farm.run("submit tune sized.toml --on driver=99 --json").exits(1).json();
    assert_eq!(job["classes"][0]["counts"].get("pass"), None);
}

#[test]
fn shapes_try_the_same_configurations_within_their_own_counts() {
    let sandbox = Sandbox::new().with_one_worker();
    sized(&sandbox);
    sandbox.edit("sized.toml", "STEP = [1, 2]", "STEP = 'range(1, 1000)'");
    let shapes = "--shape N=1 --shape N=2 --shape N=3";
    sandbox.run(&format!("submit tune sized.toml --strategy random --trials 4 {shapes}")).exits(0);
    let results = sandbox.results("last");
    let steps: HashSet<_> = results.iter().map(|it| it["parameters"]["STEP"].as_i64()).collect();
    assert_eq!((results.len(), steps.len()), (12, 4));
}

#[test]
fn a_run_time_value_in_the_options_is_refused() {
    let sandbox = Sandbox::new();
    sized(&sandbox);
    sandbox.edit("sized.toml", "run_time", "options = '-DSIZE={N}'\nrun_time");
    assert_contains(sandbox.run("submit tune sized.toml").exits(2).stderr, "`N` is in the options");
}

#[test]
fn exports_say_that_a_configuration_was_dropped_for_another_shape() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write("k.cl", "kernel void k(global int *out, int n) { *out = n == 2 ? SLIP : 0; }");
    sandbox.write(
        "k.toml",
        "source = 'k.cl'\nkernel = 'k'\nglobal = [1]\nproblem.N = 1\nrun_time = ['N']
        parameters.SLIP = [0, 1]
        args = [{ name = 'out', type = 'int', size = 1, fill = 7, expect = 0 },
                { name = 'n', type = 'int', value = 'N' }]",
    );
    sandbox.run("submit tune k.toml --shape N=1 --shape N=2").exits(0);
    for format in ["csv", "t4"] {
        let files = sandbox.json(&format!("export last --format {format}"));
        let text = sandbox.read(files[0].as_str().unwrap());
        assert_contains(text, "dropped: out[0] is 1, expected 0");
    }
}
