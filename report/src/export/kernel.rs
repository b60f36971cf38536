//! Winners as `.cl` or `.spv` files that build as they are, each with its launch sizes or steps.

use farm_expr::{Bindings, describe};
use farm_model::ClassReport;
use farm_spec::SpecError;
use farm_spec::launch::{Buildable, Command, Commands, Dispatch, Launch, Program};
use farm_spec::rewrites::Replacement;
use itertools::Itertools;
use serde_json::json;

use super::names::{class_stem, comment, shape_suffix};
use super::steps;
use super::trials::figures_of;
use crate::error::Error;
use crate::file::File;
use crate::stored::StoredJob;
use crate::winner::caveats;

pub fn files(stored: &StoredJob, class: &ClassReport) -> Result<Vec<File>, Error> {
    let mut files = Vec::new();
    for (index, shape) in class.shapes().iter().enumerate() {
        let own = shape.winner.as_ref().map(|winner| ("", &winner.parameters));
        let overall = class.overall().map(|overall| ("-overall", &overall.parameters));
        for (role, parameters) in own.into_iter().chain(overall) {
            let name = format!("{}{}{role}", class_stem(stored, class), shape_suffix(class, index));
            files.extend(one(stored, class, index, parameters, &name)?);
        }
    }
    Ok(files)
}

/// Its sources come first.
pub(super) fn one(
    stored: &StoredJob,
    class: &ClassReport,
    shape: usize,
    parameters: &Bindings,
    name: &str,
) -> Result<Vec<File>, Error> {
    let shape = &class.shapes()[shape];
    let info = &class.info;
    let spec = farm_plan::tuning_spec(&stored.definition, class, &shape.problem)?;
    let script = spec.script();
    let launch = spec.launch(&shape.problem, parameters, parameters)?;
    let timed = shape.finalists.iter().find(|finalist| finalist.parameters == *parameters);
    let unusable = |cause: String| SpecError::new(name, cause);
    let plain =
        stored.workload().and_then(|workload| workload.plain_problem(&spec, &shape.problem));
    let plain = plain.map(|problem| spec.launch(&problem, parameters, parameters)).transpose()?;
    let mut files = Vec::new();
    let programs = plain.as_ref().unwrap_or(&launch).commands.programs();
    for (index, program) in programs.iter().enumerate() {
        files.push(
            program_file(name, index, program, &stored.source(class, program)?)
                .map_err(unusable)?,
        );
    }
    let expand = |launch: &Launch| {
        launch.commands.expand(&launch.data).map_err(|error| unusable(error.cause))
    };
    let expansion = expand(&launch)?;
    let names = Vec::from_iter(files.iter().map(|file| &*file.name));
    let mut lines = Vec::new();
    let mut description = json!({});
    let replacement =
        spec.original_source().map(|_| spec.replacement(&shape.problem, parameters)).transpose()?;
    let single = plain.as_ref().or(matches!(launch.commands, Commands::Call(_)).then_some(&launch));
    if let Some(Command::Launch(first)) =
        single.map(expand).transpose()?.as_ref().map(|expansion| &expansion.operations[0].command)
    {
        let mut formulas = steps::formulas(script, &script.steps[0]);
        if let Some(replacement) = replacement.as_ref().filter(|own| own.takes_sizes) {
            [formulas[0], formulas[1]] = replacement.formulas(first);
        }
        (lines, description) = one_launch(first, formulas);
    }
    if let Commands::Sequence(sequence) = &launch.commands
        && (plain.is_none() || expansion.operations.len() > 1)
    {
        lines.extend(plain.as_ref().map(|_| "That launch is right, but the winner's time is that of these two. `--format c` has a function for them.".into()));
        lines.extend(steps::outline(script, &expansion));
        for (key, value) in steps::describe(sequence, &expansion, &launch.data, &names)
            .as_object()
            .into_iter()
            .flatten()
        {
            description[key] = value.clone();
        }
    }
    if let Some(replacement) = replacement {
        lines.extend(of_rewrite(&replacement, parameters));
        description["replacement"] = json!(replacement);
    }
    let verification = class.verification(shape, parameters);
    let header = [
        format!(
            "{}, tuned by farm for {} ({} {})",
            stored.job.name,
            info.name,
            info.platform,
            info.driver_label()
        ),
        verification.summary(),
    ];
    let problem = format!("problem:     {}", describe(&shape.problem));
    let header = header.into_iter().chain(verification.notes()).chain([problem]);
    let options = &programs[0].options;
    let caveats = timed.map(caveats).unwrap_or_default();
    let objective = class
        .objective()
        .map(|objective| format!("chosen by the objective {objective}, not by its time"));
    let notes = objective.iter().chain(&caveats).map(|caveat| format!("note:        {caveat}"));
    let header = header.chain(lines).chain([format!("options:     {options}")]).chain(notes);
    let header: String = header.map(|line| format!("// {}\n", comment(&line).trim_end())).collect();
    for (file, _) in
        files.iter_mut().zip(programs).filter(|(_, program)| program.constants.is_none())
    {
        file.contents.splice(..0, format!("{header}\n").bytes());
    }
    description["options"] = options.as_str().into();
    if let Some(objective) = class.objective() {
        description["objective"] = objective.into();
    }
    for (name, value) in timed.iter().flat_map(|ranked| figures_of(&ranked.timing)) {
        description["figures"][name] = json!(value);
    }
    if !caveats.is_empty() {
        description["remarks"] = caveats.into();
    }
    let common = json!({
        "problem": shape.problem,
        "parameters": parameters,
        "verified": verification.level.is_verified(),
        "verification": verification,
        "time_ms": timed.map(|timed| timed.timing.median_ms),
        "device": info.name,
        "driver": info.driver,
        "build": info.build,
        "job": stored.job.id,
    });
    for (key, value) in common.as_object().into_iter().flatten() {
        description[key] = value.clone();
    }
    files.push(File::json(format!("{name}.json"), &description));
    Ok(files)
}

