//! Steps and every kind of argument: in tuning and in suites, with exports and repro folders.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_contains, by_parameter, fixture, statuses};

fn with_files(sandbox: Sandbox, names: &str) -> Sandbox {
    for name in names.split(' ') {
        sandbox.write(name, fixture(&format!("steps/{name}")));
    }
    sandbox
}

fn searched(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.results("last").into_iter().filter(|result| result["stage"] == "search").collect()
}

/// What the plain C program of a result prints. It must end as the result did.
fn in_plain_c(sandbox: &Sandbox, result: &Value) -> String {
    let (trial, status) = (&result["trial"], &result["status"]);
    sandbox.run(&format!("repro last {trial} --out r{trial}")).exits(0);
    let build = "cc -std=c11 -Wall -Wextra -Werror -o repro repro.c -lOpenCL -lm";
    let alone = sandbox.run_program(&format!("sh -c 'cd r{trial} && {build} && exec ./repro'"));
    assert_eq!(alone.code, (status != "crash").then_some(i32::from(status == "fail")), "{alone:?}");
    alone.stdout
}

fn exported(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    sandbox.run("export last --out tuned").exits(0);
    let paths = sandbox.path("tuned").read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.display().to_string(), std::fs::read(path).unwrap())).collect()
}

fn ending_in<'a>(files: &'a BTreeMap<String, Vec<u8>>, ending: &str) -> &'a [u8] {
    files.iter().find(|(name, _)| name.ends_with(ending)).expect(ending).1
}

#[test]
fn steps_are_checked_timed_blamed_exported_and_reproduced() {
    let sandbox = with_files(Sandbox::new(), "fold.toml fold.cl tally.cl");
    assert_contains(sandbox.run("submit tune fold.toml").exits(0).stdout, "finish");
    let (narrow, wide): (Vec<_>, Vec<_>) =
        searched(&sandbox).into_iter().partition(|result| result["parameters"]["WIDTH"] == 8);
    assert_eq!(statuses(&by_parameter(&wide, "VICE")), ["pass"]);
    let results = by_parameter(&narrow, "VICE");
    assert_eq!(statuses(&results), ["pass", "fail", "crash", "fail"]);
    assert_contains(&results[&1]["detail"], "at a[1002], in step 3.1 (fold), iteration t=1");
    assert_contains(&results[&2]["detail"], "in step 3.1 (fold), iteration t=1");
    assert_contains(&results[&3]["detail"], "total[2] is 2052, expected 4004");

    let steps = results[&0]["steps"].as_array().unwrap();
    let launches: Vec<_> =
        steps.iter().map(|it| json!([it["step"], it["name"], it["launches"]])).collect();
    assert_eq!(
        json!(launches),
        json!([["3.1", "fold", 4], ["5", "copy a", 1], ["6", "finish", 1]])
    );
    let shares: f64 = steps.iter().map(|step| step["share"].as_f64().unwrap()).sum();
    assert!((shares - 1.0).abs() < 1e-9, "{shares}");
    let winner = &sandbox.json("status last")["classes"][0]["shapes"][0]["winner"];
    assert_eq!(winner["steps"][2]["name"], "finish");

    let files = exported(&sandbox);
    assert_contains(String::from_utf8_lossy(ending_in(&files, "-source2.cl")), "void tally");
    let description: Value = serde_json::from_slice(ending_in(&files, ".json")).unwrap();
    let count = 1000_u64.div_ceil(winner["parameters"]["WIDTH"].as_u64().unwrap());
    assert_eq!(
        description["commands"][2]["args"],
        json!([{ "memory": "b" }, { "memory": "a" }, { "name": "argument3", "type": "int", "value": count }, { "name": "pass", "type": "int", "value": 1 }])
    );

    for (vice, printed) in [(0, "right"), (1, "at a[1002]"), (2, "t=1\n"), (3, "total[2] is 2052")]
    {
        assert_contains(in_plain_c(&sandbox, &results[&vice]), printed);
    }
    let again =
        sandbox.run(&format!("repro --run r{} --json", results[&1]["trial"])).exits(1).json();
    assert_eq!(again["detail"], results[&1]["detail"]);
}

#[test]
fn unwritten_pixel_is_caught_even_where_the_answer_is_the_poison() {
    let sandbox = with_files(Sandbox::new(), "border.toml border.cl");
    sandbox.run("submit tune border.toml").exits(0);
    let results = by_parameter(&searched(&sandbox), "GAP");
    assert_eq!(statuses(&results), ["pass", "fail"]);
    assert_contains(&results[&2]["detail"], "out(2, 0)[0] is 37, expected 165");
    assert_contains(in_plain_c(&sandbox, &results[&0]), "right");
    assert_contains(in_plain_c(&sandbox, &results[&2]), "is 37, expected 165");
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
}

