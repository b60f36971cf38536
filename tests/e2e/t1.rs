//! T1 problems in, T4 results out.

use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_contains, fixture};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write("double.json", fixture("double.json"));
    sandbox.write("in.bin", 1.5_f32.to_le_bytes().repeat(128));
    sandbox.write(
        "double.cl",
        "kernel void twice(ushort factor, global const float2 *in, global float2 *out) {
            out[get_global_id(0)] = in[get_global_id(0)] * (float)factor + 0.1f * SLOPPY;
        }",
    );
    sandbox
}

#[test]
fn t1_problem_is_tuned_and_verified_and_written_as_t4() {
    let sandbox = sandbox();
    let job = sandbox.json("submit tune double.json");
    assert_eq!(job["classes"][0]["counts"], json!({ "fail": 1, "pass": 3 }));
    assert_eq!(
        job["classes"][0]["shapes"][0]["start"]["parameters"],
        json!({ "GROUP": 8, "SLOPPY": 0 })
    );

    let file = sandbox.json("export last --format t4");
    let t4: Value = sandbox.read(file[0].as_str().unwrap()).parse().unwrap();
    let results = t4["results"].as_array().unwrap();
    assert_eq!((results.len(), &t4["schema_version"]), (4, &json!("1.0.0")));
    for result in results {
        let (verdict, times) =
            ((&result["invalidity"], &result["correctness"]), &result["times"]["runtimes"]);
        match result["configuration"] == json!({ "GROUP": 4, "SLOPPY": 1 }) {
            true => assert_eq!((verdict, times), ((&json!("correctness"), &json!(0)), &json!([]))),
            false => assert_eq!(
                (verdict, &times[0]),
                ((&json!("correct"), &json!(1)), &result["measurements"][0]["value"])
            ),
        }
    }
}

#[test]
fn wrong_t1_problem_names_the_cause() {
    let sandbox = sandbox();
    for (from, to, message) in [
        ("\"OpenCL\"", "\"CUDA\"", "double.json: its Language is CUDA"),
        ("range(2, 5)", "rang(2, 5)", "Values of `GROUP`"),
        (
            "GROUP / 8",
            "GRUOP / 8",
            "double.json: in `not SLOPPY or GRUOP / 8 == 0.5`: undefined name",
        ),
        ("\"BinaryRaw\"", "\"Script\"", "unknown variant `Script`"),
        ("in.bin", "gone.bin", "argument `in`: cannot read gone.bin"),
        ("\"Size\": 64", "\"Size\": 32", "`in` has 64 elements, but its"),
    ] {
        sandbox.write("double.json", fixture("double.json").replacen(from, to, 1));
        assert_contains(sandbox.run("submit tune double.json").exits(2).stderr, message);
    }
}
