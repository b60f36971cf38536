//! The tunable libraries that a worker can call. Each has a module for its C interface.

use std::path::Path;

use farm_workload::library::Library;
use farm_workload::model::Digest;

use super::session::Session;
use crate::protocol::Failure;
use crate::protocol::request::{CallLibrary, ReadLibrary};

const ALL: [&LibraryCalls; 1] = [&super::clblast::CALLS];

pub struct LibraryCalls {
    pub library: &'static Library,
    /// The digest of the file that the path leads to, if that is this library.
    pub digest: fn(&Path) -> Result<Digest, Failure>,
    pub read_program: fn(&Session, ReadLibrary) -> Result<Vec<u8>, Failure>,
    pub call_and_check: fn(&Session, CallLibrary) -> Result<(), Failure>,
}

pub fn calls_of(id: &str) -> Result<&'static LibraryCalls, Failure> {
    let found = ALL.into_iter().find(|calls| calls.library.id == id);
    found.ok_or_else(|| Failure::unknown_library(id))
}

#[cfg(test)]
mod tests {
    use farm_workload::library::LIBRARIES;

    use crate::config::Config;

    #[test]
    fn every_library_has_its_calls_and_a_key_in_the_config() {
        for library in LIBRARIES {
            assert!(super::calls_of(library.id).is_ok(), "{}", library.id);
            assert!(Config::default().library_path(library).is_some(), "{}", library.id);
        }
    }
}
