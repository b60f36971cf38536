//! A launch as a plain C program with its data, which is what a driver's vendor asks for.

use std::collections::HashMap;

use farm_workload::data::Fill;
use farm_workload::data::{Element, Tolerance, generate};
use farm_workload::launch::{Argument, Call, Launch, Reference};
use farm_workload::model::{DeviceInfo, Digest};

use crate::file::File;

/// `blobs` holds everything that the launch names.
pub fn files(launch: &Launch, device: &DeviceInfo, blobs: &HashMap<Digest, Vec<u8>>) -> Vec<File> {
    let (mut files, data) = (vec![File::new("repro.c", include_bytes!("repro.c"))], &launch.data);
    let inputs: Vec<_> = (0..)
        .zip(&data.buffers)
        .map(|(index, buffer)| match &buffer.fill {
            Fill::Blob(digest) => blobs[digest].clone(),
            _ => generate(buffer, index).unwrap_or_default(),
        })
        .collect();

    let mut buffers = String::new();
    for (index, (buffer, input)) in data.buffers.iter().zip(&inputs).enumerate() {
        let expected = match (&buffer.expected, &data.reference) {
            (Some(digest), _) => Some(blobs[digest].clone()),
            (_, Some(Reference::Gemm(gemm))) if buffer.output => {
                Some(gemm.solve(buffer.element, &inputs[0], &inputs[1], input))
            }
            _ => None,
        };
        files.extend(expected.map(|bytes| File::new(format!("buffer{index}.expected"), bytes)));
        files.push(File::new(format!("buffer{index}.input"), input.clone()));
        // A negative bound tells the program to scale it by the data.
        let Tolerance { absolute, relative, ulp } = buffer
            .tolerance
            .unwrap_or(Tolerance { absolute: -1.0, ..Tolerance::default_for(buffer.element, &[]) });
        let relative = relative + ulp as f64 * buffer.element.epsilon();
        let kind = match buffer.element {
            Element::Char | Element::Short | Element::Int | Element::Long => 'i',
            element if element.is_real() => 'f',
            _ => 'u',
        };
        let (name, size, output) =
            (literal(buffer.name.as_bytes()), buffer.element.size(), u8::from(buffer.output));
        buffers +=
            &format!("    {{{name}, '{kind}', {size}, {output}, {absolute:e}, {relative:e}}},\n");
    }

    let mut calls = String::new();
    for (role, call) in [("reference", data.reference_call()), ("kernel", Some(&launch.call))] {
        let Some((call, source)) = call.and_then(|call| Some((call, blobs.get(call.blob()?)?)))
        else {
            continue;
        };
        files.push(File::new(
            format!("{role}.cl"),
            call.program.text(&String::from_utf8_lossy(source)),
        ));
        calls += &initialiser(role, call);
    }
    let header = format!(
        "// The trial that repro.c runs. The last call is the one under test.
static const char DEVICE[] = {};
// Whether the last call's file holds the reference too.
static const int SHARES_SOURCE = {};
static const struct buffer BUFFERS[] = {{\n{buffers}    {{0}},\n}};
static const struct call CALLS[] = {{\n{calls}}};\n",
        literal(device.name.as_bytes()),
        u8::from(data.with_macros_of(&launch.call).is_some())
    );
    files.push(File::new("launch.h", header));
    files
}

fn initialiser(role: &str, call: &Call) -> String {
    let sizes = |sizes: &[usize]| {
        sizes.iter().chain(&[0; 3]).take(3).map(usize::to_string).collect::<Vec<_>>().join(", ")
    };
    let argument = |argument: &Argument| match argument {
        Argument::Buffer(index) => format!("{{{index}, 0, NULL}}, "),
        Argument::Local(bytes) => format!("{{-1, {bytes}, NULL}}, "),
        Argument::Scalar(bytes) => format!("{{-1, {}, {}}}, ", bytes.len(), literal(bytes)),
    };
    format!(
        "    {{\"{role}.cl\", {}, {}, {}, {{{}}}, {{{}}}, {},\n     (const struct argument[]){{{}{{0}}}}}},\n",
        literal(call.kernel.as_bytes()),
        literal(call.program.options.as_bytes()),
        call.global.len(),
        sizes(&call.global),
        sizes(&call.local),
        call.args.len(),
        call.args.iter().map(argument).collect::<String>(),
    )
}

/// A C string literal that holds exactly these bytes.
fn literal(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b" -_=.()".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}
