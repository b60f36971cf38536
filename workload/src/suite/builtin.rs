//! The built-in suite, whose files are in `workload/suites`.

use std::io;
use std::path::Path;

use crate::model::Bundle;
use crate::spec::bundle::Files;

/// Each area is a list of tests and the kernels that they name.
macro_rules! areas {
    ($($area:literal),* $(,)?) => {
        const TEXT: &str = concat!(
            include_str!("../../suites/defaults.toml"),
            $(include_str!(concat!("../../suites/", $area, ".toml"))),*
        );
        const SOURCES: &[(&str, &str)] =
            &[$((concat!($area, ".cl"), include_str!(concat!("../../suites/", $area, ".cl")))),*];
    };
}

areas!("barrier");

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
