//! Conformance jobs: isolation, flakes, comparison between vendors, and reports.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{Cluster, Sandbox, assert_contains};

const COUNT: &str = "__kernel void count(__global int *out) { out[get_global_id(0)] = VALUE; }";

/// Writes `suite.toml`. Each test is a name and what its kernel stores, where 7 is right. Test
/// number N, from zero, has the macro `MARK N` for faults to aim at.
pub fn write_suite(sandbox: &Sandbox, tests: &[(&str, &str)]) {
    let test = |(mark, (name, value)): (usize, &(&str, &str))| {
        format!(
            "[[test]]\nname = '{name}'\nkernel = 'count'\nglobal = [2]\n\
             defines = {{ MARK = {mark}, VALUE = '{value}' }}\n\
             args = [{{ name = 'out', type = 'int', size = 2, expect = [7, 7] }}]\n"
        )
    };
    let tests: String = tests.iter().enumerate().map(test).collect();
    sandbox.write("count.cl", COUNT);
    sandbox.write("suite.toml", format!("source = 'count.cl'\n{tests}"));
}

/// The last job's results by name, on the devices whose ids hold `device`.
#[track_caller]
pub fn by_name(sandbox: &Sandbox, device: &str) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for result in sandbox.results("last") {
        if result["device"].as_str().unwrap().contains(device) {
            let earlier = found.insert(result["name"].as_str().unwrap().into(), result);
            assert_eq!(earlier, None, "a test has two results");
        }
    }
    found
}

/// `name=value` for each test, in the order of the names.
pub fn column(results: &BTreeMap<String, Value>, field: &str) -> String {
    let cells = results.iter().map(|(name, result)| format!("{name}={}", result[field]));
    cells.collect::<Vec<_>>().join(" ").replace('"', "")
}

