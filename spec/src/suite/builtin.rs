//! The built-in suite, whose files are in `spec/suites`.

use std::io;
use std::path::Path;

use farm_model::Bundle;

use crate::spec::bundle::Files;

macro_rules! tests {
    ($($area:literal),*) => { concat!($(include_str!(concat!("../../suites/", $area, ".toml")), "\n"),*) };
}

macro_rules! sources {
    ($($name:literal),*) => {
        &[$((concat!($name, ".cl"), include_str!(concat!("../../suites/", $name, ".cl")))),*]
    };
}

const TEXT: &str = tests!(
    "defaults",
    "barrier",
    "workgroup",
    "queue",
    "event",
    "thread",
    "buffer",
    "image",
    "atomic",
    "layout",
    "convert",
    "language",
    "math",
    "fp64",
    "fp16",
    "printf",
    "link",
    "binary",
    "context",
    "fuzzed"
);
const SOURCES: &[(&str, &str)] = sources!(
    "barrier",
    "workgroup",
    "host",
    "image",
    "atomic",
    "layout",
    "convert",
    "language",
    "math",
    "accuracy",
    "fp64",
    "fp16",
    "printf",
    "link",
    "fuzzed"
);

struct Embedded;

impl Files for Embedded {
    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        let found = SOURCES.iter().find(|(name, _)| Path::new(name) == path);
        found.map(|(_, text)| text.as_bytes().to_vec()).ok_or(io::ErrorKind::NotFound.into())
    }
}

pub fn builtin() -> Bundle {
    let gathered = super::gather(Path::new("builtin.toml"), TEXT.to_owned(), &Embedded);
    gathered.expect("the built-in suite names only its own files").bundle
}
