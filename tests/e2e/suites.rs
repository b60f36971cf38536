//! Users' suites, and the built-in suite against a sound driver and against injected bugs.

use std::collections::{BTreeMap, BTreeSet};

use farm_spec::suite::{Suite, builtin};

use crate::harness::{Cluster, Sandbox, assert_contains};

/// For each area a test, a bug that it must find, and what it then says.
const BUGS: &[(&str, &str, &str)] = &[
    (
        "barrier/local-exchange",
        "source miscompile barrier(CLK_LOCAL_MEM_FENCE)=> if=rotated",
        "fail: out[",
    ),
    (
        "workgroup/device-limit-2d",
        "source miscompile get_local_id(axis)=>(get_local_id(axis)%32) if=mirror",
        "fail: with groups of [64, 64]",
    ),
    ("queue/out-of-order-diamond", "wait-list ignore if=kernel=subtract", "fail: buffer["),
    (
        "event/user-event-holds",
        "wait-list ignore if=kernel=advance",
        "fail: a launch ended before its user event",
    ),
    ("thread/map-on-own-queues", "map deadlock", "timeout: run did not end"),
    ("buffer/copy-rectangle", "rectangle packed", "fail: buffer[15]"),
    (
        "image/linear-filter",
        "source miscompile CLK_FILTER_LINEAR=>CLK_FILTER_NEAREST if=read_between",
        "fail: out[0] is 60, expected 30",
    ),
    (
        "atomic/signed-and-unsigned-extremes",
        "source miscompile atomic_min(out,=>atomic_min((global/**/uint*)out, if=tickets",
        "fail: out[0] is 0, expected -100",
    ),
    (
        "layout/packed-struct",
        "source miscompile __attribute__((packed))=> if=Packed",
        "fail: out[1]",
    ),
    (
        "convert/float-to-int-rounding",
        "source miscompile ##_rte=>##_rtz if=EACH_MODE",
        "fail: out[4] is 3, expected 4",
    ),
    (
        "language/write-to-constant-is-refused",
        "source miscompile overwrite(constant=>overwrite(global if=swizzle",
        "fail: the build succeeded",
    ),
    (
        "math/exp",
        "source miscompile CALL;=>CALL*1.000001f; if=REAL_float",
        "ULP, past the bound of 3",
    ),
    (
        "fp64/sqrt",
        "source miscompile CALL;=>(float)CALL; if=REAL_double",
        "ULP, past the bound of 0.5",
    ),
    (
        "fp16/store-rounding",
        "source miscompile vstore_half_rtp=>vstore_half_rte if=vload_half",
        "fail: out[2] is 2048.0, expected 2050.0",
    ),
    ("printf/integers", "source miscompile %05d=>%5d if=every_item", "on stdout, but it printed"),
    ("link/three-units", "link first-only", "CL_LINK_PROGRAM_FAILURE"),
    ("binary/round-trip", "binary forget", "CL_INVALID_BINARY"),
    ("context/in-turn", "context exhaust 4", "clCreateContext: CL_OUT_OF_HOST_MEMORY"),
];

/// Each test's `status: detail`, by name.
#[track_caller]
fn run(sandbox: &Sandbox, arguments: &str, code: i32) -> BTreeMap<String, String> {
    sandbox.run(&format!("submit conformance {arguments}")).exits(code);
    let text = |result: &serde_json::Value, key: &str| result[key].as_str().unwrap().to_owned();
    let told =
        |result| (text(result, "name"), text(result, "status") + ": " + &text(result, "detail"));
    sandbox.results("last").iter().map(told).collect()
}

fn only<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!("--filter '^({})$'", Vec::from_iter(names).join("|"))
}

#[test]
fn builtin_suite_finds_nothing_on_pocl() {
    let results = run(&Sandbox::with_stock_pocl(), "", 0);
    let with = |status| results.iter().filter(move |(_, told)| told.starts_with(status));
    assert!(with("pass").count() >= 150, "{results:#?}");
    with("skip").for_each(|(_, told)| assert_contains(told, "the device lacks cl_khr_fp16"));
    assert_eq!(with("pass").count() + with("skip").count(), results.len(), "{results:#?}");
}

#[test]
fn each_area_finds_an_injected_bug() {
    let area = |name: &str| name.split('/').next().unwrap().to_owned();
    let areas: BTreeSet<_> =
        Suite::compile(&builtin()).unwrap().tests.iter().map(|test| area(&test.name)).collect();
    assert_eq!(areas, BUGS.iter().map(|(name, ..)| area(name)).collect());

    let sandbox = Cluster::new(Sandbox::with_faults("").with_one_worker());
    let _agent = sandbox.agent("a");
    for (name, bug, expected) in BUGS {
        sandbox.set_faults(bug);
        let timeout = if expected.starts_with("timeout") { "--timeout 2s" } else { "" };
        assert_contains(
            &run(&sandbox, &format!("{} {timeout}", only([*name])), 1)[*name],
            expected,
        );
    }
}