/// What an author must know to use a rewritten kernel in the place of the original.
fn of_rewrite(replacement: &Replacement, parameters: &Bindings) -> Vec<String> {
    let Replacement { takes_sizes, needs_local, constants, may_overlap, needs_alignment, .. } =
        replacement;
    let constants = constants.iter().map(|constant| format!("`{}`", constant.name)).join(", ");
    let assumptions = [
        (!constants.is_empty(), format!("the values below of {constants}")),
        (*needs_local, "the original's local size".into()),
        (!may_overlap, "buffers that do not overlap".into()),
        (*needs_alignment, "buffers that start at a multiple of 16 bytes".into()),
    ];
    let assumptions = assumptions
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, words)| format!("assumes:     {words}"));
    let sizes = takes_sizes.then(|| "arguments:   the original's, and then its global size as the ints farm_size_x and so on".into());
    let rewrites = Some(Replacement::in_words(parameters)).filter(|words| !words.is_empty());
    let rewrites = format!("rewrites:    {}", rewrites.as_deref().unwrap_or("none"));
    [rewrites].into_iter().chain(sizes).chain(assumptions).collect()
}

/// Its lines in a source's heading, and its keys in the JSON.
fn one_launch(call: &Dispatch, formulas: [Vec<String>; 3]) -> (Vec<String>, serde_json::Value) {
    let [global_formulas, local_formulas, offset_formulas] = formulas;
    let sizes =
        |sizes: &[usize], formulas: &[String]| format!("{sizes:?} = [{}]", formulas.join(", "));
    let local = match call.local.is_empty() {
        true => "left to the driver".to_owned(),
        false => sizes(&call.local, &local_formulas),
    };
    let mut lines = vec![
        format!("kernel:      {}", call.kernel),
        format!("global size: {}", sizes(&call.global, &global_formulas)),
        format!("local size:  {local}"),
    ];
    let mut description = json!({
        "kernel": call.kernel,
        "global": call.global,
        "local": (!call.local.is_empty()).then_some(&call.local),
        "global_formulas": global_formulas,
        "local_formulas": local_formulas,
    });
    if !call.offset.is_empty() {
        lines.push(format!("offset:      {}", sizes(&call.offset, &offset_formulas)));
        (description["offset"], description["offset_formulas"]) =
            (json!(call.offset), json!(offset_formulas));
    }
    (lines, description)
}

/// A trial's program at `index`, with its macros or constants in it.
pub(crate) fn program_file(
    stem: &str,
    index: usize,
    program: &Program,
    source: &str,
) -> Result<File, String> {
    let number = if index == 0 { String::new() } else { format!("-source{}", index + 1) };
    Ok(match program.buildable(source)? {
        Buildable::Text(text) => File::new(format!("{stem}{number}.cl"), text),
        Buildable::Spirv(module) => File::new(format!("{stem}{number}.spv"), module),
    })
}
