//! Tuning a capture, and `farm apply`. `--fixed` names each winner, so that no test rests on a time.

use serde_json::Value;

use crate::capture::sandbox;
use crate::harness::{Sandbox, assert_contains};

const REWRITES: &str = "FARM_GROUP_X=16,FARM_ITEMS_X=4,FARM_TOGETHER=1,FARM_RESTRICT=1";

/// Runs a command alone and with the winners, which must print and exit alike. Returns each kernel
/// with what has become of its launches.
#[track_caller]
fn applied(sandbox: &Sandbox, flags: &str, command: &str) -> String {
    let alone = sandbox.run_program(command);
    let output =
        sandbox.run(&format!("apply tuned --json {flags} -- {command}")).exits(alone.code.unwrap());
    assert_eq!(output.stdout, alone.stdout, "{command}");
    let usage: Value =
        serde_json::from_str(output.stderr.strip_prefix(&alone.stderr).unwrap()).unwrap();
    let kernels = usage["kernels"].as_array().unwrap().iter();
    let words = kernels
        .map(|own| format!("{}={}", own["name"], own["launches"][0]["outcome"]).replace('"', ""));
    itertools::sorted(words).collect::<Vec<_>>().join(" ")
}

fn tune_and_export(sandbox: &Sandbox, flags: &str) -> String {
    let report = sandbox.run(&format!("submit tune app.capture {flags}")).exits(0).stdout;
    sandbox.run("export last --out tuned").exits(0);
    report
}

#[test]
fn a_winner_runs_only_where_each_of_its_assumptions_holds() {
    let mut sandbox = sandbox();
    sandbox.run_program("cc -Wall -Werror -o varied varied.c -lOpenCL").exits(0);
    sandbox.edit("include/step.h", "#define", "#pragma once\n#define");
    sandbox.run("capture --out app.capture -- ./varied").exits(0);
    let report = tune_and_export(&sandbox, &format!("--fixed {REWRITES},FARM_CONSTANTS=1"));
    assert_contains(report, "winners for 1 of 1 kernel; the originals were not timed");
    for (way, outcome) in [
        ("fails", "used"),
        ("size", "used"),
        ("binary", "used"),
        ("setting", "other-constants"),
        ("options", "other-source"),
        ("aliased", "overlap"),
        ("host", "overlap"),
        ("offset", "other-sizes"),
        ("local", "other-sizes"),
        ("tiny", "too-small"),
        ("unset", "unknown-argument"),
    ] {
        assert_eq!(applied(&sandbox, "", &format!("./varied {way}")), format!("shift={outcome}"));
    }
    sandbox.run_program("sh -c 'truncate -s 900 data/apply/*/*.so'").exits(0);
    assert_eq!(sandbox.run("apply tuned -- ./varied").exits(0).stderr, "");
    assert_eq!(applied(&sandbox, "--compare", "./varied size"), "shift=same");

    // A driver that gets the winner wrong shows that it is the winner which runs.
    let right = sandbox.run_program("./varied").stdout;
    let anew = |faults: &str| {
        sandbox.set_faults(faults);
        sandbox.run_program("sh -c 'rm -rf data/apply/*/cache/* tuned/drivers'").exits(0);
    };
    anew("source miscompile in[i]=>in[0] if=FARM_GROUP_X");
    let variable =
        sandbox.run("apply tuned --env").exits(0).stdout.lines().next().unwrap().to_owned();
    assert_ne!(sandbox.run_program(&format!("env {variable} ./varied")).exits(0).stdout, right);
    let compared = sandbox.run("apply tuned --compare -- ./varied").exits(1);
    assert_eq!(compared.stdout, right);
    assert_contains(compared.stderr, "THEIR RESULTS DIFFER");
    anew("launch error -5 if=FARM_GROUP_X");
    assert_eq!(applied(&sandbox, "", "./varied"), "shift=refused");
    anew("build error -11 if=FARM_GROUP_X");
    assert_eq!(applied(&sandbox, "", "./varied"), "shift=build-failed");

    sandbox.set_faults("");
    sandbox.edit("include/step.h", "BASE", "2 * BASE");
    assert_eq!(applied(&sandbox, "", "./varied"), "shift=other-source");
    sandbox.set_env("POCL_MAX_PTHREAD_COUNT", "7");
    assert_eq!(applied(&sandbox, "", "./varied"), "shift=other-device");

    let refusal = |folder: &str| {
        let output = sandbox.run(&format!("apply {folder} -- ./varied")).exits(2);
        assert_eq!(output.stdout, "");
        output.stderr
    };
    assert_contains(refusal("app.capture"), "it has no farm-apply.json");
    sandbox
        .run_program("sh -c 'sed -i s/$/\\\\r/ tuned/*.* && cp -r tuned edited && cp -r tuned cut'")
        .exits(0);
    sandbox.run("apply tuned -- true").exits(0);
    sandbox.run_program("sh -c 'sed -i s/ITEMS_X.4/ITEMS_X\\ 2/ edited/*.cl && truncate -s 900 cut/farm-apply.json'").exits(0);
    assert_contains(refusal("edited"), "it is not the source that was checked");
    assert_contains(refusal("cut"), "it is damaged");
    sandbox.edit("tuned/farm-apply.json", "\"may_overlap\": false", "\"may_overlap\": true");
    assert_contains(refusal("tuned"), "it has been changed since it was exported");
}

