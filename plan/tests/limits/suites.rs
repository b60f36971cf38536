use std::path::Path;

use farm_spec::SpecError;
use farm_spec::suite::{Suite, gather};

use super::{ANY_KERNEL, assert_refused, costly, numbered, only_source};

const TEST: &str = "[[test]]\nname = 't$'\nkernel = 'k'\nglobal = [1]\n\
                    args = [{ name = 'a', type = 'char', size = 1, expect = 1 }]\n";

fn compile(tests: &str, source: &str) -> Result<Suite, SpecError> {
    let text = format!("source = 'k.cl'\n{tests}");
    Suite::compile(&gather(Path::new("s.toml"), text, &only_source(source))?.bundle)
}

#[test]
fn mistake_at_the_end_of_the_largest_suite_has_its_place() {
    let padded = format!("{TEST}#{}\n", "é".repeat(300));
    let tests = numbered(&padded, 4999) + &TEST.replace("expect = 1", "expect = 'j'");
    let source = ANY_KERNEL.to_owned() + &numbered("void f$(int a) {}\n", 10_000);
    assert_refused(compile(&tests, &source), "s.toml:30000:57: in `j`: undefined name");
}

#[test]
fn formulas_of_a_suite_share_one_limit() {
    let test = TEST.replace("1, expect = 1", &format!("262144, expect = '{} > 0'", costly("i")));
    assert_refused(compile(&test, ANY_KERNEL), "past the limit of 100000000 operations");
}

#[test]
fn settings_that_every_test_copies_are_limited() {
    for setting in [
        format!("options = '{}'", "-w ".repeat(3000)),
        format!("include = [{}]", "'',".repeat(3000)),
        format!("requires = [{}]", "'images',".repeat(3000)),
        format!("timeout = '{}'", "1s ".repeat(3000)),
    ] {
        let expected = "for every test are past the limit of 8 KiB";
        assert_refused(compile(&format!("{setting}\n{TEST}"), ANY_KERNEL), expected);
    }
}

#[test]
fn long_lists_in_a_test_are_refused() {
    let args = numbered("{ name = 'a$', type = 'long', size = '2 ** 48 - 1' },", 10_000);
    let many_args = TEST.replace("args = [", &format!("args = [{args}"));
    assert_refused(compile(&many_args, ANY_KERNEL), "past the limit of 1024 arguments");
    let many_defines = format!("{TEST}{}", numbered("defines.N$ = 1\n", 257));
    assert_refused(compile(&many_defines, ANY_KERNEL), "past the limit of 256 defines");
}

#[test]
fn sources_of_a_suite_share_one_limit() {
    let tests = numbered(&format!("{TEST}include = ['$']\n"), 70);
    let source = ANY_KERNEL.to_owned() + &" ".repeat(1 << 20);
    assert_refused(compile(&tests, &source), "limit of 64 MiB read");
}
