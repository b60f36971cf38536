//! Turns a spec that asks for `rewrites` into an ordinary one, whose source has parameters for them.

mod facts;
mod replacement;
mod tables;

use farm_model::{Bundle, DeviceInfo, Digest};
use farm_opencl_c::rewrite::{Obstacle, Rewrite, rewrite};
use itertools::Itertools;
use strum::VariantNames;

pub use self::replacement::{Constant, Replacement, Shape};
use super::file::{RewritesFile, Rewritten, SpecFile};
use super::{Document, Spec, SpecError};
use crate::launch::{Command, LaunchStep};

/// Whether the spec has parameters that only [`expand`] gives it.
pub fn are_wanted(bundle: &Bundle) -> bool {
    let file = Document { name: &bundle.name, text: &bundle.text }.parse::<SpecFile>();
    file.is_ok_and(|file| file.wants_rewrites())
}

/// The spec as a device is to run it. The arguments at `changing` never become constants.
pub fn expand(
    bundle: &Bundle,
    device: &DeviceInfo,
    changing: &[usize],
) -> Result<Bundle, SpecError> {
    if !are_wanted(bundle) {
        return Ok(bundle.clone());
    }
    let document = Document { name: &bundle.name, text: &bundle.text };
    let file: SpecFile = document.parse()?;
    let wanted = wanted(&file, document)?;
    let spec = Spec::compile(bundle, device, &[], None)?;
    let step = only_launch(&spec).ok_or_else(|| {
        SpecError::new(&bundle.name, "`rewrites` is for a spec with one launch, and no other step")
    })?;
    let problem = spec.problem_with(&Default::default())?;
    let launch = spec.launch(&problem, &spec.start, &spec.start)?;
    let operation = launch
        .commands
        .expand(&launch.data)
        .map_err(|own| SpecError::new(&bundle.name, own.cause))?
        .operations
        .pop();
    let Some(Command::Launch(dispatch)) = operation.map(|operation| operation.command) else {
        return Err(SpecError::new(&bundle.name, "the spec launches nothing"));
    };
    let program = &launch.commands.programs()[0];
    let is_its = |(_, text): &(&String, &String)| program.blob() == Some(&Digest::of(text));
    let (name, source) = bundle
        .sources
        .iter()
        .find(is_its)
        .ok_or_else(|| SpecError::new(&bundle.name, "its source was not sent"))?;
    let facts = facts::of(&spec, step, &dispatch, &launch.data, changing);
    let found = facts::macros(&spec, program, source).and_then(|(macros, pins)| {
        let done = rewrite(source, &step.kernel, &macros, &facts, &wanted)
            .map_err(|why| why.to_string())?;
        let first_obstacle = done.ruled_out.first().map(|(_, why)| why.to_string());
        match done.parameters.is_empty() {
            true => Err(first_obstacle.unwrap_or("no rewrite changes it".into())),
            false => Ok((done, pins)),
        }
    });

    let mut tables = tables::Tables::new(document.parse()?, &spec, step, name);
    let mut record = Rewritten {
        original: name.clone(),
        may_overlap: facts.may_overlap,
        may_round: facts.may_round,
        ..Rewritten::default()
    };
    let mut sources = bundle.sources.clone();
    match found {
        Err(why) => record.obstacle = Some(why),
        Ok((done, pins)) => {
            let own_name = format!("rewritten {:.16}", Digest::of(&done.source));
            tables.use_rewritten(&own_name, &done, &pins, &launch.data);
            let heading = format!("#line 1 \"{}-rewritten.cl\"\n", step.kernel);
            sources.insert(own_name, heading + &done.source);
            record.ruled_out = in_words(&done.ruled_out);
            record.takes_sizes = done.takes_sizes;
            record.needs_local = done.needs_local;
            record.constants = done.constants;
        }
    }
    Ok(Bundle { text: tables.finish(&record), sources, ..bundle.clone() })
}

fn wanted(file: &SpecFile, document: Document) -> Result<Vec<Rewrite>, SpecError> {
    let Some((RewritesFile::Named(names), span)) =
        file.rewrites.as_ref().map(|own| (own.get_ref(), own.span()))
    else {
        return Ok(Rewrite::ALL.into());
    };
    let unknown =
        |name| format!("unknown rewrite `{name}` (there are {})", Rewrite::VARIANTS.join(", "));
    let one = |name: &String| {
        name.trim().parse().map_err(|_| document.error(span.clone(), unknown(name.clone())))
    };
    names.items().iter().map(one).collect()
}

fn only_launch(spec: &Spec) -> Option<&LaunchStep> {
    let (step, launch) = spec.steps.launches().next()?;
    let is_alone = spec.script().all_steps().len() == 1 && step.timed && step.when.is_none();
    (is_alone && spec.steps.programs[0].own_defines.is_empty()).then_some(launch)
}

/// Fast math is off for everyone who has not asked for it, which is no news.
fn in_words(ruled_out: &[(Rewrite, Obstacle)]) -> Vec<String> {
    let news = ruled_out.iter().filter(|(rewrite, _)| *rewrite != Rewrite::FastMath);
    let causes = news.clone().map(|(_, why)| why.to_string()).unique();
    let line = |why: String| {
        let rewrites = news
            .clone()
            .filter(|(_, own)| own.to_string() == why)
            .map(|(own, _)| format!("`{own}`"))
            .join(", ");
        format!("not tried: {rewrites}, since {why}")
    };
    causes.map(line).collect()
}
