//! Wrong kernels that are faster than the right one, and slips in a spec that would let one win.

use farm_data::{Element, random};
use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, assert_contains, by_parameter, fixture, statuses};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().with_one_worker();
    let first_input = Element::Float.read(&random(Element::Float, 1, [-1.0, 1.0], 0));
    sandbox.write("planted.cl", fixture("planted.cl"));
    sandbox.write("planted.toml", fixture("planted.toml"));
    sandbox.edit("planted.toml", "FIRST_INPUT = 0", &format!("FIRST_INPUT = {first_input}"));
    sandbox
}

fn tune(sandbox: &Sandbox, plants: &str, flags: &str) -> Value {
    let job =
        sandbox.json(&format!("submit tune planted.toml --where 'PLANT == 0 || {plants}' {flags}"));
    job["classes"][0]["shapes"][0].clone()
}

#[track_caller]
fn assert_caught(sandbox: &Sandbox, table: &[(i64, &str)]) {
    let results = by_parameter(&sandbox.results("last"), "PLANT");
    for (plant, detail) in table {
        let line = &results[plant];
        assert_eq!(
            (&line["status"], &line["verified"], line.get("time_ms")),
            (&json!("fail"), &json!(false), None),
            "{line}"
        );
        assert_contains(&line["detail"], detail);
    }
}

#[test]
fn wrong_answers_and_stray_accesses_never_win() {
    let sandbox = sandbox();
    let shape = tune(&sandbox, "PLANT <= 16", "");
    assert_eq!(shape["winner"]["parameters"]["PLANT"], 0);
    assert_eq!(
        shape["checks"],
        json!(["other values around its buffers", "other random inputs", "1 other problem"])
    );
    assert_caught(
        &sandbox,
        &[
            (1, "y[0] was not written"),
            (2, "y[255] was not written"),
            (3, "y[7] is NaN"),
            (4, "256 of 256 elements are wrong"),
            (5, "elements are wrong"),
            (6, "y[0]"),
            (7, "past the end of the buffer, at y[256]"),
            (8, "before the start of the buffer, at y[-1]"),
            (9, "past the end of the buffer, at x[259]"),
            (10, "256 of 256 elements are wrong"),
            (11, "it reads outside `x`"),
            (12, "it reads outside `x`"),
            (13, "it reads outside `x`"),
            (14, "it reads outside `k`"),
            (15, "with other random inputs"),
            (16, "(16 of 80 elements are wrong)"),
            (16, ", for N=80"),
        ],
    );
    let report = sandbox.run("status last").exits(0).stdout;
    for part in [
        "fail, first at PLANT=",
        "`farm logs ",
        "dropped PLANT=15: fail: y[0] is 0.0",
        "tried all 17 configurations",
    ] {
        assert_contains(&report, part);
    }
}

/// What the plain C program of a plant's trial prints. It must call the kernel wrong too.
fn in_plain_c(sandbox: &Sandbox, plant: i64) -> String {
    let trial = &by_parameter(&sandbox.results("last"), "PLANT")[&plant]["trial"];
    sandbox.run(&format!("repro last {trial} --out r{plant}")).exits(0);
    let program = format!("sh -c 'cd r{plant} && cc -o repro repro.c -lOpenCL -lm && ./repro'");
    sandbox.run_program(&program).exits(1).stdout
}

#[test]
fn a_changed_input_or_a_skipped_buffer_wins_only_where_the_spec_calls_it_scratch() {
    let sandbox = sandbox();
    let shape = tune(&sandbox, "PLANT in [17, 23]", "");
    assert_eq!(shape["winner"]["parameters"]["PLANT"], 0);
    let faults = [(17, "it changes the input `x`"), (23, "order[0] is 0, expected 1")];
    assert_caught(&sandbox, &faults);
    for (plant, fault) in faults {
        assert_contains(in_plain_c(&sandbox, plant), fault);
    }

    for name in ["x", "order"] {
        let key = format!("name = \"{name}\",");
        sandbox.edit("planted.toml", &key, &format!("{key} scratch = true,"));
    }
    tune(&sandbox, "PLANT in [17, 23]", "");
    assert_eq!(statuses(&by_parameter(&sandbox.results("last"), "PLANT")), ["pass"; 3]);
    sandbox.edit("planted.toml", "output = true", "output = true, scratch = true");
    assert_contains(sandbox.run("submit tune planted.toml").exits(2).stderr, "cannot be scratch");
}

