//! Wrong commands and files get a message and the right exit code, and start nothing.

use crate::harness::{Cluster, Sandbox, assert_contains, fixture};

#[test]
fn wrong_spec_names_file_place_and_cause() {
    let farm = Cluster::new(Sandbox::new());
    let _agent = farm.agent("a");
    farm.write("short.npy", "\u{93}NUMPY");
    for (from, to, message) in [
        ("local =", "locl =", "shift.toml:4:1: unknown field `locl`"),
        ("[32]", "['WIDTH']", "shift.toml:4:10: in `WIDTH`: undefined name `WIDTH`"),
        ("[32]", "['64 / MARK']", "shift.toml:4:10: in `64 / MARK`: division by zero, with MARK=0"),
        ("[problem]", "constraints = ['MARK > 9']\n[problem]", "shift.toml: the space is empty"),
        ("shift.cl", "absent.cl", "shift.toml:1:10: cannot read absent.cl"),
        (
            "fill = \"random\"",
            "file = 'short.npy'",
            "shift.toml:22:8: cannot read short.npy: it is not a .npy file",
        ),
        (
            "[reference]",
            "[[args]]\nname = 'n'\ntype = 'int'\nvalue = 1\n[reference]",
            "takes 3 arguments, but the spec gives 4",
        ),
        ("2048", "1099511627776", "past the device's memory limit"),
        ("value = 0.5", "value = 1e99", "shift.toml:16:9: in `1e99`: 1e99 is no float"),
        (
            "[problem]",
            "checks = [{ COUNT = inf }]\n[problem]",
            "inf cannot be the value of `COUNT`",
        ),
        ("[problem]", "checks = [{ COUNT = 0 }]\n[problem]", "a size is a whole number from 1"),
        ("[parameters]", "[parameters", "shift.toml:10:12"),
    ] {
        farm.write("shift.toml", fixture("shift.toml"));
        farm.edit("shift.toml", from, to);
        assert_contains(farm.run("submit tune shift.toml").exits(2).stderr, message);
    }
    assert_eq!(farm.json("jobs").as_array().unwrap().len(), 0);
}

#[test]
fn wrong_commands_exit_2_and_keep_the_users_file() {
    let sandbox = Sandbox::new();
    sandbox.write("kept.jsonl", "earlier results");
    sandbox.write("utf16.toml", b"\xff\xfes\0o\0");
    sandbox.write("wrong.toml", "[agent]\nlabel = 'x'");
    sandbox.write("long.toml", "server.keep_for = '18446744073709551615s 1000000000ns'");
    for (arguments, message) in [
        ("jobs --config long.toml", "too large a number for a time"),
        ("submit tune absent.toml", "absent.toml: No such file"),
        ("submit tune /dev/zero", "past the limit of 4 MiB"),
        ("submit tune utf16.toml", "save it as UTF-8"),
        ("submit tune shift.toml --on gpu --results kept.jsonl", "no device matches `gpu`"),
        ("submit tune shift.toml --on rack=7", "unknown selector key `rack`"),
        ("submit tune shift.toml --results no/such/folder", "no/such/folder: No such file"),
        ("submit tune shift.toml --shape SIZE=3", "the problem has no `SIZE`"),
        ("submit tune shift.toml --where 'MARK = 1'", "--where: in `MARK = 1`: unexpected `=`"),
        ("submit tune-xgemm --budget soon", "not a time"),
        ("submit tune-xgemm -m 0", "invalid value '0'"),
        ("submit tune-xgemm -m 2000000 -n 2000000", "past the device's memory limit"),
        ("submit tune-xgemm --precision complex-single", "need --kernel clblast"),
        ("status last", "there are no jobs yet"),
        ("results 123", "no job `123`"),
        ("agent", "needs `farm join`"),
        ("jobs --coordinator ftp://127.0.0.1:1", "expected HOST:PORT"),
        ("jobs --config wrong.toml", "wrong.toml:2:1: unknown field `label`"),
        ("coordinator --listen 0.0.0.0:0", "not on 0.0.0.0:0; run `farm init` first"),
        ("coordinator --listen 127.0.0.1:0 --http 0.0.0.0:0", "run `farm init` first"),
        ("join farm1_123", "this is not a whole token"),
        ("token create ann --role viewer", "`farm init` secures a coordinator"),
    ] {
        assert_contains(sandbox.run(arguments).exits(2).stderr, message);
    }
    assert_eq!(sandbox.read("kept.jsonl"), "earlier results");
}

#[test]
fn named_coordinator_that_is_down_is_an_error_not_a_fall_back() {
    let mut farm = Cluster::new(Sandbox::new());
    farm.coordinator.kill();
    assert_contains(
        farm.run("submit tune shift.toml").exits(3).stderr,
        "cannot reach the coordinator at",
    );
    assert!(!farm.path("data/embedded").exists());
}

#[test]
fn store_in_use_or_from_a_later_release_is_left_alone() {
    let mut farm = Cluster::new(Sandbox::without_drivers());
    assert_contains(
        farm.run("coordinator --listen 127.0.0.1:0").exits(2).stderr,
        "another coordinator is using",
    );
    farm.coordinator.kill();
    assert_eq!(farm.read("data/coordinator/format"), "3\n");
    farm.write("data/coordinator/format", "99\n");
    assert_contains(
        farm.run("coordinator --listen 127.0.0.1:0").exits(2).stderr,
        "store format `99`",
    );
    assert_eq!(farm.read("data/coordinator/format"), "99\n");
}
