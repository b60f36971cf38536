use std::path::Path;

use farm_model::{Bundle, SearchOptions};
use farm_spec::{SpecError, t1};
use serde_json::{Value, json};

use super::{ANY_KERNEL, assert_refused, costly, only_source};

fn gather(problem: &str) -> Result<Bundle, SpecError> {
    let (files, mut search) = (only_source(ANY_KERNEL), SearchOptions::default());
    Ok(t1::gather(Path::new("p.json"), problem, &files, &mut search)?.bundle)
}

fn fixture() -> Value {
    serde_json::from_str(include_str!("../../../tests/fixtures/double.json")).unwrap()
}

fn with(pointer: &str, value: Value) -> Result<Bundle, SpecError> {
    let mut problem = fixture();
    *problem.pointer_mut(pointer).unwrap() = value;
    gather(&problem.to_string())
}

fn with_values(values: &str, parameters: usize) -> Result<Bundle, SpecError> {
    let parameter = |index| json!({ "Name": format!("P{index}"), "Values": values });
    with("/ConfigurationSpace/TuningParameters", (0..parameters).map(parameter).collect())
}

#[test]
fn deep_json_is_refused() {
    let deep = format!("\"Default\":{}", "[".repeat(100_000));
    assert_refused(
        gather(&fixture().to_string().replace("\"Default\":", &deep)),
        "recursion limit",
    );
}

#[test]
fn comprehensions_nest_only_so_deep_however_they_are_spaced() {
    let nested = format!("{}[1]{}", "[i\tfor i in ".repeat(40), "]".repeat(40));
    assert_refused(with_values(&nested, 1), "nest deeper than 32");
}

#[test]
fn values_of_a_problem_share_one_limit() {
    let sieve = format!("[i for i in range(65535) if {} < 0]", costly("i"));
    assert_refused(with_values(&sieve, 20), "past the limit of 10000000 operations");
    let long_texts = format!("['{}' for i in range(65535)]", "a".repeat(4000));
    for (values, parameters) in [("range(65535)", 200), (&*long_texts, 2)] {
        assert_refused(with_values(values, parameters), "past the limit of 4 MiB when written out");
    }
    assert_refused(with_values("range(10 ** 18)", 1), "at most 65535 values");
}

#[test]
fn long_lists_in_a_problem_are_refused() {
    assert_refused(with_values("[1]", 5000), "past the limit of 1024 TuningParameters");
    for (pointer, expected) in [
        ("/ConfigurationSpace/Conditions", "past the limit of 1024 Conditions"),
        ("/KernelSpecification/ProblemSize", "past the limit of 1024 ProblemSize entries"),
        ("/KernelSpecification/Arguments", "past the limit of 1024 Arguments"),
        ("/KernelSpecification/ReferenceArguments", "past the limit of 1024 ReferenceArguments"),
    ] {
        let first = fixture().pointer(pointer).unwrap()[0].clone();
        assert_refused(with(pointer, vec![first; 5000].into()), expected);
    }
}

#[test]
fn constant_reference_is_not_written_out_at_any_size() {
    let huge = with("/KernelSpecification/Arguments/2/Size", json!(1 << 28));
    assert_refused(huge, "Constant references are past the limit of 256 MiB");
}