#[test]
fn a_large_input_that_is_changed_on_a_gpu_never_wins_even_if_the_device_sees_nothing() {
    for (faults, is_dropped) in [("", false), ("launch noop if=kernel=farm_differs", true)] {
        let sandbox = Sandbox::with_faults(&format!("device gpu\n{faults}")).with_one_worker();
        sandbox.write(
            "k.cl",
            "kernel void k(global int *in, global int *out) { *out = in[5]; in[99999] += SPOIL; }",
        );
        sandbox.write(
            "k.toml",
            "source = 'k.cl'\nkernel = 'k'\nglobal = [1]\nparameters.SPOIL = [1, 0]
            args = [{ name = 'in', type = 'int', size = 100000, fill = 3 },
                { name = 'out', type = 'int', size = 1, expect = 3 }]",
        );
        let shape = &sandbox.json("submit tune k.toml")["classes"][0]["shapes"][0];
        assert_eq!(shape["winner"]["parameters"]["SPOIL"], 0);
        assert_eq!(shape["dropped"][0].is_object(), is_dropped, "{shape}");
        let reason = &by_parameter(&sandbox.results("last"), "SPOIL")[&1]["reason"];
        assert_eq!(reason["kind"], "changed-input");
        assert_eq!(reason["place"], json!({ "buffer": "in", "index": 99999 }));
    }
}

#[test]
fn buffers_that_change_places_are_compared_by_their_last_names() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write(
        "k.cl",
        "kernel void next(global const int *from, global int *to) { *to = *from + 1; }
        kernel void next_plainly(global const int *from, global int *to) { *to = 1 + *from; }
        kernel void spoil(global int *any) { *any = 77; }",
    );
    let round = "{ kernel = 'next', global = [1] }, { swap = ['state', 'spare'] }";
    let spec = format!(
        "source = 'k.cl'\nparameters.SPOIL = [0, 1]
        args = [{{ name = 'state', type = 'int', size = 1, fill = 4, output = true }},
            {{ name = 'spare', type = 'int', size = 1 }}]
        steps = [{{ repeat = 3, steps = [{round}] }},
            {{ kernel = 'spoil', global = [1], args = ['spare'], when = 'SPOIL' }}]
        reference.steps = [{{ repeat = 3, steps = [{}] }}]",
        round.replace("'next'", "'next_plainly'")
    );
    sandbox.write("k.toml", spec);
    sandbox.run("submit tune k.toml").exits(0);
    let results = by_parameter(&sandbox.results("last"), "SPOIL");
    assert_eq!(statuses(&results), ["pass", "fail"]);
    assert_contains(&results[&1]["detail"], "spare[0] is 77, expected 6");
}

/// The right kernel runs first in the one worker, and leaves what 24 needs.
#[test]
fn what_is_left_in_local_or_private_memory_lets_no_kernel_pass() {
    let sandbox = sandbox();
    let shape = tune(&sandbox, "24 <= PLANT <= 26", "");
    assert_eq!(shape["winner"]["parameters"]["PLANT"], 0);
    assert_caught(&sandbox, &[(24, "y[0] is NaN"), (25, "in unwritten local"), (26, "is NaN")]);
    assert_contains(in_plain_c(&sandbox, 24), "y[0] is nan");
}

