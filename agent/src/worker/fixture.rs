//! Writes a dataset's inputs and right answers to files, once, for every worker to map.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use farm_data::{Answer, Buffer, Fill, is_blank, remark_on_answers, second_poison};
use farm_expr::describe;
use farm_model::{Digest, Remark, Topic};
use farm_spec::launch::{Command, Commands, Data};
use opencl3::program::Program;

use super::buffers::{Buffers, Placement};
use super::channel::announce;
use super::contents::{
    self, Contents, changed_file, expected_file, generate, input_file, map, read_only,
};
use super::errors::wrong;
use super::run::Run;
use super::session::Session;
use super::{images, support};
use crate::protocol::request::MakeFixture;
use crate::protocol::{Failure, Phase, source_file};

/// An output whose poison could pass for its answer: where the answer ends up, and it.
struct Ambiguous {
    index: usize,
    holder: usize,
    poison: Vec<u8>,
}

pub fn make(session: &Session, request: &MakeFixture) -> Result<Vec<Remark>, Failure> {
    let MakeFixture { data, fixture, blobs, in_place_of } = request;
    let stand_in = data.reference_commands().zip(in_place_of.as_ref());
    let mut remarks = Vec::from_iter(
        stand_in.map(|(own, other)| check_stand_in(own, other, data, blobs)).transpose()?,
    );
    remarks.extend(write_files(session, data, fixture, blobs)?);
    announce(Phase::Reference);
    let mut mapped = Vec::new();
    for (index, buffer) in data.buffers.iter().enumerate() {
        let answer = expected_file(fixture, index);
        if buffer.output && answer.exists() {
            mapped.push((buffer, map(&input_file(fixture, index))?, map(&answer)?));
        }
    }
    let answers =
        mapped.iter().map(|(buffer, initial, expected)| Answer { buffer, initial, expected });
    let has_inputs = data.buffers.iter().any(|buffer| buffer.fill != Fill::Poison);
    remarks.extend(remark_on_answers(&answers.collect::<Vec<_>>(), has_inputs));
    Ok(remarks)
}

/// Other macros may build a reference only if they leave its code as it is. Otherwise an untried
/// configuration would say what is right.
fn check_stand_in(
    own: &Commands,
    unbuilt: &Commands,
    data: &Data,
    blobs: &Path,
) -> Result<Remark, Failure> {
    announce(Phase::Compile);
    let operations = own.expand(data).map(|expansion| expansion.operations).unwrap_or_default();
    let kernels = operations.iter().filter_map(|operation| match &operation.command {
        Command::Launch(launch) => Some((launch.program, &launch.kernel)),
        Command::Fill { .. } | Command::Copy { .. } => None,
    });
    for (program, kernel) in kernels.collect::<std::collections::BTreeSet<_>>() {
        let builds = [own, unbuilt].map(|commands| &commands.programs()[program]);
        let source = fs::read_to_string(source_file(builds[0], blobs))
            .map_err(|error| Failure::of_host("the source", error))?;
        let is_alike = builds[0].constants == builds[1].constants
            && (builds[0].constants.is_some()
                || builds[0].compiles_alike(builds[1], &source, kernel));
        if !is_alike {
            return Err(Failure::unlaunchable(
                "it is built with the start's values, and its code depends on them. Name values that build in [start]",
            ));
        }
    }
    let (start, other) =
        (describe(&unbuilt.programs()[0].defines), describe(&own.programs()[0].defines));
    Ok(Remark::note(
        Topic::Answer,
        format!(
            "the source does not build with {start}, so the reference was built with {other}. Its own code is the same with both"
        ),
    ))
}

