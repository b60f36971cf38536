//! Runs one conformance test.

mod host;
mod launch;
mod routines;
mod support;

use std::path::Path;

use farm_workload::model::Status;
use farm_workload::suite::{Action, TestCase};

use super::session::Session;
use crate::protocol::{Cause, Code, Failure};

/// Answers with a differential test's output buffers, and with none for any other.
pub fn run(session: &Session, case: &TestCase, blobs: &Path) -> Result<Vec<Vec<u8>>, Failure> {
    support::check(session, case)?;
    let file = blobs.join(case.source().map_or("", |digest| digest));
    match &case.action {
        Action::Launch { launch, differential } => {
            let code = Code::Source { file, program: launch.call.program.clone() };
            launch::run(session, &code, launch, *differential, &launch::Arrays { case, blobs })
        }
        Action::FailToBuild { program, saying } => {
            fail_to_build(session, &Code::Source { file, program: program.clone() }, saying)?;
            Ok(Vec::new())
        }
        Action::Routine { program, routine } => {
            let source = std::fs::read_to_string(file);
            let source = source.map_err(|error| Failure::of_host("the source", error))?;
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
        Err(failure) if failure.log.contains(saying) || failure.detail.contains(saying) => Ok(()),
        Err(Failure { detail, log, .. }) => {
            Err(Failure { log, ..wrong(format!("the build log lacks {saying:?}: {detail}")) })
        }
    }
}
