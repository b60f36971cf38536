//! Runs one conformance test.

mod host;
mod launch;
mod profile;
mod routines;

use std::path::Path;

use farm_model::Status;
use farm_spec::suite::{Action, TestCase};

pub use self::profile::is_embedded;
use super::session::Session;
use super::support;
use crate::protocol::{Cause, Code, Failure, source_file};

/// Answers with a differential test's output buffers, and with none for any other.
pub fn run(session: &Session, case: &TestCase, blobs: &Path) -> Result<Vec<Vec<u8>>, Failure> {
    if let Some(reason) = case.unmet(&session.info) {
        return Err(Failure::new(Status::Skip, Cause::Refused, reason));
    }
    support::check_requirements(session, &case.requires)?;
    match &case.action {
        Action::Launch { launch, differential } => {
            launch::run(session, launch, *differential, &launch::Arrays { case, blobs })
        }
        Action::Build { program } => {
            session.build(&Code::in_blobs(program, blobs)).map(|_| Vec::new())
        }
        Action::Skip(_) => unreachable!("its requirements are never met"),
        Action::FailToBuild { program, saying } => {
            fail_to_build(session, &Code::in_blobs(program, blobs), saying)?;
            Ok(Vec::new())
        }
        Action::Routine { program, routine } => {
            let source = std::fs::read_to_string(source_file(program, blobs));
            let source = source.map_err(|error| Failure::of_host("the source", error))?;
            profile::check_code(session, program, &source)?;
            routines::run(&host::Host { session, program, source: &source }, routine)?;
            Ok(Vec::new())
        }
    }
}

fn fail_to_build(session: &Session, code: &Code, saying: &str) -> Result<(), Failure> {
    let wrong = |detail: String| Failure::new(Status::Fail, Cause::Refused, detail);
    match session.build(code) {
        Ok(_) => Err(wrong("the build succeeded, but it was expected to fail".into())),
        Err(failure) if failure.status != Status::BuildError => Err(failure),
        Err(failure) if failure.log.contains(saying) || failure.detail.words.contains(saying) => {
            Ok(())
        }
        Err(Failure { detail, log, .. }) => {
            Err(Failure { log, ..wrong(format!("the build log lacks {saying:?}: {detail}")) })
        }
    }
}
