//! What mutation starts from: the repository's own files, and samples of what it has no file of.
//! A NUL separates a text from what goes with it.

use std::fs;
use std::path::Path;

use farm_workload::library::clblast::XGEMM;
use farm_workload::model::{DeviceInfo, Xgemm};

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
    let header = format!("{{'descr': '{element}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
}

pub fn arrays() -> Vec<Vec<u8>> {
    vec![array("<f4", "(2, 2)", &[1; 16]), array(">c8", "()", &[2; 8]), array("|b1", "(1,)", &[1])]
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
    let own = ["tests/fixtures", "workload/kernels"].map(|folder| files(folder, "cl")).concat();
    own.into_iter().chain([library, including.into()]).map(String::into_bytes).collect()
}

pub fn specs() -> Vec<Vec<u8>> {
    let gemm = Xgemm::default().bundle(&DeviceInfo::default()).expect("it needs no extension");
    let fixtures = files("tests/fixtures", "toml").into_iter();
    let fixtures = fixtures.filter(|text| text.contains("[parameters]"));
    with_source(fixtures.chain([SPEC.into(), gemm.text]))
}

/// One seed for each test, so that a mutation is not lost among its neighbours.
pub fn suites() -> Vec<Vec<u8>> {
    let texts = ["tests/fixtures", "workload/suites"].map(|folder| files(folder, "toml")).concat();
    let tests = texts.iter().flat_map(|text| text.split("[[test]]").skip(1));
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
