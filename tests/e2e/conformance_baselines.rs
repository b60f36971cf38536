//! Baselines, skips and flakes, and the command that writes them.

use crate::conformance::{add_oclgrind, by_name, column, write_suite};
use crate::harness::{Sandbox, assert_contains};

#[test]
fn a_baseline_tells_known_failures_from_new_ones_and_from_fixes() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, &[("fixed", "7"), ("known", "8"), ("new", "8"), ("shaky", "8")]);
    sandbox.write(
        "fails.txt",
        "\u{feff}# bug 12\r\nknown,Fail\r\n\r\nfixed, fail\r\nelsewhere,Crash\r\n",
    );
    sandbox.write("flakes.txt", "sha.y\n");
    let submit = "submit conformance suite.toml --baseline fails.txt --flakes flakes.txt";
    assert_contains(sandbox.run(submit).exits(1).stdout, "pass (IMPROVED)");
    let results = by_name(&sandbox, "");
    assert_eq!(
        column(&results, "verdict"),
        "fixed=improvement known=expected-fail new=regression shaky=known-flake"
    );
    assert_eq!(column(&results, "attempts"), "fixed=2 known=1 new=2 shaky=2");

    sandbox.run("baseline last --out fails.txt").exits(0);
    assert_eq!(sandbox.read("fails.txt"), "# bug 12\nknown,Fail\n\nelsewhere,Crash\nnew,Fail\n");
    sandbox.run(submit).exits(0);
}

#[test]
fn rechecking_finds_the_skip_that_is_no_longer_needed() {
    let sandbox = Sandbox::new();
    write_suite(&sandbox, &[("skip-bad", "8"), ("skip-good", "7")]);
    sandbox.write("skips.txt", "# too slow\n^skip-\n");
    sandbox.run("submit conformance suite.toml --skips skips.txt").exits(0);
    assert_eq!(column(&by_name(&sandbox, ""), "attempts"), "skip-bad=0 skip-good=0");
    sandbox.run("submit conformance suite.toml --skips skips.txt --recheck-skips").exits(1);
    assert_eq!(column(&by_name(&sandbox, ""), "verdict"), "skip-bad=skip skip-good=needless-skip");
}

#[test]
fn a_folder_holds_a_baseline_for_each_class_and_driver_version() {
    let sandbox =
        Sandbox::with_faults("version 1.0\nlaunch error -5 if=MARK_0\nlaunch segv if=MARK_1 once");
    add_oclgrind(&sandbox);
    write_suite(&sandbox, &[("broken", "7"), ("shaky", "7")]);
    sandbox.run("submit conformance suite.toml").exits(1);
    assert_contains(sandbox.run("baseline last --out one.txt").exits(2).stderr, "a folder");
    let written = sandbox.json("baseline last --out known --by-driver");
    let [fails, flakes] = [0, 1].map(|index| written[index].as_str().unwrap());
    assert!(fails.ends_with("@1.0-fails.txt") && written[2].is_null(), "{written}");
    assert_eq!([fails, flakes].map(|file| sandbox.read(file)), ["broken,Fail\n", "^shaky$\n"]);
    sandbox.run("submit conformance suite.toml --baseline known").exits(0);

    let upgraded = Sandbox::with_faults("version 1.1\nlaunch error -5 if=MARK_0");
    write_suite(&upgraded, &[("broken", "7")]);
    let known = sandbox.path("known");
    upgraded.run(&format!("submit conformance suite.toml --baseline {known:?}")).exits(1);
    assert_eq!(column(&by_name(&upgraded, ""), "verdict"), "broken=regression");
}

#[test]
fn malformed_files_are_refused_with_file_line_and_cause() {
    let sandbox = Sandbox::without_drivers();
    write_suite(&sandbox, &[("a", "7")]);
    for (flag, text, message) in [
        ("baseline", "a,Fail\n\nb,Flail\n", "bad.txt:3: unknown status `Flail`"),
        ("baseline", "# one\njust-a-name\n", "bad.txt:2: expected NAME,STATUS"),
        ("baseline", "a,Fail\na,Crash\n", "bad.txt:2: `a` is Crash here, but Fail on line 1"),
        ("skips", "a\n(b\n", "bad.txt:2: `(b` is not a regular expression: unclosed group"),
        ("flakes", "a,Fail\n", "bad.txt:1: expected a regular expression"),
    ] {
        sandbox.write("bad.txt", text);
        let output = sandbox.run(&format!("submit conformance suite.toml --{flag} bad.txt"));
        assert_contains(output.exits(2).stderr, message);
    }
    let output = sandbox.run("submit conformance suite.toml --filter zzz").exits(2);
    assert_contains(output.stderr, "matches --filter");
}
