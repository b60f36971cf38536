//! A recorded launch's arguments, as a suite writes them.

mod memory;
mod values;

use farm_data::Element;
use farm_data::image::{Addressing, Filter};
use farm_intercept::launch::{Argument, Launch, Memory};
use toml::Table;

use self::memory::{Region, image_format};
use self::values::{record_of, type_keys, value_keys};
use crate::code::{Code, Parameter};
use crate::files::NewFile;

/// The contents of each of a launch's regions.
pub type Contents<'a> = Vec<&'a [u8]>;

pub struct Arguments<'a> {
    /// The test's `args`.
    pub all: Vec<Table>,
    /// What the kernel is given, by name. Arguments that overlap make that differ from `all`.
    pub passed: Vec<String>,
    pub files: Vec<NewFile<'a>>,
}

/// Refuses a launch that no suite can describe, whatever its memory holds.
pub fn check(launch: &Launch, code: &Code) -> Result<(), String> {
    let parameters = parameters(launch, code);
    launch.arguments.iter().zip(&parameters).try_for_each(|(argument, parameter)| match argument {
        Argument::Memory { memory } => {
            memory.image.iter().try_for_each(|image| image_format(image).map(drop))
        }
        _ => keys_without_memory(argument, parameter).map(drop),
    })
}

/// Without `outputs` nothing is expected. A buffer is expected if the launch has changed it, and if
/// it has changed none, all are that it could have.
pub fn describe<'a>(
    launch: &Launch,
    code: &Code,
    inputs: &Contents<'a>,
    outputs: Option<&Contents<'a>>,
) -> Result<Arguments<'a>, String> {
    let parameters = parameters(launch, code);
    let named = |name: &str, keys: Table| {
        Table::from_iter([("name".into(), name.into())].into_iter().chain(keys))
    };
    let mut passed: Vec<_> = parameters.iter().map(|parameter| parameter.name.clone()).collect();
    let mut own: Vec<Option<Table>> = vec![None; passed.len()];
    let mut wholes = Vec::new();
    let mut files = Vec::new();
    for (number, memory) in launch.regions().iter().enumerate() {
        let inside =
            launch.arguments.iter().enumerate().filter_map(|(index, argument)| match argument {
                Argument::Memory { memory: part } if memory.holds(part) => Some((index, part)),
                _ => None,
            });
        let inside: Vec<(usize, &Memory)> = inside.collect();
        let parts: Vec<_> =
            inside.iter().map(|(index, part)| (&parameters[*index], *part)).collect();
        let input = inputs[number];
        let may_change =
            outputs == Some(inputs) && parts.iter().any(|(parameter, _)| !parameter.is_read_only);
        let output = outputs.map(|all| all[number]).filter(|output| *output != input || may_change);
        let region = Region { memory, parts, input, output };
        let item = region.item(code)?;
        let owner = inside.iter().find(|(_, part)| *part == memory).map(|(index, _)| *index);
        let name = owner.map_or_else(
            || format!("around_{}", passed[inside[0].0]),
            |index| passed[index].clone(),
        );
        let keys = named(&name, region.keys(&item, &mut files)?);
        match owner {
            Some(index) => own[index] = Some(keys),
            None => wholes.push(keys),
        }
        for (index, part) in inside {
            if part == memory {
                passed[index] = name.clone();
                continue;
            }
            let items = |bytes: u64| toml::Value::from((bytes / item.size as u64) as i64);
            let mut keys = type_keys(&item);
            keys.retain(|key, _| key == "type");
            keys.insert("of".into(), name.clone().into());
            keys.insert("offset".into(), items(part.offset - memory.offset));
            match &part.image {
                Some(image) => keys.insert("image".into(), image_format(image)?.1.into()),
                None => keys.insert("size".into(), items(part.bytes)),
            };
            own[index] = Some(named(&passed[index], keys));
        }
    }
    for ((argument, parameter), own) in launch.arguments.iter().zip(&parameters).zip(&mut own) {
        if !matches!(argument, Argument::Memory { .. }) {
            *own = Some(named(&parameter.name, keys_without_memory(argument, parameter)?));
        }
    }
    Ok(Arguments { all: own.into_iter().flatten().chain(wholes).collect(), passed, files })
}

/// One for each argument, with a name, even where the source does not show them.
fn parameters(launch: &Launch, code: &Code) -> Vec<Parameter> {
    let known = Some(&code.parameters).filter(|all| all.len() == launch.arguments.len());
    let one = |index: usize| {
        let mut parameter = known.map(|all| all[index].clone()).unwrap_or_default();
        if parameter.name.is_empty() {
            parameter.name = format!("argument{}", index + 1);
        }
        parameter
    };
    (0..launch.arguments.len()).map(one).collect()
}

fn keys_without_memory(argument: &Argument, parameter: &Parameter) -> Result<Table, String> {
    let name = &parameter.name;
    let bytes = record_of("", Element::Uchar, 1);
    let with = |mut keys: Table, flag: &str| {
        keys.insert(flag.into(), true.into());
        keys
    };
    let null = || with(type_keys(&bytes), "null");
    Ok(match argument {
        Argument::Value { bytes } if !parameter.is_pointer => {
            value_keys(parameter.declared.as_ref(), bytes)
        }
        Argument::Value { bytes } if bytes.iter().all(|byte| *byte == 0) => null(),
        Argument::Size { .. } if parameter.is_pointer && !parameter.is_local => null(),
        Argument::Size { bytes: size } => {
            let declared = parameter.declared.as_ref().filter(|item| size % item.size as u64 == 0);
            let item = declared.unwrap_or(&bytes);
            let mut keys = type_keys(item);
            keys.insert("size".into(), ((size / item.size as u64) as i64).into());
            with(keys, "local")
        }
        &Argument::Sampler { normalized, addressing, filter } => {
            let modes =
                Addressing::from_repr(addressing as usize).zip(Filter::from_repr(filter as usize));
            let (addressing, filter) =
                modes.ok_or(format!("a suite cannot describe the sampler `{name}`"))?;
            let mut keys = Table::new();
            keys.insert("type".into(), "sampler".into());
            keys.insert("addressing".into(), addressing.to_string().into());
            keys.insert("filter".into(), filter.to_string().into());
            if normalized { with(keys, "normalized") } else { keys }
        }
        Argument::SvmPointer => {
            return Err(format!("`{name}` is shared virtual memory, which is not recorded"));
        }
        Argument::Pipe => return Err(format!("`{name}` is a pipe, which cannot be read")),
        Argument::Unset => {
            return Err(format!("`{name}` was not set, or was set by a vendor's own function"));
        }
        Argument::Value { .. } | Argument::Memory { .. } => {
            return Err(format!("`{name}` is memory that an extension has made, such as OpenGL's"));
        }
    })
}
