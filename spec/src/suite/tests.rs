use std::collections::HashSet;
use std::path::Path;

use farm_model::Digest;

use super::*;
use crate::fixtures::device;
use crate::spec::SpecError;

const COUNT: &str = r#"[[test]]
name = "count"
source = "k.cl"
kernel = "count"
global = [2]
args = [{ name = "out", type = "float", size = 2, expect = [0, 1] }]
"#;
const SOURCE: &str = "kernel void count(global float *out) {}\n";

fn compile(text: &str) -> Result<Suite, SpecError> {
    Suite::compile(&gather(Path::new("s.toml"), text.into(), &vec![("k.cl", SOURCE)])?.bundle)
}

fn case_with(from: &str, to: &str) -> TestCase {
    compile(&COUNT.replacen(from, to, 1)).unwrap().tests.remove(0).case
}

#[test]
fn builtin_tests_are_many_and_distinct() {
    let tests = Suite::compile(&builtin()).unwrap().tests;
    let cases: HashSet<_> = tests.iter().map(|test| Digest::of_json(&test.case)).collect();
    assert_eq!(cases.len(), tests.len());
    assert!(tests.len() >= 100);
}

#[test]
fn mistakes_name_file_place_and_cause() {
    let twice = format!("{COUNT}[[test]]");
    for (from, to, expected) in [
        ("[[test]]", &*twice, "s.toml:8:8: test `count` is a duplicate of the one at s.toml:2:8"),
        (COUNT, "", "s.toml:1:1: a suite needs from 1 to 5000"),
        (", expect = [0, 1]", ", output = true", "s.toml:2:8: test `count` checks nothing"),
        ("global", "globl", "s.toml:5:1: unknown field `globl`"),
        ("global = [2]", "", "s.toml:2:8: test `count` needs `global`"),
        ("k.cl", "gone.cl", "s.toml:3:10: cannot read gone.cl"),
        ("kernel = \"count\"", "kernel = \"cont\"", "s.toml:4:10: the source has no kernel `cont`"),
        ("[0, 1]", "[0]", "s.toml:6:60: the list has 1 values, but the buffer 2"),
        ("[0, 1]", "[0, 1e60]", "s.toml:6:60: element 1, `1e60`, is no float"),
        ("[0, 1]", "\"j\"", "s.toml:6:60: in `j`: undefined name `j`"),
        ("[0, 1]", "\"gone.npy\"", "s.toml:6:60: cannot read gone.npy"),
        (
            "2, expect = [0, 1]",
            "1e12, expect = 'i'",
            "s.toml:6:63: over 1000000000000 elements, it is past the limit",
        ),
        ("global", "requires = ['fp64']\nglobal", "s.toml:5:12: `fp64` is no requirement"),
        ("global", "stdout = ''\nglobal", "s.toml:5:10: `stdout` needs text"),
        ("global", "build_error = true\nglobal", "s.toml:2:8: test `count` must fail to build"),
        ("global", "routine = 'two-queues'\nglobal", "s.toml:2:8: test `count` has a `routine`"),
        (
            "2, expect = [0, 1] }]",
            "99999, output = true }]\ndifferential = true",
            "s.toml:2:8: test `count` is differential",
        ),
        ("\"count\"", "\"a,b\"", "s.toml:2:8: a test's name"),
    ] {
        let message = compile(&COUNT.replacen(from, to, 1)).expect_err(to).to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_formula_is_the_list_that_it_gives_and_needs_no_upload() {
    let case = case_with("[0, 1]", "\"i * i\"");
    assert_eq!(case, case_with("size = 2, ", ""));
    assert_eq!(case.blobs(), [case.programs()[0].blob().unwrap()]);
}

#[test]
fn versions_compare_as_numbers() {
    let mut device = device();
    device.opencl_version = "OpenCL 2.1 vendor 9.9".into();
    let unmet = |text| case_with("global", &format!("requires = '{text}'\nglobal")).unmet(&device);
    assert_eq!(unmet(" opencl>=2.1"), None);
    assert_eq!(unmet("OpenCL 2.10"), Some(farm_model::Reason::lacking("OpenCL 2.10")));
}

#[test]
fn printed_texts_count_in_any_order() {
    let case = case_with("global", "stdout = ['a', 'b', 'a']\nglobal");
    assert_eq!(case.check_stdout(b"b\na\na\n"), Ok(()));
    assert_eq!(
        case.check_stdout(b"b\na\n"),
        Err(r#"expected "a" 2 times on stdout, but it printed "b\na\n""#.into())
    );
}

#[test]
fn odd_one_out_is_the_one_beyond_the_tolerance_from_the_majority() {
    let case = case_with(
        "expect = [0, 1] }]",
        "output = true, tolerance = { absolute = 0.1 } }]\ndifferential = true",
    );
    let odd = |values: &[f32]| {
        let outputs: Vec<_> =
            values.iter().map(|&x| vec![bytemuck::cast_slice(&[0.0, x]).to_vec()]).collect();
        case.odd_ones_out(&outputs.iter().map(Vec::as_slice).collect::<Vec<_>>())
    };
    assert_eq!(odd(&[1.0]), []);
    assert_eq!(odd(&[0.92, 1.08, 1.0]), []);
    let told = "differs from the majority: out[1] is 2.0, expected 1.0 (1 of 2 elements are wrong)";
    let [(0, reason)] = &odd(&[2.0, 1.0, 1.05])[..] else { panic!("only the first is odd") };
    assert_eq!(reason.kind, farm_model::ReasonKind::WrongAnswer);
    assert_eq!(reason.to_string(), told);
    assert_eq!(odd(&[1.0, 2.0]).len(), 2);
    assert_eq!(odd(&[1.0, 1.0, 2.0, 2.0]).len(), 4);
    assert_eq!(case.odd_ones_out(&[&[vec![0; 8]], &[vec![0; 3]], &[vec![0; 8]]])[0].0, 1);
}
