//! Fuzzing, from a planted bug to its small kernel, and through the nights until it is fixed.

use serde_json::Value;

use crate::harness::{Cluster, Sandbox, assert_contains};
use crate::nights::{night, problems};

/// The kernels that are left compile fast, and PoCL gets them right.
const WITHOUT: &str = "vectors,narrow-integers,long-integers,floats,doubles,builtins,conversions,structs,unions,\
    arrays,pointers,functions,switches,loops,jumps,returns,barriers,local-memory,atomics,dimensions,options";
const AND_FOR_XOR: &str = "source miscompile ^==>&=";

fn only_finding(job: &Value) -> &Value {
    let [finding] = &job["findings"].as_array().unwrap()[..] else { panic!("{job:#}") };
    finding
}

#[test]
fn a_miscompile_becomes_one_small_test_that_later_jobs_run_and_steer_away_from() {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.write_build("bad", AND_FOR_XOR);
    let fuzz = format!(
        "submit fuzz --seed 7 --cases 6 --without {WITHOUT} --driver bad --against installed"
    );
    let job = sandbox.run(&format!("{fuzz} --junit j.xml --json")).exits(1).json();
    let finding = only_finding(&job);
    let source = finding["source"].as_str().unwrap();
    assert!(source.lines().count() <= 7 && source.contains(" ^= "), "{source}");
    assert_eq!(finding["right_on"][0]["class"], job["classes"][0]["class"]);
    let wrong = &finding["wrong_on"][0];
    assert!(wrong["hits"].as_u64() > Some(1), "{job:#}");
    assert_eq!(
        ["<failure", "<error"].map(|tag| sandbox.read("j.xml").matches(tag).count()),
        [1, 0]
    );
    let report = sandbox.run("status last").stdout;
    source.lines().for_each(|line| assert_contains(&report, line));
    assert_contains(&report, ", expected ");

    // The installed driver runs the repro folder and the exported suite, and gets them right.
    assert_contains(sandbox.run("repro last 1").exits(2).stderr, "is a step of fuzzing");
    sandbox.run(&format!("repro last {} --out repro", wrong["trial"])).exits(0);
    assert_contains(sandbox.read("repro/kernel.cl"), source);
    sandbox.run_program("sh -c 'cd repro && cc -o repro repro.c -lOpenCL -lm && ./repro'").exits(0);
    sandbox.run("export last --format suite --out found").exits(0);
    let suite = sandbox.run("submit conformance found --driver bad --against installed").exits(1);
    assert_contains(suite.stdout, wrong["detail"].as_str().unwrap());

    let again = sandbox.run(&format!("{fuzz} --json")).exits(1).json();
    let known = only_finding(&again);
    assert_eq!((&known["name"], &known["known"]), (&finding["name"], &true.into()));
    assert_eq!(known["wrong_on"][0]["hits"], 0);
    assert_eq!(again["classes"][1]["fuzzing"]["cases"], 6);
}

#[test]
fn a_refused_kernel_is_a_problem_of_each_night_until_it_is_fixed() {
    let farm = Cluster::new(Sandbox::with_faults("build error -11 if=if_(").with_one_worker());
    let _agent = farm.agent("a");
    let sweep = format!("[[fuzz]]\nname = 'fuzz'\nseed = 3\ncases = 3\nwithout = '{WITHOUT}'");
    farm.write("night.toml", sweep);
    farm.run("sweep add night.toml").exits(0);
    let first = night(&farm, 1);
    let job = farm.json("status last");
    assert!(job["priority"].as_i64() < Some(0));
    let name = only_finding(&job)["name"].as_str().unwrap();
    assert_eq!(problems(&first), [format!("failing {name} a/faulty/0 since 1")]);
    let page = farm.page(&format!("jobs/{}", job["id"].as_str().unwrap()));
    ["kernel void test(", "build-error", "Repro folder", "/export/suite"]
        .iter()
        .for_each(|part| assert_contains(&page, part));

    assert_eq!(problems(&night(&farm, 1)), problems(&first));
    farm.set_faults("");
    let fixed = night(&farm, 0);
    assert_eq!(fixed["diff"]["counts"]["fixed"], 1, "{fixed:#}");
}