#[test]
fn every_kind_of_argument_reaches_its_kernel() {
    let sandbox = with_files(Sandbox::new(), "kinds.toml kinds.cl");
    let items = [&[1][..], &1.5_f32.to_be_bytes(), &[7], &2.5_f32.to_be_bytes()].concat();
    sandbox.write("items.npy", npy("[('id', '|u1'), ('mass', '>f4')]", "(2,)", &items));
    let pixels: Vec<_> = (0..16_u8).flat_map(|value| f32::from(value).to_le_bytes()).collect();
    sandbox.write("pixels.npy", npy("'<f4'", "(2, 2, 4)", &pixels));
    sandbox.run("submit conformance kinds.toml").exits(1);
    let unusual = BTreeMap::from([
        ("wrong-integer-field", ("fail", "out[1].id is 2, expected 3")),
        ("wrong-unwritten-grey", ("fail", "image(1, 0)[0] is 37, expected 165")),
        ("swapped-differential", ("skip", "no other device class gave an output")),
        ("lacking-alignment", ("skip", "lacks sub-buffers at byte 4, as `odd` is")),
        ("lacking-format", ("skip", "lacks 2-D images of CL_sRGBA and CL_SIGNED_INT32")),
    ]);
    let tests: Vec<_> =
        sandbox.results("last").into_iter().filter(|it| it["stage"] == "test").collect();
    assert_eq!(tests.len(), 13);
    for test in tests {
        let name = test["name"].as_str().unwrap();
        let (status, detail) = unusual.get(name).copied().unwrap_or(("pass", ""));
        assert_eq!(test["status"], status, "{test}");
        assert_contains(&test["detail"], detail);
        if [
            "by-value",
            "transfers",
            "image-in-a-buffer",
            "structs-from-numpy",
            "wrong-integer-field",
        ]
        .contains(&name)
        {
            in_plain_c(&sandbox, &test);
        }
    }
}

/// Of Debian's drivers, Mesa's take SPIR-V: Clover in older releases, and rusticl in newer ones.
#[test]
fn spirv_is_tuned_by_its_constants_and_a_class_without_it_is_skipped() {
    let mut sandbox = with_files(Sandbox::new(), "scale.toml scale.spvasm");
    sandbox.run_program("spirv-as --target-env spv1.0 scale.spvasm -o scale.spv").exits(0);
    let has_clover = std::path::Path::new("/etc/OpenCL/vendors/mesa.icd").exists();
    sandbox.add_system_driver(if has_clover { "mesa" } else { "rusticl" });
    sandbox.set_env("LP_CL", "1");
    sandbox.set_env("RUSTICL_ENABLE", "llvmpipe");
    sandbox.run("submit tune scale.toml").exits(0);
    let on_mesa = |result: &Value| result["model"].as_str().unwrap().starts_with("llvmpipe");
    let results: Vec<_> = searched(&sandbox).into_iter().filter(on_mesa).collect();
    let results = by_parameter(&results, "FACTOR");
    assert_eq!(statuses(&results), ["pass", "fail"]);
    assert_contains(in_plain_c(&sandbox, &results[&2]), "data[0] is 11, expected -14");
    exported(&sandbox);
    let text = sandbox.run_program("sh -c 'spirv-dis tuned/*llvmpipe*.spv'").exits(0).stdout;
    assert_contains(&text, "OpSpecConstant %uint 4294967293");
    assert_contains(&text, "OpSpecConstantTrue");

    // Only the driver can tell the first, and the coordinator knows the second.
    for lacking in ["__opencl_c_images", "OpenCL 3.0"].into_iter().filter(|_| has_clover) {
        sandbox.write("shift.toml", format!("requires = '{lacking}'\n{}", fixture("shift.toml")));
        let report = sandbox.run("submit tune shift.toml --trials 1").exits(0).stdout;
        assert_contains(report, &format!("skipped: the device lacks {lacking}"));
    }
    sandbox.write("shift.toml", format!("requires = '__opencl_c_none'\n{}", fixture("shift.toml")));
    sandbox.run("submit tune shift.toml").exits(1);
}

#[test]
fn an_unwritten_element_never_passes_for_its_answer_in_farm_or_in_plain_c() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write(
        "k.cl",
        "kernel void idle(global void *a) {}\nkernel void greet() { printf(\"hello\\n\"); }",
    );
    let idle = |name: &str, keys: &str| {
        format!(
            "[[test]]\nname = '{name}'\nkernel = 'idle'\nglobal = [1]\nargs = [{{ name = 'a', {keys} }}]\n"
        )
    };
    let tests = [
        idle("as-its-poison", "type = 'uchar', expect = [165]"),
        idle("nan", "type = 'float', expect = [nan]"),
        "[[test]]\nname = 'prints'\nkernel = 'greet'\nglobal = [1]\nstdout = 'goodbye'\n".into(),
        "[[test]]\nname = 'swapped'\nsteps = [{ kernel = 'idle', global = [1], args = ['b'] }, { swap = ['a', 'b'] }]
        args = [{ name = 'a', type = 'float', expect = [0] }, { name = 'b', type = 'float', size = 1, fill = 'poison' }]\n".into(),
    ];
    sandbox.write("s.toml", format!("source = 'k.cl'\n{}", tests.concat()));
    sandbox.run("submit conformance s.toml").exits(1);
    for test in sandbox.results("last") {
        assert_eq!(test["status"], "fail", "{test}");
        sandbox.run(&format!("repro last {0} --out r{0}", test["trial"])).exits(0);
        let program =
            format!("sh -c 'cd r{} && cc -o repro repro.c -lOpenCL -lm && ./repro'", test["trial"]);
        assert!(sandbox.run_program(&program).exits(1).stdout.ends_with("wrong\n"));
    }
}
