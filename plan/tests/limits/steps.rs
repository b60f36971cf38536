use std::path::Path;

use farm_data::npy;
use farm_model::{DeviceInfo, Limits};
use farm_spec::suite::{self, Suite};
use farm_spec::{CannotRun, Spec, bundle};

use super::{ANY_KERNEL, assert_refused, costly, numbered, only_source};

const LAUNCH: &str = "{ kernel = 'k', global = [1] }";

fn check(args: &str, steps: &str, parameters: &str) -> Result<(), CannotRun> {
    let text =
        format!("source = 'k.cl'\nargs = [{args}]\nsteps = [{steps}]\n[parameters]\n{parameters}");
    let bundle = bundle::gather(Path::new("s.toml"), text, &only_source(ANY_KERNEL))?.bundle;
    let limits = Limits {
        global_memory_bytes: u64::MAX,
        max_allocation_bytes: u64::MAX,
        ..Limits::default()
    };
    let spec = Spec::compile(&bundle, &DeviceInfo { limits, ..DeviceInfo::default() }, &[], None)?;
    spec.validate(&spec.problem, &spec.space(&spec.problem)).map(drop)
}

fn repeated(count: &str, steps: &str) -> String {
    format!("{{ repeat = {count}, steps = [{steps}] }}")
}

#[test]
fn trial_may_have_ten_thousand_launches_and_no_more() {
    assert_eq!(check("", &repeated("10000", LAUNCH), "A = 'range(65535)'"), Ok(()));
    assert_refused(check("", &repeated("10001", LAUNCH), "A = [1]"), "limit of 10000 launches");
}

#[test]
fn loop_that_launches_nothing_ends_too() {
    let idle = "{ when = 0, kernel = 'k', global = [1] }";
    let nested = (0..7).fold(idle.to_owned(), |inner, _| repeated("1000000", &inner));
    let large =
        "{ name = 's', type = 'struct', fields = [{ type = 'long16', size = 16, value = 0 }] }";
    for (args, steps) in [
        ("", nested),
        ("", format!("{{ while = 1, steps = [{{ set = {{ n = '{}' }} }}, {idle}] }}", costly("A"))),
        (large, repeated("9999", LAUNCH)),
    ] {
        assert_refused(check(args, &steps, "A = [1]"), "limit of 4000000 operations");
    }
}

#[test]
fn steps_as_written_are_limited() {
    let deep = (0..8).fold(LAUNCH.to_owned(), |inner, _| repeated("1", &inner));
    let variables = format!("{{ set = {{ {} last = 1 }} }}", numbered("v$ = 1, ", 256));
    for (steps, expected) in [
        (deep, "limit of 8 levels"),
        (format!("{LAUNCH},").repeat(257), "limit of 256 steps"),
        (variables, "limit of 256 counters and variables"),
    ] {
        assert_refused(check("", &steps, "A = [1]"), expected);
    }
}

#[test]
fn arguments_of_the_new_kinds_are_limited() {
    let nested = (0..6).fold("{ type = 'int3' }".to_owned(), |inner, _| {
        format!("{{ type = 'struct', size = 100, fields = [{inner}] }}")
    });
    for (keys, expected) in [
        (format!("type = 'struct', size = 1, fields = [{nested}]"), "limit of 256 fields and 64 KiB"),
        ("type = 'struct', fields = [{ type = 'long16', size = 9223372036854775807, value = 0 }]".into(), "limit of 256 fields and 64 KiB"),
        ("type = 'struct', size = '2 ** 47', fields = [{ type = 'long16', size = 500 }]".into(), "limit of 2^48 elements"),
        ("type = 'int', image = { size = [1e9, 1e9, 1e9], order = 'R' }".into(), "limit of 2^48 values"),
        ("type = 'long', size = '2 ** 40', fill = 'i'".into(), "limit of 4000000000 operations"),
        (format!("type = 'long', fill = [{}]", "-1,".repeat(9000)), "limit of 64 KiB"),
    ] {
        assert_refused(check(&format!("{{ name = 'a', {keys} }}"), LAUNCH, "A = [1]"), expected);
    }
}

#[test]
fn values_in_pythons_notation_are_limited() {
    assert_refused(check("", LAUNCH, "A = 'range(10**12)'"), "at most 65535 values");
    assert_refused(
        check("", LAUNCH, &numbered("P$ = 'range(65535)'\n", 256)),
        "limit of 4 MiB when written out",
    );
}

#[test]
fn steps_of_a_suite_share_one_limit() {
    let step = format!("{{ kernel = 'k', global = ['{}'] }}", costly("1"));
    let test =
        format!("[[test]]\nname = 't$'\nstdout = 'x'\nsteps = [{}]\n", repeated("1000", &step));
    let text = format!("source = 'k.cl'\n{}", numbered(&test, 20));
    let bundle = suite::gather(Path::new("s.toml"), text, &only_source(ANY_KERNEL)).unwrap().bundle;
    assert_refused(Suite::compile(&bundle), "steps are past the limit of 20000000 operations");
}

#[test]
fn test_with_steps_fits_in_a_lease() {
    let large =
        "{ name = 's', type = 'struct', fields = [{ type = 'char', size = 60000, value = 0 }] }";
    let text = format!(
        "[[test]]\nname = 't'\nsource = 'k.cl'\nstdout = 'x'\nargs = [{large}]\nsteps = [{LAUNCH}]"
    );
    let bundle = suite::gather(Path::new("s.toml"), text, &only_source(ANY_KERNEL)).unwrap().bundle;
    assert_refused(Suite::compile(&bundle), "steps are past the limit of 256 KiB");
}

#[test]
fn structured_array_is_limited() {
    for descr in [
        "[('a', '<f8', (4294967296,))]",
        "[('', '|V99999999999')]",
        "[('a', [('b', '<i2'), ('c', '|u1')], (9999,))]",
    ] {
        assert_refused(
            npy::parse(&super::arrays::file(descr, "(0,)")),
            "limit of 256 fields and 64 KiB",
        );
    }
}
