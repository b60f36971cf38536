//! The tunable libraries that a worker can call. Each has a module for its C interface.

use std::path::Path;

use farm_blas::library::{Library, LibraryKernel};
use farm_expr::Bindings;
use farm_model::{Digest, LibrarySource, Precision, Status};
use farm_spec::data::blas::BlasCall;
use opencl3::types::{cl_command_queue, cl_mem};

use super::session::Session;
use crate::protocol::{Cause, Failure};

const ALL: [&LibraryCalls; 1] = [&super::clblast::CALLS];

/// Each function takes the library's path first.
pub struct LibraryCalls {
    pub library: &'static Library,
    /// The digest of the file that the path leads to, if that is this library.
    pub digest: fn(&Path) -> Result<Digest, Failure>,
    /// The sources that a call of the family's routine builds, as the library has them.
    pub programs: fn(&Path, &Session, LibraryKernel) -> Result<Vec<String>, Failure>,
    /// The device's type, vendor, architecture and name, as the library looks them up.
    pub identity: fn(&Session) -> Option<[String; 4]>,
    /// Overrides all of a family's parameters, for as long as the process lives.
    pub set: fn(&Path, &Session, LibraryKernel, &Bindings) -> Result<(), Failure>,
    pub enqueue: fn(&Path, Enqueued) -> Result<(), Failure>,
}

#[derive(Clone, Copy)]
pub struct Enqueued<'a> {
    pub queue: cl_command_queue,
    pub precision: Precision,
    pub call: &'a BlasCall,
    pub operands: &'a [cl_mem],
}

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
    Ok(LibrarySource { device: (calls.identity)(session), ..found })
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
