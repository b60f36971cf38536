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
fn only_a_buffer_that_is_declared_as_written_may_change_without_a_reference() {
    let sandbox = sandbox();
    sandbox.edit("double.cl", "global const", "global");
    sandbox.edit("double.cl", "SLOPPY;", "SLOPPY; in[get_global_id(0)] = 0;");
    let tune = "submit tune double.json --fixed";
    assert_contains(sandbox.run(tune).exits(1).stdout, "it changes the input `in`");
    sandbox.edit("double.json", "\"Size\": 64", "\"Size\": 64, \"AccessType\": \"ReadWrite\"");
    sandbox.run(tune).exits(0);
}

#[test]
fn wrong_t1_problem_names_the_cause() {
    let sandbox = sandbox();
    for (from, to, message) in [
        ("\"OpenCL\"", "\"CUDA\"", "double.json: its Language is CUDA"),
        ("Threshold", "Treshold", "unknown key `ValidationTreshold` in ReferenceArguments"),
        ("\"CUDA\"", "\"OpenGL\"", "unknown GlobalSizeType `OpenGL`"),
        ("range(2, 5)", "rang(2, 5)", "Values of `GROUP`"),
        (
            "GROUP / 8",
            "GRUOP / 8",
            "double.json: in `not SLOPPY or GRUOP / 8 == 0.5`: undefined name",
        ),
        ("\"BinaryRaw\"", "\"Script\"", "argument `in`: the FillType Script is not supported"),
        ("in.bin", "gone.bin", "argument `in`: cannot read gone.bin"),
        ("\"Size\": 64", "\"Size\": 32", "`in` has 64 elements, but its"),
    ] {
        sandbox.write("double.json", fixture("double.json").replacen(from, to, 1));
        assert_contains(sandbox.run("submit tune double.json").exits(2).stderr, message);
    }
}

#[test]
fn random_ranges_generators_and_vectors_of_three_are_read_as_peers_read_them() {
    let sandbox = Sandbox::new();
    // Each sum is right only if the random value is in [0, 40), and some such value is past 1.
    sandbox.write(
        "k.cl",
        "kernel void k(global const float *random, global const double3 *steps, global double *sum) {
            size_t i = get_global_id(0);
            bool is_wide = fmax(random[0], random[1]) + fmax(random[2], random[3]) > 2;
            sum[i] = steps[i].z + (is_wide && random[i] >= 0 && random[i] < 40);
        }",
    );
    let vector = |name, of_type, more: Value| {
        let mut arg =
            json!({ "Name": name, "Type": of_type, "MemoryType": "Vector", "Size": "ProblemSize" });
        arg.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        arg
    };
    let problem = json!({
        "ConfigurationSpace": { "TuningParameters": [{ "Name": "GROUP", "Values": "[8]" }] },
        "KernelSpecification": {
            "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl", "ProblemSize": 64,
            "GlobalSize": { "X": "ProblemSize[0]" }, "LocalSize": { "X": "GROUP" },
            "Arguments": [
                vector("random", "float", json!({ "FillType": "Random", "FillValue": 40.0 })),
                vector("steps", "double3", json!({ "FillType": "Generator", "DataSource": "i / 2 if i % 3 else 0" })),
                vector("sum", "double", json!({ "Output": 1 })),
            ],
            "ReferenceArguments": [{ "TargetName": "sum", "FillType": "Generator", "DataSource": "1.5 * i + 2" }],
        },
    });
    sandbox.write("k.json", problem.to_string());
    assert_eq!(sandbox.json("submit tune k.json")["classes"][0]["counts"], json!({ "pass": 1 }));
}
