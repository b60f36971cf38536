//! Writes a problem's inputs and right answers to files, once, for every worker to map.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use farm_workload::data::{Buffer, Fill, is_blank, second_poison};
use farm_workload::launch::{Commands, Data, Reference};
use opencl3::program::Program;

use super::buffers::{Buffers, wrong};
use super::channel::announce;
use super::contents::{self, Contents, expected_file, generate, input_file, map, read_only};
use super::run::Run;
use super::session::Session;
use super::{images, support};
use crate::protocol::{Failure, Phase};

/// An image whose poison could pass for its answer: where the answer ends up, and it.
struct Ambiguous {
    index: usize,
    holder: usize,
    poison: Vec<u8>,
}

pub fn make(session: &Session, data: &Data, fixture: &Path, blobs: &Path) -> Result<(), Failure> {
    support::check_requirements(session, &data.requires)?;
    (0..data.memories().count()).try_for_each(|it| images::support(session, data, it).map(drop))?;
    announce(Phase::Reference);
    // An earlier attempt may have left half of the files.
    fs::remove_dir_all(fixture)
        .and_then(|()| fs::create_dir(fixture))
        .map_err(Failure::unwritable)?;
    for (index, buffer) in data.buffers.iter().enumerate() {
        let store = |fill: &Fill, file: &Path| match buffer.verbatim(fill) {
            Some(digest) => symlink(blobs.join(&**digest), file).map_err(Failure::unwritable),
            None => write(file, &generate((index, buffer), fill, |it| map(&blobs.join(&**it)))?),
        };
        let (input, answer) = (input_file(fixture, index), expected_file(fixture, index));
        store(&buffer.fill, &input)?;
        if let Some(expected) = &buffer.expected {
            store(expected, &answer)?;
            second_poison(buffer, &map(&answer)?)
                .map_or(Ok(()), |poison| write(&input, &poison))?;
        }
    }
    match &data.reference {
        Some(Reference::Gemm(problem)) if data.buffers[2].expected.is_none() => {
            let [a, b, c] = [0, 1, 2].map(|index| map(&input_file(fixture, index)));
            write(
                &expected_file(fixture, 2),
                &problem.solve(data.buffers[2].element, &a?, &b?, &c?),
            )
        }
        Some(Reference::Kernel(commands)) => run_reference(session, commands, data, fixture, blobs),
        Some(Reference::Gemm(_)) | None => Ok(()),
    }
}

/// A file that is there already may be mapped, so it is replaced and not changed.
fn write(file: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let new = file.with_extension("new");
    fs::write(&new, bytes).and_then(|()| fs::rename(&new, file)).map_err(Failure::unwritable)
}

/// A reference that writes nothing, or only NaN, would make wrong kernels look right.
fn run_reference(
    session: &Session,
    commands: &Commands,
    data: &Data,
    fixture: &Path,
    blobs: &Path,
) -> Result<(), Failure> {
    let programs = session.build_all(commands, blobs)?;
    announce(Phase::Transfer);
    let mut buffers = Buffers::new(session, data.clone(), fixture)?;
    let run = Run::new(session, commands, &programs, &buffers)?;
    run.first(session, &mut buffers)?;
    let (mut changed, mut ambiguous) = (false, Vec::new());
    let kept = buffers.read_outputs(session, &run.holders, |index, answer| {
        let (buffer, holder) = (&data.buffers[index], run.holders[index]);
        changed |= answer != buffers.input(holder);
        if buffer.expected.is_some() {
            return Ok(());
        }
        if is_blank(buffer, answer) {
            let name = &buffer.name;
            return Err(wrong(format!(
                "it left `{name}` unwritten or all NaN (if it reads `{name}`, give that a `fill`)"
            )));
        }
        let poison = second_poison(&data.buffers[holder], answer);
        ambiguous.extend(poison.map(|poison| Ambiguous { index, holder, poison }));
        write(&expected_file(fixture, index), answer)
    });
    kept.map_err(|failure| run.with_step_of_stray_write(session, &mut buffers, failure))?;
    if !changed {
        return Err(wrong("it changed no output".into()));
    }
    if !ambiguous.is_empty() {
        drop((run, buffers));
        return change_poison(session, (commands, programs), data, fixture, ambiguous);
    }
    session.release_later((run, programs, buffers));
    Ok(())
}

/// Runs the reference again on the second poison. Where its answer stays the same it wrote the
/// pixel, and trials get that poison. Elsewhere they must leave the usual one, as it did.
fn change_poison(
    session: &Session,
    (commands, programs): (&Commands, Vec<Program>),
    data: &Data,
    fixture: &Path,
    mut images: Vec<Ambiguous>,
) -> Result<(), Failure> {
    let contents = |index, buffer: &Buffer| match images.iter().find(|it| it.holder == index) {
        Some(image) => Ok(Contents { input: read_only(&image.poison)?, expected: None }),
        None => contents::in_fixture(fixture, index, buffer),
    };
    let mut buffers = Buffers::holding(session, data.clone(), false, contents)?;
    let run = Run::new(session, commands, &programs, &buffers)?;
    run.first(session, &mut buffers)?;
    buffers.read_outputs(session, &run.holders, |index, again| {
        let Some(image) = images.iter_mut().find(|it| it.index == index) else { return Ok(()) };
        let (element, answer) = (data.buffers[index].element, map(&expected_file(fixture, index))?);
        let answers = answer.chunks_exact(element.size()).zip(again.chunks_exact(element.size()));
        for (poison, (first, second)) in image.poison.chunks_exact_mut(element.size()).zip(answers)
        {
            if first != second {
                poison.copy_from_slice(element.poison());
            }
        }
        write(&input_file(fixture, image.holder), &image.poison)
    })?;
    session.release_later((run, programs, buffers));
    Ok(())
}
