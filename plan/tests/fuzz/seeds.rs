//! What mutation starts from: the repository's own files, and samples of what it has no file of.
//! A NUL separates a text from what goes with it.

use std::fs;
use std::path::Path;

use farm_blas::Workload;
use farm_blas::library::clblast::XGEMM;
use farm_model::{DeviceInfo, Xgemm};

/// Token pasting hides the kernels' names, so that any kernel and arguments pass for its own.
const ANY_KERNEL: &str = "#define NAME(a, b) a##b\n";

const SPEC: &str = r#"source = "k.cl"
kernel = "k"
global = ["N / STEP"]
local = [1]
constraints = ["N % STEP == 0"]
options = "-I lib -w"
timeout = "2s"
run_time = ["N"]
checks = [{ N = 4 }]
problem = { N = 4 }
parameters = { STEP = [1, 2, 3], T = ["float", 0.5] }
start = { STEP = 2 }
tolerance = { absolute = "1e-6 * N", ulp = 2 }
reference = { kernel = "plain", global = ["N"], args = ["y"] }
args = [
    { name = "x", type = "float", file = "x.npy" },
    { name = "y", type = "float", size = "N", fill = "random", range = [0, 1], expect = "y.npy" },
    { name = "tile", type = "half", size = "STEP", local = true },
    { name = "n", type = "uint", value = ["N", 2] },
]
"#;

const STEPS: &str = r#"source = "k.cl"
options = ["{MATH}", "-DN={N}"]
requires = "images"
problem = { N = 4 }
parameters = { G = "range(1, 3)", MATH = ["", "-w"] }
args = [
    { name = "a", type = "float", file = "x.npy", output = true },
    { name = "b", type = "float4", size = 1, fill = "i % N" },
    { name = "c", type = "float", size = "N * G" },
    { name = "d", type = "float", size = 8, expect = 1 },
    { name = "half", type = "float", of = "d", offset = "N", size = 4 },
    { name = "image", type = "float", image = { size = [2, 1], layers = 2, order = "R" }, file = "x.npy" },
    { name = "edge", type = "sampler", addressing = "repeat", filter = "linear", normalized = true },
    { name = "s", type = "struct", size = 1, fields = [{ type = "int3", size = 2, fill = "random" }] },
    { name = "none", type = "char", null = true },
]
reference = { steps = [{ kernel = "plain", source = "other.cl", global = [1], args = ["a"] }] }
steps = [
    { set = { n = "N" } },
    { while = "n > 1", repeat = 9, index = "t", steps = [
        { kernel = "k", global = ["n"], local = ["G"], offset = ["t"], round_up = true, args = [
            "a", "s", { type = "struct", packed = true, fields = [{ type = "uchar", value = "t" }] },
        ] },
        { swap = ["a", "b"], when = "t % 2" },
        { set = { n = "n / 2" } },
    ] },
    { timed = false, steps = [{ fill = "c", value = 1, first = 1, size = 2 }, { copy = "half", to = "image" }] },
]
"#;

fn files(folder: &str, ending: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let entries = fs::read_dir(folder).expect("the folder is in the repository");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("it is readable").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|own| own == ending));
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).expect("it is text")).collect()
}

fn with_source(texts: impl IntoIterator<Item = String>) -> Vec<Vec<u8>> {
    texts.into_iter().map(|text| format!("{text}\0{ANY_KERNEL}").into_bytes()).collect()
}

