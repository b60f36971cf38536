use super::*;

#[test]
fn builtin_suite_compiles() {
    Suite::compile(&builtin()).unwrap();
}