pub fn add_oclgrind(sandbox: &Sandbox) {
    sandbox.write("vendors/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
}

#[test]
fn a_fault_that_repeats_is_the_tests_and_one_that_does_not_is_a_flake() {
    for kind in ["", "device gpu\n"] {
        let sandbox = Sandbox::with_faults(&format!(
            "{kind}launch segv if=MARK_1\nlaunch hang if=MARK_2\n\
             launch segv if=MARK_3 once\nbuild error -11 if=MARK_4 once\n"
        ));
        let names = ["good", "crashes", "hangs", "crashes-once", "refused-once"];
        write_suite(&sandbox, &[&names.map(|name| (name, "7"))[..], &[("wrong", "8")]].concat());
        sandbox.edit("suite.toml", "name = 'hangs'", "name = 'hangs'\ntimeout = '300ms'");
        sandbox.run("submit conformance suite.toml --results out.jsonl").exits(1);
        let results = by_name(&sandbox, "");
        assert_eq!(
            column(&results, "status"),
            "crashes=crash crashes-once=flake good=pass hangs=timeout refused-once=flake wrong=fail"
        );
        assert_eq!(
            column(&results, "attempts"),
            "crashes=2 crashes-once=2 good=1 hangs=2 refused-once=2 wrong=2"
        );
        assert_contains(&results["crashes-once"]["detail"], "SIGSEGV");
        assert_eq!(sandbox.read("out.jsonl").lines().count(), 6);
    }
}

#[test]
fn a_sick_device_is_not_mistaken_for_failing_tests() {
    let farm = Cluster::new(Sandbox::with_faults(""));
    let _agent = farm.agent("one");
    write_suite(&farm, &[("a", "7"), ("b", "7")]);
    farm.set_faults("launch segv");
    farm.run("submit conformance suite.toml --junit out.xml").exits(1);
    assert_eq!(column(&by_name(&farm, ""), "status"), "a=not-run b=not-run");
    assert_contains(farm.read("out.xml"), r#"failures="0" errors="2""#);
}

#[test]
fn vendors_are_compared_and_the_odd_one_out_is_named() {
    let sandbox = Sandbox::with_faults("version 9.9");
    sandbox.add_system_driver("pocl");
    add_oclgrind(&sandbox);
    // Oclgrind is an OpenCL 1.2 device, and PoCL a later one.
    write_suite(&sandbox, &[("agreed", "5"), ("disputed", "(__OPENCL_VERSION__ > 120)")]);
    let suite = sandbox.read("suite.toml").replace("expect = [7, 7]", "output = true");
    sandbox.write("suite.toml", suite.replace("global =", "differential = true\nglobal ="));

    let output = sandbox.run("submit conformance suite.toml").exits(1);
    assert_contains(&output.stdout, "fail; Oclgrind Simulator (Oclgrind 21.10");
    assert_contains(&output.stdout, ") is the odd one out");
    for driver in ["/pocl/", "/faulty/"] {
        assert_eq!(column(&by_name(&sandbox, driver), "status"), "agreed=pass disputed=pass");
    }
    let odd = by_name(&sandbox, "/oclgrind/");
    assert_eq!(column(&odd, "status"), "agreed=pass disputed=fail");
    assert_eq!(column(&odd, "attempts"), "agreed=1 disputed=2");
    assert_contains(&odd["disputed"]["detail"], "out[0] is 0, expected 1");

    sandbox.run("baseline last --out known").exits(0);
    sandbox.run("submit conformance suite.toml --baseline known").exits(0);
    sandbox.run("submit conformance suite.toml --on vendor=oclgrind").exits(0);
    assert_eq!(column(&by_name(&sandbox, ""), "status"), "agreed=skip disputed=skip");
}

#[test]
fn reports_keep_names_as_text() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, &[("good", "7"), ("=1+<b>&\"", "8")]);
    sandbox.run("submit conformance suite.toml --junit out.xml --csv out.csv").exits(1);

    let xml = sandbox.read("out.xml");
    let (mut reader, mut seen) = (quick_xml::Reader::from_str(&xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Eof => break,
            quick_xml::events::Event::Start(tag) if tag.name().as_ref() == b"testcase" => {
                let name = tag.try_get_attribute("name").unwrap().unwrap();
                seen.push(name.decode_and_unescape_value(reader.decoder()).unwrap().into_owned());
            }
            _ => {}
        }
    }
    assert_eq!(seen, ["=1+<b>&\"", "good"]);
    assert_contains(&xml, r#"tests="2" failures="1""#);
    let rows = csv::Reader::from_path(sandbox.path("out.csv")).unwrap().into_records();
    let rows: Vec<_> = rows.flatten().map(|row| format!("{} {}", &row[0], &row[6])).collect();
    assert_eq!(rows, ["'=1+<b>&\" regression", "good pass"]);

    sandbox.run("export last --format junit --out again").exits(0);
    assert_eq!(sandbox.read("again/suite.xml"), xml);
    assert_contains(sandbox.run("export last").exits(2).stderr, "--format junit");
}

#[test]
fn a_failed_test_can_be_read_reproduced_and_retried() {
    let sandbox = Sandbox::with_faults("launch segv if=MARK_1");
    write_suite(&sandbox, &[("good", "7"), ("bad", "7")]);
    sandbox.run("submit conformance suite.toml").exits(1);
    assert_contains(sandbox.run("logs last").exits(0).stdout, "bad: crash");
    sandbox
        .run(&format!("repro last {} --out bug", by_name(&sandbox, "")["bad"]["trial"]))
        .exits(0);
    assert_contains(sandbox.run("repro --run bug").exits(1).stdout, "now:      crash");

    sandbox.set_faults("");
    sandbox.run("retry last").exits(0);
    let results = by_name(&sandbox, "");
    assert_eq!(column(&results, "status"), "bad=pass good=pass");
    assert!(results["good"]["reused_from"].is_string() && results["bad"]["reused_from"].is_null());
}
