//! A test that is one launch, or steps, on guarded buffers.

use std::path::Path;

use farm_data::{Buffer, Fill, second_poison};
use farm_model::{CircumstanceKind, Digest, Status};
use farm_spec::launch::{Launch, Program};
use farm_spec::suite::TestCase;
use memmap2::Mmap;

use super::profile;
use crate::protocol::{Failure, Phase, source_file};
use crate::worker::buffers::{Buffers, Placement};
use crate::worker::channel::announce;
use crate::worker::contents::{Contents, generate, map, read_only};
use crate::worker::errors::Called;
use crate::worker::images;
use crate::worker::run::Run;
use crate::worker::session::Session;

/// Where a test's arrays and sources are.
pub struct Arrays<'a> {
    pub case: &'a TestCase,
    pub blobs: &'a Path,
}

impl Arrays<'_> {
    fn get(&self, digest: &Digest) -> Result<Mmap, Failure> {
        match self.case.inline.get(digest) {
            Some(bytes) => read_only(bytes),
            None => map(&self.blobs.join(&**digest)),
        }
    }

    fn source(&self, program: &Program) -> Result<String, Failure> {
        match program.blob().and_then(|digest| self.case.inline.get(digest)) {
            Some(bytes) => Ok(String::from_utf8_lossy(bytes).into()),
            None => std::fs::read_to_string(source_file(program, self.blobs))
                .map_err(|error| Failure::of_host("the source", error)),
        }
    }

    fn contents(&self, index: usize, buffer: &Buffer) -> Result<Contents, Failure> {
        announce(Phase::Reference);
        let bytes = |fill: &Fill| match buffer.verbatim(fill) {
            Some(digest) => self.get(digest),
            None => read_only(&generate((index, buffer), fill, |digest| self.get(digest))?),
        };
        let expected = buffer.expected.as_ref().map(bytes).transpose()?;
        let input = match expected.as_ref().and_then(|answer| second_poison(buffer, answer)) {
            Some(poison) => read_only(&poison)?,
            None => bytes(&buffer.fill)?,
        };
        announce(Phase::Transfer);
        Ok(Contents { input, expected })
    }
}

pub fn run(
    session: &Session,
    Launch { commands, data }: &Launch,
    differential: bool,
    arrays: &Arrays,
) -> Result<Vec<Vec<u8>>, Failure> {
    // A device without images would not build the kernel, and that must be a skip.
    (0..data.memories().count())
        .try_for_each(|memory| images::support(session, data, memory).map(drop))?;
    for program in commands.programs().iter().filter(|program| program.constants.is_none()) {
        profile::check_code(session, program, &arrays.source(program)?)?;
    }
    // Mistakes in the commands are reported below.
    let expansion = commands.expand(data).unwrap_or_default();
    profile::check_groups(session, &expansion, |_, _| None)?;
    let build = |program| session.build_source(program, &arrays.source(program)?);
    let programs = commands.programs().iter().map(build).collect::<Result<Vec<_>, _>>()?;
    announce(Phase::Transfer);
    let contents = |index, buffer: &Buffer| {
        let contents = arrays.contents(index, buffer)?;
        profile::check_values(session, buffer.element, &contents).map(|()| contents)
    };
    let mut buffers = Buffers::holding(session, data.clone(), Placement::Guarded, contents)?;
    let run = Run::new(session, commands, &programs, &buffers)?;
    // NVIDIA's driver gives most kernels a limit of 256, and runs larger groups all the same.
    run.first(session, &mut buffers).or_else(|failure| {
        let limit_of = |program: usize, name: &str| {
            let kernel = session.kernel(&programs[program], name).ok()?;
            kernel.get_work_group_size(session.device.id()).ok()
        };
        if failure.status == Status::LaunchError {
            profile::check_groups(session, &expansion, limit_of)?;
        }
        Err(failure)
    })?;
    // Some drivers hold printf's output back until the queue is finished.
    session.queue.finish().called("clFinish")?;
    run.check(session, &mut buffers)?;
    // Waiting for each step would hide a driver's mistakes in ordering them. But a second run
    // would print twice, and pass for a test that expects a text twice.
    if !run.is_one_command() && arrays.case.stdout.is_empty() {
        run.back_to_back(session, &mut buffers, || Ok(()))?;
        announce(Phase::Transfer);
        run.check(session, &mut buffers).map_err(|failure| {
            failure
                .with(CircumstanceKind::Explained, ", but only with the steps queued back to back")
        })?;
    }
    let mut output = Vec::new();
    if differential {
        buffers.read_outputs(session, &buffers.outputs(), &run.holders, |_, bytes| {
            output.push(bytes.to_vec());
            Ok(())
        })?;
    }
    Ok(output)
}
