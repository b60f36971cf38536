//! Separate compiling and linking, with the units of link.cl, and program binaries.

use opencl3::error_codes::{CL_INVALID_BINARY, CL_LINK_PROGRAM_FAILURE, ClError};
use opencl3::kernel::{Kernel, create_kernel};
use opencl3::program::Program;
use opencl3::types::cl_program;

use crate::protocol::Phase;
use crate::worker::channel::announce;
use crate::worker::errors::Called;
use crate::worker::suite::host::*;

fn unit(host: &Host, name: &str) -> Outcome<Program> {
    let text = format!("#define {name}\n{}", host.text());
    Program::create_from_source(&host.session.context, &text).called("clCreateProgramWithSource")
}

fn object(host: &Host, name: &str) -> Outcome<Program> {
    host.session.compile(unit(host, name)?, c"", &[], &[])
}

fn link_and_run(host: &Host, inputs: &[cl_program]) -> Outcome {
    let linked = host.session.link(c"", inputs).called("clLinkProgram")?;
    advances(host, &Kernel::new(create_kernel(linked.0, c"advance").called("clCreateKernel")?))
}

/// Runs the kernel once, and checks that it does what `advance` should.
pub fn advances(host: &Host, kernel: &Kernel) -> Outcome {
    announce(Phase::Run);
    let queue = host.queue()?;
    let start = pattern(1, WORDS);
    let data = host.buffer(&start)?;
    queue.advance(kernel, &data, 5, &[])?;
    queue.expect(&data, &advanced(&start, [5]), &[])
}

pub fn link_units(host: &Host) -> Outcome {
    let units = [object(host, "CALLER")?, object(host, "FUNCTION")?, object(host, "CONSTANT")?];
    link_and_run(host, &units.each_ref().map(Program::get))
}

pub fn link_library(host: &Host) -> Outcome {
    let (function, constant) = (object(host, "FUNCTION")?, object(host, "CONSTANT")?);
    let library = host.session.link(c"-create-library", &[function.get(), constant.get()]);
    let caller = object(host, "CALLER")?;
    link_and_run(host, &[caller.get(), library.called_with("clLinkProgram", "of a library")?.0])
}

/// The header is a program object, and exists in no folder.
pub fn link_header(host: &Host) -> Outcome {
    let text = format!("#include \"embedded/function.h\"\n#define CALLER\n{}", host.text());
    let caller = Program::create_from_source(&host.session.context, &text);
    let caller = caller.called("clCreateProgramWithSource")?;
    let header = unit(host, "HEADER")?;
    link_and_run(
        host,
        &[host.session.compile(caller, c"", &[header.get()], &[c"embedded/function.h"])?.get()],
    )
}

pub fn link_unresolved(host: &Host) -> Outcome {
    let linked = host.session.link(c"", &[object(host, "CALLER")?.get()]);
    refuses("linking a call to an undefined function", linked, &[CL_LINK_PROGRAM_FAILURE])
}

fn binary(program: Program) -> Outcome<Vec<u8>> {
    announce(Phase::Compile);
    let binary = program.get_binaries().called("clGetProgramInfo")?.pop().unwrap_or_default();
    ensure(!binary.is_empty(), "the program's binary is empty").map(|()| binary)
}

fn load(host: &Host, binary: &[u8]) -> Result<Program, ClError> {
    announce(Phase::Compile);
    // SAFETY: the device is the context's, and has one binary.
    unsafe {
        Program::create_from_binary(&host.session.context, &[host.session.device.id()], &[binary])
    }
}

fn load_and_run(host: &Host, binary: &[u8]) -> Outcome<Program> {
    let mut program = load(host, binary).called("clCreateProgramWithBinary")?;
    program.build(&[host.session.device.id()], "").called_with("clBuildProgram", "of a binary")?;
    advances(host, &host.session.kernel(&program, "advance")?).map(|()| program)
}

/// A program that came from a binary has a working binary too.
pub fn binary_round_trip(host: &Host) -> Outcome {
    let loaded = load_and_run(host, &binary(host.build()?)?)?;
    load_and_run(host, &binary(loaded)?).map(drop)
}

/// The binary outlives the context that made it.
pub fn binary_in_new_context(host: &Host) -> Outcome {
    let binary = binary(Host { session: &host.new_session()?, ..*host }.build()?)?;
    load_and_run(host, &binary).map(drop)
}

pub fn binary_of_object(host: &Host) -> Outcome {
    let function =
        load(host, &binary(object(host, "FUNCTION")?)?).called("clCreateProgramWithBinary")?;
    let caller = object(host, "CALLER")?;
    link_and_run(host, &[caller.get(), function.get(), object(host, "CONSTANT")?.get()])
}

/// A driver may notice when the program is made, or only when it is built.
pub fn binary_invalid(host: &Host) -> Outcome {
    let built = load(host, &b"This is no program binary. ".repeat(40))
        .and_then(|mut program| program.build(&[host.session.device.id()], ""));
    refuses("text in place of a binary", built, &[CL_INVALID_BINARY])
}
