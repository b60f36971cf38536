//! Tuning jobs, from the command to the winner and its export.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, assert_contains, by_parameter, statuses};

fn npy(descr: &str, length: usize, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({length},), }}\n");
    b"\x93NUMPY\x01\x00"
        .iter()
        .copied()
        .chain([header.len() as u8, 0])
        .chain(header.bytes())
        .chain(data)
        .collect()
}

#[test]
fn each_misbehaving_kernel_gets_its_status_and_a_useful_detail() {
    let sandbox = Sandbox::with_stock_pocl();
    sandbox.run("submit tune unruly.toml --results out.jsonl").exits(0);
    let lines: Vec<Value> =
        sandbox.read("out.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let results = by_parameter(&lines, "VICE");
    assert_eq!(
        statuses(&results),
        ["build-error", "pass", "crash", "timeout", "fail", "fail", "fail", "fail", "pass", "pass"]
    );
    for (vice, detail) in [
        (0, "unruly.cl:5:14: use of undeclared identifier 'undeclared'"),
        (2, "killed by SIGSEGV during run"),
        (3, "run did not end within 2s"),
        (4, "out[9] was not written"),
        (5, "out[77] is NaN"),
        (6, "past the end of the buffer, at out[1026]"),
        (7, "before the start of the buffer, at out[-1]"),
    ] {
        assert_contains(&results[&vice]["detail"], detail);
        assert_eq!(results[&vice].get("time_ms"), None);
    }
    assert!(results[&1]["time_ms"].as_f64().unwrap() > 0.0);
    assert_contains(sandbox.run("logs last").exits(0).stdout, "said by a kernel");
}

#[test]
fn every_scalar_type_npy_local_memory_includes_and_options_reach_the_kernel() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write("k/lib/twice.h", "#pragma once\r\nlong twice(long x) { return FACTOR * x; }\r\n");
    sandbox.write(
        "k/mix.cl",
        "\u{feff}#include <twice.h>\n#include \"lib/twice.h\"
        kernel void mix_all(char a, uchar b, short c, ushort d, int e, uint f, long g, ulong h, float i, double j,
                        global const half *halves, global const short *in, local TYPE *shared, global long *out) {
            shared[get_local_id(0)] = in[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            long sum = (long)a + b + c + d + e + f + g + h + (long)(i * j * vload_half(1, halves));
            out[get_global_id(0)] = twice(shared[3 - get_local_id(0)]) + sum;
        }",
    );
    let sum = -1 + 200 - 300 + 60_000 - 5 + 4_000_000_000_i64 - (1 << 40) + (1 << 41) + 15;
    sandbox.write("k/in.npy", npy(">i2", 4, [1_i16, 2, 3, -4].map(i16::to_be_bytes).concat()));
    sandbox
        .write("k/out.npy", npy("<i8", 4, [-8, 6, 4, 2].map(|n| (n + sum).to_le_bytes()).concat()));
    let scalars = [
        ("char", "-1"),
        ("uchar", "200"),
        ("short", "-300"),
        ("ushort", "60000"),
        ("int", "-5"),
        ("uint", "4000000000"),
        ("long", "'-(1 << 40)'"),
        ("ulong", "'2 ** 41'"),
        ("float", "2.5"),
        ("double", "4"),
    ];
    let scalars: String = scalars
        .map(|(kind, value)| format!("{{ name = '{kind}', type = '{kind}', value = {value} }},\n"))
        .concat();
    sandbox.write(
        "k/mix.toml",
        format!(
            "source = 'mix.cl'\nkernel = 'mix_all'\nglobal = [4]\nlocal = [4]\noptions = ['-DFACTOR=2', '-I lib']
            parameters.TYPE = ['int', 'uchar']
            args = [{scalars}
                {{ name = 'halves', type = 'half', size = 2, fill = 1.5 }},
                {{ name = 'in', type = 'short', file = 'in.npy' }},
                {{ name = 'shared', type = 'int', size = 4, local = true }},
                {{ name = 'out', type = 'long', expect = 'out.npy' }},
            ]"
        ),
    );
    let job = sandbox.json("submit tune k/mix.toml");
    assert_eq!(job["classes"][0]["counts"], json!({ "fail": 1, "pass": 1 }));
    assert_eq!(job["classes"][0]["shapes"][0]["winner"]["parameters"], json!({ "TYPE": "int" }));
}

#[test]
fn both_kinds_of_pocl_device_are_tuned_on_one_host() {
    let mut sandbox = Sandbox::with_stock_pocl();
    sandbox.set_env("POCL_DEVICES", "basic pthread");
    let job = sandbox.json("submit tune shift.toml --trials 2");
    let counts = job["classes"].as_array().unwrap().iter().map(|class| &class["counts"]);
    assert!(counts.eq([&json!({ "pass": 2 }); 2]), "{job}");
}

#[test]
fn tolerance_decides_a_near_miss() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.edit("shift.cl", "+ by;", "+ by + MARK * 0.01f;");
    sandbox.edit("shift.toml", "[reference]", "[tolerance]\nabsolute = 0.025\n[reference]");
    sandbox.run("submit tune shift.toml").exits(0);
    assert_eq!(
        statuses(&by_parameter(&sandbox.results("last"), "MARK")),
        ["pass", "pass", "pass", "fail"]
    );
}

