//! Writes a problem's inputs and right answers to files, once, for every worker to map.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use farm_workload::data::Fill;
use farm_workload::data::{generate, is_blank};
use farm_workload::launch::{Call, Data, Reference};
use farm_workload::model::Status;

use super::buffers::{Buffers, map};
use super::channel::announce;
use super::session::Session;
use crate::protocol::{Cause, Code, Failure, Phase};

pub fn input_file(fixture: &Path, buffer: usize) -> PathBuf {
    fixture.join(format!("{buffer}.input"))
}

pub fn expected_file(fixture: &Path, buffer: usize) -> PathBuf {
    fixture.join(format!("{buffer}.expected"))
}

fn scratch(error: std::io::Error) -> Failure {
    Failure::of_host("cannot write to the agent's scratch folder", error)
}

pub fn make(session: &Session, data: &Data, fixture: &Path, blobs: &Path) -> Result<(), Failure> {
    announce(Phase::Reference);
    // An earlier attempt may have left half of the files.
    fs::remove_dir_all(fixture).and_then(|()| fs::create_dir(fixture)).map_err(scratch)?;
    for (index, buffer) in data.buffers.iter().enumerate() {
        let written = match &buffer.fill {
            Fill::Blob(digest) => symlink(blobs.join(&**digest), input_file(fixture, index)),
            _ => fs::write(input_file(fixture, index), generate(buffer, index).unwrap_or_default()),
        };
        written.map_err(scratch)?;
        if let Some(digest) = &buffer.expected {
            symlink(blobs.join(&**digest), expected_file(fixture, index)).map_err(scratch)?;
        }
    }
    let keep = |index: usize, answer: &[u8]| match data.buffers[index].expected {
        Some(_) => Ok(()),
        None => fs::write(expected_file(fixture, index), answer).map_err(scratch),
    };
    match &data.reference {
        None => Ok(()),
        Some(Reference::Gemm(problem)) => {
            let [a, b, c] = [0, 1, 2].map(|index| map(&input_file(fixture, index)));
            keep(2, &problem.solve(data.buffers[2].element, &a?, &b?, &c?))
        }
        Some(Reference::Kernel(call)) => run_reference(session, call, data, fixture, blobs, keep),
    }
}

/// A reference that writes nothing, or only NaN, would make wrong kernels look right.
fn run_reference(
    session: &Session,
    call: &Call,
    data: &Data,
    fixture: &Path,
    blobs: &Path,
    keep: impl Fn(usize, &[u8]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let file = blobs.join(call.blob().map_or("", |digest| digest));
    let program = session.build(&Code::Source { file, program: call.program.clone() })?;
    let kernel = session.kernel(&program, &call.kernel)?;
    announce(Phase::Transfer);
    let mut buffers = Buffers::new(session, data.clone(), fixture)?;
    buffers.bind(&kernel, &call.args)?;
    buffers.restore(session)?;
    session.first_launch(&kernel, (&call.global, &call.local))?;
    announce(Phase::Transfer);
    let wrong = |detail: String| Failure::new(Status::Fail, Cause::Ran, detail);
    let mut changed = false;
    buffers.read_outputs(session, |index, answer| {
        let buffer = &data.buffers[index];
        if buffer.expected.is_none() && is_blank(buffer.element, answer) {
            let name = &buffer.name;
            return Err(wrong(format!(
                "it left `{name}` unwritten or all NaN (if it reads `{name}`, give that a `fill`)"
            )));
        }
        changed |= *answer != *map(&input_file(fixture, index))?;
        keep(index, answer)
    })?;
    session.release_later((kernel, program, buffers));
    if changed { Ok(()) } else { Err(wrong("it changed no output".into())) }
}