fn samples(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

pub fn array(element: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let descr = if element.starts_with('[') { element.into() } else { format!("'{element}'") };
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
}

pub fn arrays() -> Vec<Vec<u8>> {
    let fields = "[('a', '|u1'), ('', '|V3'), ('b', [('c', '>f2', (3,))], (2,))]";
    vec![
        array(fields, "(1,)", &[3; 16]),
        array("<f4", "(2, 2)", &[1; 16]),
        array(">c8", "()", &[2; 8]),
        array("|b1", "(1,)", &[1]),
    ]
}

pub fn baselines() -> Vec<Vec<u8>> {
    samples(&[
        "# known\napi@clfinish,Fail\n\"a, b\";Crash;0.5\r\nc\tUnexpectedImprovement(Pass) # why",
        "Name,Status,Duration\napi,Timeout,3\0test-gpu@1.2-fails.csv",
        "^api@.*$\nmath/(exp|log)[0-9]{1,2}\0all-skips.txt",
        "(?i)thread/\\w+\0flakes.txt",
    ])
}

pub fn expressions() -> Vec<Vec<u8>> {
    samples(&[
        "ceil_div(N, 2) + round_up(N, 4) * min(LOW, HIGH, X) - max(1e+3, 0x10)",
        "N > 5 ? -N // 2 ** 3 : HIGH % N / LOW",
        "1 << N >> 1 & 3 | 8 if not 1 < N <= 9 else !X",
        "T == 'float' && N in [1, 7] || N not in (2, 3) and True or false",
    ])
}

/// A kernel `k`, and two specialisation constants.
pub fn kernels() -> Vec<Vec<u8>> {
    samples(&[
        "kernel void k(global float *x, int n) { x[get_global_id(0) * WPT] = n; }",
        "#ifndef TILE\n#define TILE 8\n#endif\n#define AT(x) (x + 1)\n#if MODE == 1 && defined(TILE)\n\
         typedef struct { uchar a; float3 b[2]; } S;\n#else\ntypedef int S;\n#endif\n\
         __attribute__((reqd_work_group_size(TILE, TILE, 1))) __kernel void k(read_only image2d_t in, \
         sampler_t s, global S *out, local REAL *l) { out[AT(get_global_id(1))] = *out; }",
    ])
}

pub fn modules() -> Vec<Vec<u8>> {
    let instructions: [&[u32]; 7] = [
        &[15, 6, 1, b'k' as u32],
        &[5, 3, b'N' as u32],
        &[71, 3, 1, 0],
        &[71, 5, 1, 1],
        &[21, 2, 64, 0],
        &[50, 2, 3, 7, 0],
        &[48, 4, 5],
    ];
    let encode = |words: &[u32]| [&[(words.len() as u32) << 16 | words[0]], &words[1..]].concat();
    let words = [0x0723_0203, 0x10000, 0, 9, 0]
        .into_iter()
        .chain(instructions.into_iter().flat_map(encode));
    vec![words.flat_map(u32::to_le_bytes).collect()]
}

pub fn schedules() -> Vec<Vec<u8>> {
    samples(&[
        "30 2 * * *\0Europe/Oslo",
        "*/15 0-6,22 L JAN-MAR MON#2\0Australia/Lord_Howe",
        "0 0 12 15W * ? 2030\0Pacific/Apia",
        "0 0 1 * +5L",
        "@daily\0America/Sao_Paulo",
    ])
}

pub fn sources() -> Vec<Vec<u8>> {
    let defines: String =
        XGEMM.parameters.iter().map(|name| format!("#define {name} 4\n")).collect();
    let library = defines + "__kernel void Copy(int n) {\n#if A\n}\n__kernel void Xgemm(int n) {}";
    let including = "#include \"a.h\" // \"\n#if A\n#include <b>\n#endif\nvoid k(int *a) {}\0\
                     #pragma once\n#include \"a.h\"\n/* é */";
    let own = ["tests/fixtures", "blas/kernels"].map(|folder| files(folder, "cl")).concat();
    own.into_iter().chain([library, including.into()]).map(String::into_bytes).collect()
}

pub fn specs() -> Vec<Vec<u8>> {
    let gemm = Xgemm::default().bundle(&DeviceInfo::default()).expect("it needs no extension");
    let fixtures = files("tests/fixtures", "toml").into_iter();
    let fixtures = fixtures.filter(|text| text.contains("[parameters]"));
    with_source(fixtures.chain([SPEC.into(), STEPS.into(), gemm.text]))
}

/// One seed for each test, so that a mutation is not lost among its neighbours.
pub fn suites() -> Vec<Vec<u8>> {
    let texts = ["tests/fixtures", "tests/fixtures/steps", "spec/suites"]
        .map(|folder| files(folder, "toml"))
        .concat();
    let tests = texts.iter().flat_map(|text| text.split("[[test]]").skip(1));
    let tests = tests.filter(|test| !test.contains("items.npy") && !test.contains("pixels.npy"));
    with_source(tests.map(|test| format!("source = 'k.cl'\ntimeout = '5s'\n[[test]]{test}")))
}

pub fn t1_problems() -> Vec<Vec<u8>> {
    let variants = |text: String| {
        let listed = "[1] + list(range(4, 9, 2)) + [n for n in (16, 32) if n > max(1, 2)]";
        let grid = r#""GridDivX": ["GROUP", "max(GROUP)"], "GlobalSize""#;
        let search = r#""Search": { "Name": "random" },
            "Budget": [{ "Type": "ConfigurationCount", "BudgetValue": 9 }], "General""#;
        let other = text
            .replace("[2**i for i in range(2, 5)]", listed)
            .replace("\"GlobalSize\"", grid)
            .replace("\"General\"", search)
            .replace("SideBySideComparison", "AbsoluteDifference");
        [text, other]
    };
    with_source(files("tests/fixtures", "json").into_iter().flat_map(variants))
}

pub fn words() -> Vec<Vec<u8>> {
    samples(&[
        "gpu,vendor!=amd|intel, host=node*,label=rack=a",
        "extension=cl_khr_fp64,name=a,platform=b,driver=1,class=c,id=node1/",
        "OpenCL C >= 2.0",
        "cl_khr_fp16",
        "__opencl_c_subgroups",
        "2m 30.5s 10ms",
        "18446744073709551615s 999999999ns",
    ])
}
