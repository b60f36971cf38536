//! What a spec says of its kernel's launches, for the rewrites.

use farm_expr::Value;
use farm_model::DeviceKind;
use farm_opencl_c::macros::Macros;
use farm_opencl_c::preprocess::read_by_preprocessor;
use farm_opencl_c::rewrite::{Facts, Local};
use farm_opencl_c::tokens::tokenize;
use itertools::Itertools;

use crate::launch::{Argument, Data, Dispatch, LaunchStep, Passed, Program, Term, Written};
use crate::spec::Spec;

/// `dispatch` and `data` are those of the spec's start.
pub fn of(
    spec: &Spec,
    step: &LaunchStep,
    dispatch: &Dispatch,
    data: &Data,
    changing: &[usize],
) -> Facts {
    let is_number = |term: &Term| matches!(spec.script().terms[*term], Written::Number(_));
    let scalar = |(position, (index, argument)): (usize, (&usize, &Argument))| {
        let (Passed::Value { parts, .. }, Argument::Scalar(bytes)) =
            (&spec.steps.args[*index].passed, argument)
        else {
            return None;
        };
        let is_fixed = parts.iter().all(|part| part.value.expr.slots().is_empty());
        (is_fixed && !changing.contains(&position)).then(|| bytes.clone())
    };
    let holders = dispatch.args.iter().filter_map(|argument| match argument {
        Argument::Buffer(index) => Some(data.memory(*index).buffer),
        _ => None,
    });
    let outputs = data.buffers.iter().filter(|buffer| buffer.output);
    let mut tolerances = outputs.flat_map(|buffer| {
        let fields = buffer.record.iter().flat_map(|record| &record.fields);
        fields.map(|field| field.tolerance).chain([buffer.tolerance]).flatten()
    });
    Facts {
        dimensions: dispatch.global.len(),
        local: match step.local.iter().all(is_number) {
            true if dispatch.local.is_empty() => Local::LeftToDriver,
            true => Local::Fixed(dispatch.local.clone()),
            false => Local::Varies,
        },
        has_offset: !step.offset.is_empty(),
        scalars: step.args.iter().zip(&dispatch.args).enumerate().map(scalar).collect(),
        may_overlap: !holders.into_iter().all_unique(),
        may_round: tolerances.any(|tolerance| tolerance.allows_rounding()),
        is_on_cpu: spec.device.kind == DeviceKind::Cpu,
    }
}

/// The macros to read the source with, and constraints that keep the values which that reading rests on.
/// The spec's other values stay as names.
pub fn macros(
    spec: &Spec,
    program: &Program,
    source: &str,
) -> Result<(Macros, Vec<String>), String> {
    if program.constants.is_some() {
        return Err("it is SPIR-V".into());
    }
    let is_tuned =
        |name: &String| spec.parameters.iter().any(|own| own.name == *name && own.values.len() > 1);
    let mut macros = Macros {
        extensions: Some(spec.device.extensions.clone()),
        ..Macros::in_options(&program.options)
    };
    let words = tokenize(source);
    let is_word = |name: &String| program.defines[name].as_f64().is_none() && words.contains(name);
    macros.assumed =
        program.defines.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
    let in_options = program
        .defines
        .keys()
        .filter(|name| spec.options.contains(&format!("{{{name}}}")) && !macros.defined.is_empty());
    let mut early = Vec::from_iter(
        in_options.chain(program.defines.keys().filter(|name| is_word(name))).cloned(),
    );
    let define = |macros: &mut Macros, names: &[String]| {
        let moved =
            Vec::from_iter(names.iter().filter_map(|name| macros.assumed.shift_remove_entry(name)));
        macros.defined.extend(moved);
    };
    define(&mut macros, &early);
    let read = read_by_preprocessor(source, &macros);
    define(&mut macros, &read);
    early.extend(read);
    if let Some(name) = early.iter().find(|name| is_tuned(name)) {
        return Err(format!("the parameter `{name}` changes what the preprocessor gives"));
    }
    let pin = |name: &String| match &program.defines[name] {
        Value::Text(word) => format!("{name} == {word:?}"),
        number => format!("{name} == {number}"),
    };
    let is_named = |name: &&String| spec.problem.contains_key(*name);
    Ok((macros, early.iter().filter(is_named).unique().map(pin).collect()))
}