#[test]
fn spec_without_a_reference_is_unverified_wherever_it_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("shift.toml", sandbox.read("shift.toml").split("[reference]").next().unwrap());
    assert_contains(sandbox.run("submit tune shift.toml").exits(1).stdout, "winner (unverified)");
    for command in ["jobs", "status last", "results last", "results last --json"] {
        assert_contains(sandbox.run(command).exits(0).stdout, "unverified");
    }
    for (format, label) in [("cl", "// unverified"), ("csv", "unverified"), ("t4", "unverified")] {
        let files = sandbox.json(&format!("export last --format {format}"));
        assert_contains(sandbox.read(files[0].as_str().unwrap()), label);
    }
}

#[test]
fn exported_winner_compiles_alone_and_gives_the_right_answer() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.edit("shift.cl", "+ by;", "+ by + 0 * MARK * COUNT;");
    sandbox.run("submit tune shift.toml").exits(0);
    let files = sandbox.json("export last --out out");
    let launch: Value = sandbox.read(files[1].as_str().unwrap()).parse().unwrap();
    assert_eq!(
        (&launch["global"], &launch["local"], &launch["kernel"]),
        (&json!([2048]), &json!([32]), &json!("shift"))
    );
    // A spec that defines neither macro can build it only if the file does.
    let spec = sandbox.read("shift.toml").replace("shift.cl", files[0].as_str().unwrap());
    sandbox.write("again.toml", spec.replace("COUNT", "SIZE").replace("MARK", "UNUSED"));
    sandbox.run("submit tune again.toml --trials 1").exits(0);
}

