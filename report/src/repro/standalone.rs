//! A trial as a plain C program with its data, which is what a driver's vendor asks for.

use farm_data::image::channel_type;
use farm_data::{Buffer, Element, Fill, Role, SCRUB_SOURCE, Sampler, Tolerance};
use farm_model::DeviceInfo;
use farm_spec::launch::{Argument, Command, Commands, Data, Launch, Memory, Operation};
use farm_spec::suite::TestCase;
use itertools::Itertools;

use super::Blobs;
use crate::export::{literal, program_file};
use crate::file::File;

/// `blobs` holds everything that the launch names. It fails where the trial's steps or data cannot
/// be worked out, and the trial then never reached a driver.
pub fn files(
    launch: &Launch,
    test: Option<&TestCase>,
    device: &DeviceInfo,
    blobs: &Blobs,
) -> Result<Vec<File>, String> {
    let data = &launch.data;
    let mut files = vec![File::new("repro.c", include_bytes!("repro.c"))];
    files.extend(arrays(data, blobs)?);
    let mut programs = Vec::new();
    let mut runs = String::new();
    let of_reference =
        data.reference_commands().map(|commands| ("reference", commands, data.for_reference()));
    let of_kernel = ("kernel", &launch.commands, data.clone());
    for (role, commands, data) in of_reference.into_iter().chain([of_kernel]) {
        runs += &run(role, commands, &data, programs.len())?;
        for (index, program) in commands.programs().iter().enumerate() {
            let source =
                program.blob().and_then(|digest| blobs.get(digest)).ok_or("a source is missing")?;
            let file = program_file(role, index, program, &String::from_utf8_lossy(source))?;
            programs.push((program, file.name.clone()));
            files.push(file);
        }
    }
    let first_of_trial = programs.len() - launch.commands.programs().len();
    let program = |(index, (own, file)): (usize, &(&farm_spec::launch::Program, String))| {
        let same =
            launch.commands.programs().iter().position(|program| program.source == own.source);
        let stand_in = same
            .filter(|_| index < first_of_trial)
            .map_or(-1, |position| (first_of_trial + position) as i64);
        let options = literal(&own.options);
        let is_spirv = u8::from(own.constants.is_some());
        let units = own.units.unwrap_or(1);
        format!("    {{\"{file}\", {options}, {is_spirv}, {units}, {stand_in}}},\n")
    };
    let prints = test.iter().flat_map(|test| &test.stdout).map(|text| literal(text) + ", ");
    let memories =
        data.memories().enumerate().map(|(at, view)| memory(view, data.buffers.get(at), data));
    let header = format!(
        "// The trial that repro.c runs. The last run is the one under test.
#define USES_SPIRV {}
#define TRIES_OTHER_GUARDS {}
static const char *const PRINTS[] = {{{}NULL}};
static const char DEVICE[] = {};
static const char SCRUB_SOURCE[] = {};
static const struct memory MEMORIES[] = {{\n{}    {{0}},\n}};
static const struct program PROGRAMS[] = {{\n{}}};
static const struct run RUNS[] = {{\n{runs}}};\n",
        u8::from(programs.iter().any(|(program, _)| program.constants.is_some())),
        u8::from(test.is_none()),
        prints.collect::<String>(),
        literal(&device.name),
        literal(SCRUB_SOURCE),
        memories.collect::<String>(),
        programs.iter().enumerate().map(program).collect::<String>(),
    );
    files.push(File::new("launch.h", header));
    Ok(files)
}

fn arrays(data: &Data, blobs: &Blobs) -> Result<Vec<File>, String> {
    let contents = |index, buffer: &Buffer, fill: &Fill| {
        buffer.contents(fill, data.seed_of(index), fill.blob().map_or(&[], |digest| &blobs[digest]))
    };
    let inputs = data.buffers.iter().enumerate().map(|(at, own)| contents(at, own, &own.fill));
    let inputs: Vec<_> = inputs.collect::<Result<_, _>>()?;
    let mut files = Vec::new();
    for (index, (buffer, shared)) in
        data.buffers.iter().zip(data.for_reference().buffers).enumerate()
    {
        let expected = match (&buffer.expected, data.host_operands()) {
            (Some(fill), _) => Some(contents(index, buffer, fill)?),
            (_, Some(operands)) if buffer.output => {
                data.solve_on_host(&operands.iter().map(|at| &inputs[*at][..]).collect::<Vec<_>>())
            }
            _ => None,
        };
        files.extend(expected.map(|bytes| File::new(format!("buffer{index}.expected"), bytes)));
        if shared.length != buffer.length {
            let bytes = contents(index, &shared, &shared.fill)?;
            files.push(File::new(format!("buffer{index}.reference"), bytes));
        }
    }
    let input = |(index, bytes)| File::new(format!("buffer{index}.input"), bytes);
    files.extend(inputs.into_iter().enumerate().map(input));
    Ok(files)
}