#[test]
fn what_an_earlier_job_left_in_a_programs_variable_lets_no_kernel_pass() {
    let farm = Cluster::new(Sandbox::new().with_one_worker());
    let _agent = farm.agent("a");
    farm.write(
        "k.cl",
        "global int kept;
        kernel void k(global int *out, int sets) { if (sets) kept = 42; *out = kept; }",
    );
    farm.write(
        "k.toml",
        "source = 'k.cl'\nkernel = 'k'\nglobal = [1]\noptions = '-cl-std=CL2.0'
        problem.SETS = 1\nrun_time = ['SETS']\nparameters.IDLE = [0]
        args = [{ name = 'out', type = 'int', size = 1, expect = 42 },
            { name = 'sets', type = 'int', value = 'SETS' }]",
    );
    farm.run("submit tune k.toml").exits(0);
    let report = farm.run("submit tune k.toml --shape SETS=0").exits(1).stdout;
    assert_contains(report, "out[0] is 0, expected 42");
}

#[test]
fn a_configuration_is_one_finalist_in_whichever_order_a_spec_lists_its_parameters() {
    let sandbox = Sandbox::new().with_one_worker();
    for parameters in ["MARK = [0]\nIDLE = [1]", "IDLE = [1]\nMARK = [0]", "MARK = [0]"] {
        sandbox
            .write("shift.toml", fixture("shift.toml").replace("MARK = [0, 1, 2, 3]", parameters));
        let shape = &sandbox.json("submit tune shift.toml")["classes"][0]["shapes"][0];
        assert_eq!(shape["finalists"].as_array().unwrap().len(), 1, "{shape}");
    }
}

#[test]
fn races_and_uninitialised_memory_are_caught_by_another_hosts_oclgrind() {
    let farm = Cluster::new(sandbox().with_oclgrind());
    farm.write("without.toml", "agent.oclgrind = 'none'\nagent.compile_workers = 1");
    let _tuner = farm.agent("a --config without.toml");
    assert_contains(
        farm.run("submit tune planted.toml --sanitize").exits(2).stderr,
        "needs an agent that has Oclgrind",
    );
    farm.write("faults/other", "name another-model");
    farm.write(
        "with.toml",
        format!("agent.drivers.pocl.env.POCL_FAULTS = {:?}", farm.path("faults/other")),
    );
    let _sanitizer = farm.agent("b --config with.toml");

    let shape = tune(&farm, "18 <= PLANT <= 21 || PLANT == 27", "--sanitize --on host=a");
    assert_eq!(shape["winner"]["parameters"]["PLANT"], 0);
    assert_contains(&shape["checks"], "Oclgrind for N=256");
    assert_caught(
        &farm,
        &[
            (18, "Write-write data race at global memory, in kernel `twice` at line 24"),
            (19, "data race at local memory"),
            (20, "Uninitialized value"),
            (21, "Invalid read of size 4"),
            (27, "data race at local memory"),
        ],
    );
    assert_eq!(farm.json("status last")["classes"][0]["devices"], json!(["a/pocl/0"]));

    let again = tune(&farm, "PLANT == 18", "--fresh --on host=a");
    assert_eq!(again["winner"]["parameters"]["PLANT"], 0);
    assert_contains(&again["dropped"][0]["detail"], "in job ");
}

/// The manual states this limit.
#[test]
fn a_mistake_shows_only_if_the_inputs_reach_it() {
    let sandbox = sandbox();
    assert_eq!(tune(&sandbox, "PLANT == 22", "")["winner"]["parameters"]["PLANT"], 22);
    sandbox.edit("planted.toml", "fill = \"random\"", "fill = \"random\", range = [0, 100]");
    assert_eq!(tune(&sandbox, "PLANT == 22", "")["winner"]["parameters"]["PLANT"], 0);
}

#[test]
fn a_check_that_proves_nothing_leaves_the_job_unverified_and_says_why() {
    for (from, to, why) in [
        (", fill = \"random\"", "", "all zeros"),
        ("fill = \"random\"", "fill = 0", "the right answer for `y` is all zeros"),
        ("fill = \"random\"", "fill = 3e38", "no finite value"),
        ("checks =", "tolerance.absolute = 5\nchecks =", "so wide that zeros pass for `y`"),
    ] {
        let sandbox = sandbox();
        sandbox.edit("planted.toml", from, to);
        let report = sandbox.run("submit tune planted.toml --fixed").exits(1).stdout;
        assert_contains(&report, why);
        assert_contains(&report, "winner (unverified)");
        assert_eq!(sandbox.results("last")[0]["verified"], false);
        sandbox.run("best twice").exits(1);
    }
}