#[test]
fn each_kind_of_memory_and_queue_gives_the_same_under_its_winners() {
    let sandbox = sandbox();
    sandbox.run("capture --out app.capture -- ./app memory").exits(0);
    // Without their times, all kernels count alike.
    sandbox.run_program("sed -i /recorded_ms/d app.capture/suite.toml").exits(0);
    let report =
        tune_and_export(&sandbox, "--fixed FARM_GROUP_X=8,FARM_ITEMS_X=2,FARM_FIXED_GROUP=1");
    assert_contains(&report, "the original: it is linked from several units");
    assert_contains(&report, "since it has a barrier or a fence (reversed/1)");
    assert_contains(&report, "not tried: `restrict`, since its arguments share memory");
    let outcomes = "after_user_event=not-compared aliased=same closed_to_host=same linked=no-winner \
        mapped_and_in_host_memory=same out_of_order=same overlapping=not-compared reversed=same sampled=same \
        shared_virtual=no-winner with_offset=same";
    assert_eq!(applied(&sandbox, "--compare", "./app memory"), outcomes);
    let used = outcomes.replace("not-compared", "used").replace("same", "used");
    assert_eq!(applied(&sandbox, "", "./app memory"), used);
    let files = sandbox.json("export last --format csv");
    assert_contains(sandbox.read(files[0].as_str().unwrap()), "FARM_FIXED_GROUP");
}

#[test]
fn a_search_leaves_a_racy_kernel_alone_and_has_winners_for_other_values_too() {
    let sandbox = sandbox().with_oclgrind();
    sandbox.run_program("cc -Wall -Werror -o varied varied.c -lOpenCL").exits(0);
    sandbox
        .run(
            "capture --kernel 'racy|shift' --out app.capture -- sh -c './varied && ./app unstable'",
        )
        .exits(0);
    sandbox.run_program("sed -i /recorded_ms/d app.capture/suite.toml").exits(0);
    // Only a launch with the original's groups is slow.
    let slow = |name| format!("profile fix 10000000 if={name}_0$\nwait sleep 10 if={name}_0$\n");
    sandbox.set_faults(&["FARM_GROUP_X", "FARM_FIXED_GROUP"].map(slow).concat());
    let report = tune_and_export(&sandbox, "--trials 2");
    assert_contains(&report, "the original: its answer may depend on the order of its work-items");
    assert_contains(&report, "winners for 1 of 2 kernels");
    for way in ["size", "setting"] {
        assert_eq!(applied(&sandbox, "", &format!("./varied {way}")), "shift=used");
    }
    assert_contains(
        sandbox.run("submit tune app.capture --kernel absent").exits(2).stderr,
        "kernels: shift, racy",
    );
    assert_contains(
        sandbox.run("submit tune app.capture --tolerance relative=-1").exits(2).stderr,
        "negative",
    );
}