/// `own` is `None` for a view.
fn memory(memory: Memory, own: Option<&Buffer>, data: &Data) -> String {
    let mut text =
        format!("    {{.name = {}, .item_bytes = {}", literal(memory.name), memory.item_bytes());
    text += &format!(", .whole = {}", memory.buffer);
    let holds_image =
        data.views.iter().any(|view| view.buffer == memory.buffer && view.image.is_some());
    if own.is_some() && holds_image {
        text += ", .holds_an_image = 1";
    }
    if let Some(image) = memory.image {
        let channel = channel_type(memory.element, image.normalized).unwrap_or_default().1;
        let kind = image.kind(own.is_none()).1;
        let order = image.order as u32;
        let layers = image.layers.unwrap_or(0);
        let (size, region) = (list(&image.size), list(&image.region()));
        text += &format!(
            ",\n     .image = {{{kind:#x}, {{{order:#x}, {channel:#x}}}, {size}, {layers}, {region}}}"
        );
    }
    let Some(buffer) = own else {
        let Memory { offset, bytes, .. } = memory;
        return text + &format!(", .is_view = 1, .offset = {offset}, .bytes = {bytes}}},\n");
    };
    let fields: Vec<_> = match &buffer.record {
        Some(record) => Vec::from_iter(record.fields.iter().map(|member| {
            field(&member.name, member.element, [member.count, member.offset], member.tolerance)
        })),
        None => {
            let of_image =
                memory.image.filter(|image| image.normalized).map(|_| buffer.tolerance_for(&[]));
            vec![field("", buffer.element, [1, 0], buffer.tolerance.or(of_image))]
        }
    };
    match buffer.role {
        _ if buffer.reference_length.is_some() => {}
        Role::Scratch => {}
        Role::Blank => text += ", .role = BLANK",
        Role::Input => text += ", .role = INPUT",
    }
    let is_number = buffer.fill == Fill::Poison && !buffer.element.is_real();
    text + &format!(
        ", .is_output = {}, .poison_is_a_number = {},\n     .field_count = {}, .fields = (const struct field[]){{{}}}}},\n",
        u8::from(buffer.output),
        u8::from(is_number),
        fields.len(),
        fields.join(", ")
    )
}

fn field(
    name: &str,
    element: Element,
    [count, offset]: [usize; 2],
    tolerance: Option<Tolerance>,
) -> String {
    // A negative bound tells the program to scale it by the data.
    let Tolerance { absolute, relative, ulp, outliers, any_order, bits } =
        tolerance.unwrap_or(Tolerance { absolute: -1.0, ..Tolerance::default_for(element, &[]) });
    let relative = relative + ulp as f64 * element.epsilon();
    let kind = match (element.is_real(), element.is_signed()) {
        (true, _) => 'f',
        (_, true) => 'i',
        _ => 'u',
    };
    let name = literal(name);
    let size = element.size();
    let bounds = format!(
        "{absolute:e}, {relative:e}, {outliers:e}, {}, {}",
        u8::from(any_order),
        u8::from(bits)
    );
    format!("{{{name}, '{kind}', {size}, {count}, {offset}, {bounds}}}")
}

fn run(
    role: &str,
    commands: &Commands,
    data: &Data,
    first_program: usize,
) -> Result<String, String> {
    let expansion = commands.expand(data).map_err(|error| error.cause)?;
    let operations = expansion.operations.iter();
    let commands: String = operations.map(|own| command(own, data, first_program)).collect();
    let count = expansion.operations.len();
    let holders = list(&[&expansion.holders[..], &[0]].concat());
    Ok(format!(
        "    {{\"{role}\", (const int[]){holders}, {count}, (const struct command[]){{\n{commands}    }}}},\n"
    ))
}

fn command(operation: &Operation, data: &Data, first_program: usize) -> String {
    let fields = match &operation.command {
        Command::Launch(launch) => format!(
            "LAUNCH, .program = {}, .kernel = {}, .dimensions = {}, .global = {}, .local = {}, .offset = {},\n         \
             .argument_count = {}, .arguments = (const struct argument[]){{{}{{0}}}}",
            first_program + launch.program,
            literal(&launch.kernel),
            launch.global.len(),
            list(&launch.global),
            list(&launch.local),
            list(&launch.offset),
            launch.args.len(),
            launch.args.iter().map(argument).collect::<String>(),
        ),
        Command::Fill { to, bytes, pattern } => {
            let memory = data.memory(to.memory);
            let pattern = memory
                .image
                .map_or(pattern.clone(), |image| image.fill_colour(memory.element, pattern));
            format!(
                "FILL, .to = {}, .to_offset = {}, .bytes = {bytes}, .pattern = {}, .pattern_bytes = {}",
                to.memory,
                to.offset,
                literal(&pattern),
                pattern.len()
            )
        }
        Command::Copy { from, to, bytes } => format!(
            "COPY, .from = {}, .from_offset = {}, .to = {}, .to_offset = {}, .bytes = {bytes}",
            from.memory, from.offset, to.memory, to.offset
        ),
    };
    let name = operation.place().unwrap_or_else(|| operation.step.name.clone());
    format!("        {{{}, {fields}}},\n", literal(name))
}

fn argument(argument: &Argument) -> String {
    match argument {
        Argument::Buffer(index) => format!("{{MEMORY, .memory = {index}}}, "),
        Argument::Local(bytes) => format!("{{VALUE, .bytes = {bytes}}}, "),
        Argument::Scalar(bytes) => {
            format!("{{VALUE, .bytes = {}, .value = {}}}, ", bytes.len(), literal(bytes))
        }
        Argument::Null => "{MEMORY, .memory = -1}, ".into(),
        Argument::Sampler(Sampler { normalized, addressing, filter }) => {
            let [addressing, filter] = [*addressing as u32, *filter as u32];
            let normalized = u8::from(*normalized);
            format!("{{SAMPLER, .sampler = {{{normalized}, {addressing:#x}, {filter:#x}}}}}, ")
        }
    }
}

/// An initialiser of an array, whose remaining elements are zero.
fn list(numbers: &[usize]) -> String {
    if numbers.is_empty() { "{0}".into() } else { format!("{{{}}}", numbers.iter().join(", ")) }
}