#[test]
fn an_argument_of_another_type_is_refused_by_the_source_or_by_the_driver() {
    let sandbox = Sandbox::new();
    sandbox.edit("shift.toml", "type = \"float\"\nvalue = 0.5", "type = \"int\"\nvalue = 3");
    let refusal = sandbox.run("submit tune shift.toml").exits(2).stderr;
    assert_contains(
        refusal,
        "shift.toml:13:1: `by` is a scalar of type int, but kernel `shift` takes `float by`",
    );

    // Only the driver knows whether it defines this.
    let either = "#ifdef __clang__\nread_only image2d_t from\n#else\nglobal float *from\n#endif";
    sandbox.write("shift.toml", fixture("shift.toml").replace("shift_plainly", "shift"));
    sandbox.write(
        "shift.cl",
        format!("kernel void shift(float by,\n{either}\n, global float *to) {{}}"),
    );
    let report = sandbox.run("submit tune shift.toml").exits(1).stdout;
    assert_contains(report, "argument 2 is a buffer, but the kernel takes an image there");
}

#[test]
fn another_configuration_never_stands_in_for_a_start_that_is_the_reference() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.edit("shift.cl", "+ by;", "+ by + (MARK == 1);\n#if MARK == 0\nslip;\n#endif");
    assert_contains(
        sandbox.run("submit tune shift.toml --where 'MARK < 3'").exits(0).stdout,
        "Its own code is the same with both",
    );
    sandbox.edit("shift.toml", "shift_plainly", "shift");
    let report = sandbox.run("submit tune shift.toml").exits(1).stdout;
    assert_contains(&report, "Name values that build in [start]");
    assert!(!report.contains("winner ("), "{report}");
}

#[test]
fn a_job_without_a_pass_names_its_causes() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.edit("shift.toml", "local = [32]", "local = ['30 + MARK % 2']");
    let report = sandbox.run("submit tune shift.toml").exits(1).stdout;
    assert_contains(&report, "4 launch-error, first at MARK=0");
    assert_contains(&report, "2048 is not a multiple of 30");

    sandbox.write("shift.toml", fixture("shift.toml").replace("[problem]", "[problem]\nby = 1"));
    let report = sandbox.run("submit tune shift.toml --trials 1").exits(1).stdout;
    assert_contains(&report, "the macro `by` clashes with the name of an argument");
    assert_contains(&report, "1 build-error, at MARK=0: error: shift.cl:2");
    assert!(!report.contains("/tmp"), "{report}");
}

#[test]
fn slips_in_what_is_compared_or_passed_are_named() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write(
        "k.cl",
        "kernel void k(T w, global float *y, global float *z) {
            int i = get_global_id(0); z[i] = y[i] = i + 1 + 0 * w; }
        kernel void plain(float w, global float *y, global float *z) {
            int i = get_global_id(0); z[i] = y[i] = i + 1; }",
    );
    let spec = "source = 'k.cl'\nkernel = 'k'\nglobal = [64]\nparameters.T = ['int', 'float']
        reference = { kernel = 'plain', global = [64] }
        args = [{ name = 'w', type = 'float', value = 1 },
            { name = 'y', type = 'float', size = 64, output = true }, { name = 'z', type = 'float', size = 64 }]";
    sandbox.write("k.toml", spec);
    let report = sandbox.run("submit tune k.toml").exits(0).stdout;
    assert_contains(
        &report,
        "at T=int: `w` is a scalar of type float, but kernel `k` takes `int w`",
    );

    sandbox.edit("k.toml", "'plain', global = [64]", "'plain', global = [32]");
    assert_contains(
        sandbox.run("submit tune k.toml").exits(1).stdout,
        "but the reference leaves it unwritten",
    );
    sandbox.write("k.toml", format!("options = '-I {{T}}'\n{spec}"));
    assert_contains(sandbox.run("submit tune k.toml").exits(2).stderr, "cannot hold a parameter");
}
