//! The tunable libraries that a worker can call. Each has a module for its C interface.

mod clblast;
mod interface;

use std::path::Path;

use farm_blas::library::LibraryKernel;
use farm_model::{LibrarySource, Status};

pub use self::interface::{Enqueued, LibraryCalls};
use super::session::Session;
use crate::protocol::{Cause, Failure};

const ALL: [&LibraryCalls; 1] = [&clblast::CALLS];

pub fn calls_of(id: &str) -> Result<&'static LibraryCalls, Failure> {
    let found = ALL.into_iter().find(|calls| calls.library.id == id);
    found.ok_or_else(|| Failure::unknown_library(id))
}

/// Gives the shipped parameters, whatever has been overridden.
pub fn read(
    session: &Session,
    path: &Path,
    kernel: LibraryKernel,
) -> Result<LibrarySource, Failure> {
    let calls = calls_of(kernel.family.library.id)?;
    let found = kernel.family.extract(&(calls.programs)(path, session, kernel)?);
    let found = found
        .map_err(|unknown| Failure::new(Status::BuildError, Cause::Refused, unknown.to_string()))?;
    Ok(LibrarySource {
        device: (calls.identity)(session),
        version: (calls.version)(path)?,
        ..found
    })
}

#[cfg(test)]
mod tests {
    use farm_blas::library::LIBRARIES;

    use crate::config::Config;

    #[test]
    fn every_library_has_its_calls_and_a_key_in_the_config() {
        for library in LIBRARIES {
            assert!(super::calls_of(library.id).is_ok(), "{}", library.id);
            assert!(Config::default().library_path(library).is_some(), "{}", library.id);
        }
    }
}
