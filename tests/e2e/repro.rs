//! Repro folders: with farm, under a debugger, and with nothing but a C compiler.

use serde_json::Value;

use crate::harness::{Sandbox, assert_contains, by_parameter};

/// On a busy host, any timed run may come with a remark on its clock.
fn detail(result: &Value) -> &str {
    let detail = result["detail"].as_str().unwrap();
    if detail.starts_with("timed by the host clock") { "" } else { detail }
}

#[test]
fn repro_folder_gives_the_same_verdict_in_all_three_ways() {
    let origin = Sandbox::with_stock_pocl();
    origin.run("submit tune unruly.toml --where 'VICE in [1, 2, 5, 6]'").exits(0);
    let results = by_parameter(&origin.results("last"), "VICE");
    // Another machine, which has no farm data and none of the job's files.
    let vendor = Sandbox::with_stock_pocl();
    std::fs::remove_file(vendor.path("unruly.cl")).unwrap();

    for (vice, status, printed) in [
        (1, "pass", "right"),
        (2, "crash", "running negate\n"),
        (5, "fail", "out[77] is nan"),
        (6, "fail", "at out[1026]"),
    ] {
        let folder = vendor.path(&format!("r{vice}")).display().to_string();
        origin.run(&format!("repro last {} --out {folder}", results[&vice]["trial"])).exits(0);
        let again = vendor
            .run(&format!("repro --run r{vice} --json"))
            .exits(i32::from(status != "pass"))
            .json();
        assert_eq!((&again["status"], detail(&again)), (&status.into(), detail(&results[&vice])));

        let build = "cc -std=c11 -Wall -Wextra -Werror -o repro repro.c -lOpenCL -lm";
        let alone = vendor.run_program(&format!("sh -c 'cd r{vice} && {build} && exec ./repro'"));
        assert_contains(alone.stdout + &alone.stderr, printed);
        assert_eq!(alone.code, (status != "crash").then_some(i32::from(status == "fail")));
    }

    let debugged =
        vendor.run("repro --run r2 --debugger 'gdb -nx -batch -ex run -ex bt --args'").stdout;
    assert_contains(&debugged, "SIGSEGV");
    assert_contains(&debugged, "negate");
    assert_contains(origin.run("repro last 1 --out vendors").exits(2).stderr, "is not empty");
    assert_contains(origin.run("repro last 99").exits(2).stderr, "has no trial 99");
}
