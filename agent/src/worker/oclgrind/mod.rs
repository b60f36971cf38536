//! Runs a launch under Oclgrind, which prints the faults that it finds. The code that Oclgrind
//! compiles is changed first, as the text of an LLVM module.

mod arithmetic;
mod false_alarms;
mod first_groups;
mod first_rounds;
mod llvm;

use farm_spec::launch::Command;
use farm_spec::work::Scope;

use self::llvm::Llvm;
use super::buffers::{Buffers, Placement};
use super::channel::announce;
use super::contents::{in_fixture, read_only};
use super::run::Run;
use super::session::Session;
use crate::protocol::request::{Load, Simulate};
use crate::protocol::{Code, Failure, Phase};

pub fn simulate(session: &Session, request: Simulate) -> Result<(), Failure> {
    let Simulate { load: Load { commands, codes, data, fixture, .. }, scope, oclgrind } = request;
    let is_for_races = matches!(scope, Scope::FirstRounds | Scope::Races);
    let quicker = is_for_races.then(|| without_check_of_unwritten_memory(session)).transpose()?;
    let session = quicker.as_ref().unwrap_or(session);
    let llvm = Llvm::of(&oclgrind)?;
    let mut modules = Vec::new();
    for code in &codes {
        let module = false_alarms::remove(&llvm.text_of(&session.binary(code)?)?);
        if module.contains("async_work_group_strided_copy") {
            return Err(Failure::unlaunchable("it loses track of what a strided copy initialises"));
        }
        modules.push(match scope {
            Scope::Arithmetic => arithmetic::check(&module),
            Scope::FirstRounds => first_rounds::keep(&module),
            _ => false_alarms::excuse_spare_elements(&module),
        });
    }
    let mut expansion =
        commands.expand(&data).map_err(|error| Failure::unlaunchable(error.cause))?;
    if scope.runs_only_first_groups() {
        modules = first_groups::keep(&mut expansion.operations, &modules);
    }
    let build = |module: &String| session.build(&Code::Binary(llvm.bitcode_of(module)?.into()));
    let programs = modules.iter().map(build).collect::<Result<Vec<_>, _>>()?;

    announce(Phase::Transfer);
    let longest = scope.longest_buffer(&data).unwrap_or(usize::MAX);
    let mut buffers = Buffers::holding(session, data, Placement::Bare, |index, buffer| {
        let mut contents = in_fixture(&fixture, index, buffer)?;
        if buffer.image.is_none() && contents.input.len() > longest {
            contents.input = read_only(&contents.input[..longest])?;
        }
        Ok(contents)
    })?;
    let run = Run::of_expansion(session, expansion, &programs, &buffers)?;
    run.one_by_one(session, &mut buffers, |command, buffers| match command {
        // When the host writes a part of a buffer, Oclgrind takes all of it for uninitialised.
        Command::Fill { to, .. } | Command::Copy { to, .. } => {
            buffers.rewrite(session, buffers.data.memory(to.memory).buffer)
        }
        Command::Launch(_) => Ok(()),
    })?;
    announce(Phase::Teardown);
    Ok(())
}

/// That check takes more than half of Oclgrind's time. Each new context reads the setting again.
fn without_check_of_unwritten_memory(session: &Session) -> Result<Session, Failure> {
    // SAFETY: Oclgrind has threads only during a launch, and the worker's own read no variable.
    unsafe { std::env::remove_var("OCLGRIND_UNINITIALIZED") };
    Session::on(session.device, session.info.clone())
}