#[test]
fn classes_run_at_once_and_twins_share_the_trials() {
    let sandbox = Sandbox::new();
    sandbox.add_faulty_driver();
    sandbox.set_faults("name another-model");
    let sound = "[agent.drivers]\npocl.env.POCL_FAULTS = 'none'";
    sandbox.write("config.toml", sound);
    sandbox.write("one.toml", format!("{sound}\nfaulty.disabled = true"));
    sandbox.set_marks(12);
    let farm = Cluster::new(sandbox);
    let _agents = [farm.agent("a --label rack=7"), farm.agent("b --config one.toml")];
    let job = farm.json("submit tune shift.toml");
    assert!(
        job["classes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|class| &class["counts"])
            .eq([&json!({ "pass": 12 }); 2])
    );
    let devices = |job| {
        BTreeSet::from_iter(
            farm.results(job).iter().map(|r| r["device"].as_str().unwrap().to_owned()),
        )
    };
    assert_eq!(devices("last"), ["a/faulty/0", "a/pocl/0", "b/pocl/0"].map(String::from).into());

    farm.run("submit tune shift.toml --fresh --trials 4 --on label=rack=7,name!=another").exits(0);
    assert_eq!(devices("last"), ["a/pocl/0".to_owned()].into());
    let refusal = farm.run("submit tune shift.toml --on vendor=nobody").exits(2).stderr;
    assert_contains(&refusal, "no device matches `vendor=nobody`");
    assert_contains(&refusal, "b/pocl/0");
}

#[test]
fn measurements_are_reused_only_for_the_same_source_and_problem() {
    let sandbox = Sandbox::new();
    let reused = |flags: &str| {
        sandbox.json(&format!("submit tune shift.toml {flags}"))["classes"][0]["reused"].clone()
    };
    assert_eq!(reused("--trials 3"), 0);
    assert_eq!(reused(""), 3);
    assert_eq!(sandbox.results("last").len(), 4);
    assert_eq!(reused("--shape COUNT=64"), 0);
    assert_eq!(reused("--shape COUNT=64 --shape COUNT=2048 --shape COUNT=128"), 8);
    assert_eq!(reused("--fresh"), 0);
    sandbox.edit("shift.cl", "+ by;", "+ by + 0;");
    assert_eq!(reused(""), 0);
}

#[test]
fn search_starts_from_a_similar_devices_winner() {
    let sandbox = Sandbox::with_faults("name first-model");
    sandbox.set_marks(500);
    sandbox.run("submit tune shift.toml --where 'MARK == 377'").exits(0);
    sandbox.set_faults("name second-model");
    let tried = |flags: &str| {
        sandbox.run(&format!("submit tune shift.toml --trials 2 {flags}")).exits(0);
        Vec::from_iter(by_parameter(&sandbox.results("last"), "MARK").into_keys())
    };
    assert_eq!(tried(""), [0, 377]);
    assert_ne!(tried("--fresh"), [0, 377]);
}

#[test]
fn seeded_search_of_a_billion_combinations_repeats_itself() {
    let sandbox = Sandbox::new();
    let digits: String =
        (0..9).map(|digit| format!("D{digit} = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n")).collect();
    sandbox.edit("shift.toml", "MARK = [0, 1, 2, 3]", &digits);
    sandbox.edit(
        "shift.toml",
        "[problem]",
        "constraints = ['D0 + D8 == 17', 'D3 * D4 == 6']\n[problem]",
    );
    let tried =
        |seed: u32| {
            sandbox
                .run(&format!(
                    "submit tune shift.toml --fresh --strategy random --trials 5 --seed {seed}"
                ))
                .exits(0);
            let results = sandbox.results("last");
            let digit = |result: &Value, name: &str| result["parameters"][name].as_i64().unwrap();
            assert!(
                results.iter().all(|r| digit(r, "D0") + digit(r, "D8") == 17
                    && digit(r, "D3") * digit(r, "D4") == 6)
            );
            BTreeSet::from_iter(results.iter().map(|result| result["parameters"].to_string()))
        };
    let first = tried(1);
    assert_eq!((first.len(), &first), (5, &tried(1)));
    assert_ne!(first, tried(2));
    let timed = sandbox.json("submit tune shift.toml --budget 1s");
    assert!(timed["classes"][0]["elapsed_ms"].as_u64().unwrap() >= 1000);
}

#[test]
fn csv_keeps_text_as_text() {
    let sandbox = Sandbox::with_faults("name =cmd(),\"x\"");
    sandbox.run("submit tune shift.toml").exits(0);
    let file = sandbox.json("export last --format csv --out out");
    let mut table = csv::Reader::from_path(sandbox.path(file[0].as_str().unwrap())).unwrap();
    assert_eq!(table.headers().unwrap().iter().next_back(), Some("MARK"));
    let models: Vec<_> = table.records().map(|row| row.unwrap()[2].to_owned()).collect();
    assert_eq!(models, ["'=cmd(),\"x\""; 4]);
}
