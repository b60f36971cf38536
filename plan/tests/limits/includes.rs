use std::path::{Path, PathBuf};

use farm_spec::SpecError;
use farm_spec::bundle::{Files, write_out_includes};

use super::{Folder, assert_refused, numbered, only_source};

fn write_out(text: &str, files: &dyn Files) -> Result<String, SpecError> {
    write_out_includes(Path::new("k.cl"), text, &[], "", files)
}

/// Header `n` includes header `n + 1` twice, and the last holds `leaf`.
fn doubling(levels: u32, leaf: String) -> impl Files {
    Folder(move |name: &str| match name.parse::<u32>().ok()? {
        level if level == levels => Some(leaf.clone()),
        level => Some(format!("#include \"{}\"\n", level + 1).repeat(2)),
    })
}

#[test]
fn include_bomb_is_refused() {
    let start = "#include \"0\"";
    assert_refused(write_out(start, &doubling(60, " ".repeat(999))), "limit of 4194304 bytes");
    assert_refused(write_out(start, &doubling(99, String::new())), "nest deeper than 64");
}

#[test]
fn includes_that_write_nothing_are_limited_too() {
    let itself = "#include \"k.cl\"\n".repeat(100_000);
    assert_refused(write_out(&itself, &only_source(&itself)), "limit of 64 MiB read");

    let absent = format!("#if A\n{}", "#include \"a\"\n".repeat(1000));
    let folders: Vec<_> = numbered("$ ", 1000).split(' ').map(PathBuf::from).collect();
    let written =
        write_out_includes(Path::new("k.cl"), &absent, &folders, "", &Folder(|_: &str| None));
    assert_refused(written, "limit of 64 MiB read");
}

#[test]
fn repeated_pragma_once_gives_one_guard() {
    let written = write_out(&"#pragma once\n".repeat(200_000), &only_source("")).unwrap();
    assert_eq!((written.matches("#ifndef").count(), written.matches("#endif").count()), (1, 1));
}
