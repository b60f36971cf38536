//! A winner's verdict reads the same everywhere, and evidence follows a configuration's code.

use serde_json::Value;

use crate::harness::{Sandbox, assert_contains, fixture};

fn shape(job: &Value) -> &Value {
    &job["classes"][0]["shapes"][0]
}

fn record(job: &Value) -> &Value {
    &shape(job)["winner"]["verification"]
}

fn exported(sandbox: &Sandbox, job: &str, format: &str) -> String {
    let files = sandbox.json(&format!("export {job} --format {format} --out out"));
    sandbox.read(files[0].as_str().unwrap())
}

#[test]
fn a_race_counts_against_its_code_until_that_changes_or_it_is_overruled() {
    let sandbox = Sandbox::new().with_one_worker().with_oclgrind();
    sandbox.write("race.cl", fixture("race.cl"));
    sandbox.write("race.toml", fixture("race.toml").replace("[1, 0]", "[1, 0], SPARE = [7]"));
    let racy = "submit tune race.toml --fixed WAITS=0";
    let unchecked = format!("{racy} --no-sanitize");
    let old = sandbox.json(&format!("{unchecked} --shape N=128"));
    assert_eq!(record(&old)["summary"], "verified; races not checked");
    assert_contains(sandbox.run("best add_first").exits(0).stdout, "verified; races not checked");
    let old = old["id"].as_str().unwrap();

    sandbox.run(&format!("{racy} --shape N=256 --sanitize")).exits(1);
    let status = sandbox.run(&format!("status {old}")).exits(0).stdout;
    for shown in [status, exported(&sandbox, old, "cl"), exported(&sandbox, old, "csv")] {
        assert_contains(&shown, "refuted by another job");
        assert_contains(&shown, "against it: in job ");
    }
    assert_eq!(sandbox.results(old)[0]["verified"], false);
    sandbox.run(&format!("export {old} --format header")).exits(1);
    sandbox.run("best add_first").exits(1);

    let overruled = sandbox.json(&format!("{racy} --shape N=256 --sanitize --overrule WAITS=0"));
    assert_eq!(record(&overruled)["level"], "overruled");
    assert_contains(sandbox.run("best add_first").exits(0).stdout, "overruled by name: ");
    sandbox.run(&format!("{racy} --overrule WAIT=0")).exits(2);

    sandbox.edit(
        "race.toml",
        "WAITS = [1, 0], SPARE = [7] }",
        "SPARE = [7], WAITS = [1, 0] } # new",
    );
    sandbox.edit("race.cl", "    __local", "    // A new line.\n    __local");
    sandbox.edit("race.cl", "turn < 200", "turn < 300");
    assert_contains(sandbox.run(&unchecked).exits(1).stdout, "WAITS=0: fail: in job ");
    sandbox.edit("race.cl", "#endif", "#endif\nbarrier(CLK_LOCAL_MEM_FENCE);");
    assert_eq!(record(&sandbox.json(&unchecked))["level"], "verified");
}

#[test]
fn a_wrong_answer_counts_only_on_its_device_and_where_the_constraints_allow_its_problem() {
    let sandbox = Sandbox::with_faults("name first-model").with_one_worker();
    sandbox.edit("shift.cl", "+ by;", "+ by + (get_global_size(0) == 64);");
    let tune = "submit tune shift.toml --fixed";
    let level =
        |job: &Value| record(&sandbox.json(&format!("status {}", job["id"])))["level"].clone();
    let on_first = sandbox.json(tune);
    sandbox.set_faults("name second-model");
    let on_second = sandbox.json(tune);

    let spec = sandbox.read("shift.toml");
    sandbox.write("checked.toml", format!("checks = [{{ COUNT = 64 }}]\n{spec}"));
    let failed = sandbox.run("submit tune checked.toml --fixed --json").exits(1).json();
    assert_eq!([level(&on_first), level(&on_second)], ["verified", "refuted"]);
    // The trial that `results` lists as failed stands for the check that it failed.
    sandbox.run(&format!("repro {} 1 --out bug", failed["id"])).exits(0);
    assert_contains(sandbox.read("bug/README.txt"), "for COUNT=64");
    sandbox.write("renamed.toml", spec.replace("COUNT", "LENGTH"));
    assert_contains(
        sandbox.run("submit tune renamed.toml --fixed").exits(1).stdout,
        "name it with --overrule",
    );
    sandbox.write("shift.toml", format!("constraints = ['COUNT > 64']\n{spec}"));
    assert_eq!(level(&sandbox.json(tune)), "verified");

    sandbox.run(&format!("delete {}", failed["id"])).exits(0);
    assert_eq!(level(&on_second), "verified");

    sandbox.write("shift.toml", spec);
    sandbox.run(&format!("{tune} --shape COUNT=64 --shape COUNT=2048")).exits(1);
    let passed = sandbox.results("last").into_iter().find(|line| line["status"] == "pass");
    assert_eq!(passed.unwrap()["verified"], false);
    assert_contains(sandbox.run(tune).exits(1).stdout, "for COUNT=64");
}

#[test]
fn a_kernel_that_is_its_own_reference_is_only_unchanged_wherever_it_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.edit("shift.toml", "shift_plainly", "shift");
    sandbox.write("night.toml", "[[benchmark]]\nname = 'own'\nspec = 'shift.toml'");
    sandbox.run("sweep add night.toml").exits(0);
    let commands = ["sweep run night", "status last", "results last", "best shift"];
    let printed = commands.map(|command| sandbox.run(command).exits(0).stdout);
    let files = ["cl", "csv", "t4", "header"].map(|format| exported(&sandbox, "last", format));
    for shown in printed.iter().chain(&files) {
        assert_contains(shown, "answer unchanged from the starting configuration");
    }
    assert_contains(&files[3], "is_verified = 0");
    let line = &sandbox.results("last")[0];
    assert_eq!((&line["verified"], &line["verification"]), (&false.into(), &"unchanged".into()));
}

#[test]
fn a_refused_scrub_and_a_buffer_of_a_tuned_size_are_on_the_record() {
    let sandbox = Sandbox::with_faults("launch error -5 if=kernel=farm_scrub").with_one_worker();
    sandbox.write(
        "k.cl",
        "kernel void k(global int *out, global int *parts) { *out = *parts = 1; }
        kernel void plainly(global int *out, global int *parts) { *parts = *out = 1; }",
    );
    for problem in ["{ M = 1, N = 2 }", "{ N = 2, M = 1 }"] {
        let spec = format!(
            "source = 'k.cl'\nproblem = {problem}\nparameters.PARTS = [2]
            args = [{{ name = 'out', type = 'int', size = 1, output = true }},
                {{ name = 'parts', type = 'int', size = 'PARTS' }},
                {{ name = 'status', type = 'int', size = 1, fill = 7, expect = 7 }},
                {{ name = 'in', type = 'int', size = 1, fill = 'random' }}]
            steps = [{{ kernel = 'k', global = [1], args = ['out', 'parts'] }}]
            reference = {{ kernel = 'plainly', global = [1], args = ['out', 'parts'] }}"
        );
        sandbox.write("k.toml", spec);
        let notes = record(&sandbox.json("submit tune k.toml"))["notes"].to_string();
        assert_contains(&notes, "not checked: reads of unwritten local and private memory");
        assert_contains(&notes, "not checked: `parts`, which the reference writes");
        assert_contains(&notes, "around its buffers, other random inputs");
    }
    // Both specs have the same problem.
    assert_eq!(sandbox.json("best k").as_array().unwrap().len(), 1);
}
