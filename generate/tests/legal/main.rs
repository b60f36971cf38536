//! Holds the generator against tools that share no code with it. `BATCHES=700` makes a long run of these.

mod host;

use farm_generate::{Campaign, Case, Feature, Support, program};
use itertools::Itertools;

use self::host::Host;

const SANITIZED_C: Host = Host {
    file: "in_c.c",
    flags: &[
        "-fsanitize=undefined,float-cast-overflow,address",
        "-fsigned-char",
        "-ffp-contract=off",
        "-lm",
    ],
    runner: &["ASAN_OPTIONS=detect_leaks=0"],
    calls_kernels_as_c: true,
};
const OCLGRIND: Host = Host {
    file: "in_opencl.c",
    flags: &["-lOpenCL"],
    runner: &["oclgrind", "--data-races", "--uniform-writes", "--num-threads", "1"],
    calls_kernels_as_c: false,
};

fn batches(without: &[Feature], usual: u64) -> impl Iterator<Item = (u64, Vec<Case>, String)> {
    let support = Support { without: without.to_vec(), ..Support::default() };
    let campaign = Campaign { seed: 1, support, avoided: Vec::new() };
    let count = std::env::var("BATCHES").map_or(usual, |count| count.parse().unwrap());
    (0..count).map(move |number| {
        let cases = campaign.batch(number);
        let source = program(&cases.iter().collect_vec());
        (number, cases, source)
    })
}

fn plain_c(usual: u64) -> impl Iterator<Item = (u64, Vec<Case>, String)> {
    use Feature::*;
    batches(
        &[Vectors, Halves, Builtins, Conversions, Barriers, LocalMemory, Atomics, Options],
        usual,
    )
}

#[test]
fn kernels_in_plain_c_have_no_undefined_behaviour_and_the_interpreters_answers() {
    for (number, cases, source) in plain_c(2) {
        let ran = SANITIZED_C.run(&cases, &source);
        assert_eq!((ran.wrong, &*ran.complaints), (vec![], ""), "batch {number}:\n{source}");
    }
}

/// Oclgrind gets a few built-in functions wrong itself, so nearly all of its answers must do.
#[test]
fn oclgrind_finds_no_race_divergent_barrier_or_stray_access() {
    let mut kernels = 0;
    let mut wrong = Vec::new();
    for (number, cases, source) in batches(&[], 3) {
        let ran = OCLGRIND.run(&cases, &source);
        assert_eq!(ran.complaints, "", "batch {number}:\n{source}");
        kernels += cases.len();
        wrong.extend(ran.wrong.iter().map(|kernel| format!("{kernel} of batch {number}")));
    }
    println!("{} of {kernels} kernels have another answer: {wrong:?}", wrong.len());
    assert!(25 * wrong.len() < kernels);
}

#[test]
fn both_tools_object_to_kernels_that_are_made_illegal() {
    let (_, cases, source) = plain_c(1).next().unwrap();
    let ran = SANITIZED_C.run(&cases, &source.replace("[gid]", "[gid + 1]"));
    assert!(ran.complaints.contains("heap-buffer-overflow"), "{}", ran.complaints);
    let ran = OCLGRIND.run(&cases, &source.replace("[gid] =", "[0] ="));
    assert!(ran.complaints.contains("data race") && !ran.wrong.is_empty(), "{}", ran.complaints);
}