const KERNELS: &str = r#"#include "factor.h"
kernel void scale(global const float *in, local float *row, global float *out, int shift) {
    row[get_local_id(0)] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0) + shift] = FACTOR * row[get_local_id(0)] + OFFSET;
    if (get_global_id(0) == 0) printf("scaled by %d\n", FACTOR);
}
"#;

fn scale_test(name: &str, out: &str, more: &str) -> String {
    let shift = i32::from(name == "overrun");
    format!(
        r#"[[test]]
name = "{name}"
kernel = "scale"
global = [4]
local = [2]
{more}
args = [
    {{ name = "in", type = "float", file = "in.npy" }},
    {{ name = "row", type = "float", size = 2, local = true }},
    {{ name = "out", type = "float", size = 4, {out} }},
    {{ name = "shift", type = "int", value = {shift} }},
]
"#
    )
}

fn npy(values: [f32; 4]) -> Vec<u8> {
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (4,), }\n";
    let data = values.map(f32::to_le_bytes).concat();
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &data].concat()
}

fn write_suite(sandbox: &Sandbox, tests: &str) {
    sandbox.write("own/scale.cl", KERNELS);
    sandbox.write("own/headers/factor.h", "#define FACTOR 2\n");
    sandbox.write("own/in.npy", npy([1.0, 2.0, 3.0, 4.0]));
    sandbox.write("own/out.npy", npy([2.0, 4.0, 6.0, 8.0]));
    let defaults = "source = 'scale.cl'\noptions = '-I headers -DOFFSET=0'\n";
    sandbox.write("own/suite.toml", format!("{defaults}{tests}"));
}

#[test]
fn every_kind_of_check_passes_and_fails_as_written() {
    let exact = "expect = 'out.npy'";
    // The last value is two steps above 8.
    let near = |tolerance| format!("expect = [2, 4, 6, 8.000002], tolerance = {{ {tolerance} }}");
    let (wrong, pass) = ("fail: out[3] is 8.0, expected 8.000002", "pass");
    let cases = [
        ("npy", exact.to_owned(), "stdout = 'scaled by 2'", pass),
        ("formula", "expect = 'N * (i + 1)'".into(), "defines = { N = 2 }", pass),
        ("ulp", near("ulp = 2"), "", pass),
        ("past-ulp", near("ulp = 1"), "", wrong),
        ("absolute", near("absolute = 2e-6"), "", pass),
        ("past-absolute", near("absolute = 1e-6"), "", wrong),
        ("relative", near("relative = 3e-7"), "", pass),
        ("past-relative", near("relative = 2e-7"), "", wrong),
        ("printed", exact.into(), "stdout = 'scaled by 3'", "fail: expected \"scaled by 3\""),
        ("overrun", exact.into(), "", "fail: a write past the end of the buffer, at out[4]"),
        (
            "met",
            exact.into(),
            "requires = ['OpenCL 1.2', 'OpenCL C 1.2', 'images', '__opencl_c_int64']",
            pass,
        ),
        ("extension", exact.into(), "requires = 'cl_no_such'", "skip: the device lacks cl_no_such"),
        ("version", exact.into(), "requires = 'OpenCL 9.1'", "skip: the device lacks OpenCL 9.1"),
        (
            "language",
            exact.into(),
            "requires = 'OpenCL C 9.1'",
            "skip: the device lacks OpenCL C 9.1",
        ),
        (
            "feature",
            exact.into(),
            "requires = '__opencl_c_no_such'",
            "skip: the device lacks __opencl_c_no",
        ),
        ("broken", exact.into(), "options = '-Drow=1'", "build-error"),
    ];
    let builds = [
        ("refused", "options = '-Dbarrier=@'\nbuild_error = 'expected expression'", pass),
        (
            "other-error",
            "options = '-Dbarrier=@'\nbuild_error = 'no such text'",
            "fail: the build log lacks",
        ),
        ("accepted", "build_error = true", "fail: the build succeeded"),
    ];
    let launches = cases.iter().map(|(name, out, more, _)| scale_test(name, out, more));
    let failures =
        builds.iter().map(|(name, keys, _)| format!("[[test]]\nname = '{name}'\n{keys}\n"));
    let sandbox = Sandbox::new().with_one_worker();
    write_suite(&sandbox, &launches.chain(failures).collect::<String>());
    let results = run(&sandbox, "own/suite.toml", 1);
    let expected =
        cases.iter().map(|case| (case.0, case.3)).chain(builds.map(|build| (build.0, build.2)));
    for (name, start) in expected {
        assert!(results[name].starts_with(start), "{name}: {}", results[name]);
    }
}

#[test]
fn malformed_suite_is_refused_with_file_line_and_cause() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, &scale_test("short", "expect = [2, 4]", ""));
    let refusal = sandbox.run("submit conformance own/suite.toml").exits(2).stderr;
    assert_contains(refusal, "own/suite.toml:12:56: the list has 2 values, but the buffer 4");
}