fn write_files(
    session: &Session,
    data: &Data,
    fixture: &Path,
    blobs: &Path,
) -> Result<Vec<Remark>, Failure> {
    support::check_requirements(session, &data.requires)?;
    (0..data.memories().count())
        .try_for_each(|memory| images::support(session, data, memory).map(drop))?;
    announce(Phase::Reference);
    // An earlier attempt may have left half of the files.
    fs::remove_dir_all(fixture)
        .and_then(|()| fs::create_dir(fixture))
        .map_err(Failure::unwritable)?;
    for (index, buffer) in data.buffers.iter().enumerate() {
        let blob = |digest: &Digest| map(&blobs.join(&**digest));
        let store = |fill: &Fill, file: &Path| match buffer.verbatim(fill) {
            Some(digest) => symlink(blobs.join(&**digest), file).map_err(Failure::unwritable),
            None => write(file, &generate((data.seed_of(index), buffer), fill, blob)?),
        };
        let (input, answer) = (input_file(fixture, index), expected_file(fixture, index));
        store(&buffer.fill, &input)?;
        if let Some(expected) = &buffer.expected {
            store(expected, &answer)?;
            second_poison(buffer, &map(&answer)?)
                .map_or(Ok(()), |poison| write(&input, &poison))?;
        }
    }
    if let Some(commands) = data.reference_commands() {
        return run_reference(session, commands, data, fixture, blobs);
    }
    let operands = data.host_operands().unwrap_or_default();
    if let Some(&output) = operands.last().filter(|index| data.buffers[**index].expected.is_none())
    {
        let inputs = operands.iter().map(|index| map(&input_file(fixture, *index)));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let answer = data.solve_on_host(&inputs.iter().map(|input| &input[..]).collect::<Vec<_>>());
        answer.iter().try_for_each(|bytes| write(&expected_file(fixture, output), bytes))?;
    }
    Ok(Vec::new())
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
) -> Result<Vec<Remark>, Failure> {
    let programs = session.build_all(commands, blobs)?;
    announce(Phase::Transfer);
    let mut buffers = Buffers::new(session, data.clone(), fixture)?;
    let run = Run::new(session, commands, &programs, &buffers)?;
    run.first(session, &mut buffers)?;
    let mut outputs = buffers.outputs();
    let mut remarks = Vec::new();
    for index in written_without_mark(session, &buffers, &run.holders, fixture)? {
        let Buffer { name, reference_length, .. } = &data.buffers[index];
        match reference_length {
            None => outputs.push(index),
            Some(_) => remarks.push(Remark::not_checked(Topic::Answer, format!(
                "`{name}`, which the reference writes, since its size is tuned. If it is no result, give it scratch = true"
            ))),
        }
    }
    let mut changed = false;
    let mut ambiguous = Vec::new();
    let kept = buffers.read_outputs(session, &outputs, &run.holders, |index, answer| {
        let buffer = &data.buffers[index];
        let holder = run.holders[index];
        changed |= buffer.output && answer != buffers.input(holder);
        if buffer.expected.is_some() {
            return Ok(());
        }
        if buffer.output && is_blank(buffer, answer) {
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
        return Err(wrong(
            "it changed no output. Check each input's `fill`, and the scalars' values",
        ));
    }
    if ambiguous.is_empty() {
        session.release_later((run, programs, buffers));
    } else {
        drop((run, buffers));
        change_poison(session, (commands, programs), data, fixture, ambiguous)?;
    }
    Ok(remarks)
}

/// The buffers that the reference has written, though they are neither outputs nor scratch. Each
/// goes by its name after all swaps. Trials need not keep any buffer that it has changed.
fn written_without_mark(
    session: &Session,
    buffers: &Buffers,
    holders: &[usize],
    fixture: &Path,
) -> Result<Vec<usize>, Failure> {
    let mut written = Vec::new();
    for (index, &holder) in holders.iter().enumerate() {
        let is_asked_for = |index: usize| !buffers.data.buffers[index].role.is_scratch();
        if (is_asked_for(index) || is_asked_for(holder))
            && buffers.first_change(session, holder)?.is_some()
        {
            write(&changed_file(fixture, holder), &[])?;
            written.extend(is_asked_for(index).then_some(index));
        }
    }
    Ok(written)
}

/// Runs the reference again on the second poison. Where its answer stays the same it wrote the
/// element, and trials get that poison. Elsewhere they must leave the usual one, as it did.
fn change_poison(
    session: &Session,
    (commands, programs): (&Commands, Vec<Program>),
    data: &Data,
    fixture: &Path,
    mut outputs: Vec<Ambiguous>,
) -> Result<(), Failure> {
    let contents =
        |index, buffer: &Buffer| match outputs.iter().find(|output| output.holder == index) {
            Some(output) => Ok(Contents { input: read_only(&output.poison)?, expected: None }),
            None => contents::in_fixture(fixture, index, buffer),
        };
    let mut buffers = Buffers::holding(session, data.clone(), Placement::Guarded, contents)?;
    let run = Run::new(session, commands, &programs, &buffers)?;
    run.first(session, &mut buffers)?;
    let indices: Vec<_> = outputs.iter().map(|output| output.index).collect();
    buffers.read_outputs(session, &indices, &run.holders, |index, again| {
        let Some(output) = outputs.iter_mut().find(|output| output.index == index) else {
            return Ok(());
        };
        let element = data.buffers[index].element;
        let answer = map(&expected_file(fixture, index))?;
        let answers = answer.chunks_exact(element.size()).zip(again.chunks_exact(element.size()));
        for (poison, (first, second)) in output.poison.chunks_exact_mut(element.size()).zip(answers)
        {
            if first != second {
                poison.copy_from_slice(element.poison());
            }
        }
        write(&input_file(fixture, output.holder), &output.poison)
    })?;
    session.release_later((run, programs, buffers));
    Ok(())
}
