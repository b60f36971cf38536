//! Holds a spec against its sources, for the slips that would let a check prove nothing.
//!
//! It is done when a job is submitted. Only the types are checked again, for would-be winners.

mod inputs;
mod macros;
#[cfg(test)]
mod tests;
mod types;

use std::collections::{HashMap, HashSet};

use farm_expr::{Bindings, describe};
use farm_model::{Bundle, Digest, Remark, Topic};
use farm_opencl_c::declarations::{Declarations, Variable};
use farm_opencl_c::macros::{EITHER_DRIVER, Macros};
use farm_opencl_c::preprocess::preprocess;
use farm_opencl_c::spirv::Module;
use farm_opencl_c::usage::Body;
use itertools::Itertools;

use super::steps::StepsSpec;
use super::{Spec, SpecError};
use crate::launch::{Commands, Data, Launch, LaunchStep, Program};

/// Other configurations that are tried before a type that may depend on a parameter is refused.
const VARIATIONS_TRIED: usize = 16;

struct Inspector<'a> {
    spec: &'a Spec,
    sources: HashMap<Digest, &'a str>,
}

/// A program's kernels, as one kind of driver would see them.
struct Reading {
    /// Each kernel's parameters, and the tokens of its body. A SPIR-V kernel has none of those.
    kernels: HashMap<String, (Vec<Variable>, Vec<String>)>,
    typedefs: HashMap<String, Variable>,
}

/// One kernel in one reading.
struct Kernel<'a> {
    parameters: &'a [Variable],
    body: Body<'a>,
    typedefs: &'a HashMap<String, Variable>,
}

/// The trial's steps or the reference's, with each program's readings.
struct Side<'a> {
    steps: &'a StepsSpec,
    commands: &'a Commands,
    readings: Vec<Vec<Reading>>,
}

impl Spec {
    /// Refuses arguments that the kernel does not take, and remarks on what else is suspect.
    pub fn inspect(
        &self,
        bundle: &Bundle,
        problem: &Bindings,
        start: &Bindings,
    ) -> Result<Vec<Remark>, SpecError> {
        let inspector = Inspector::new(self, bundle);
        let launch = self.launch(problem, start, start)?;
        let sides = inspector.sides(&launch);
        let mut remarks = inspector.macro_remarks(&sides);
        match check_types(&sides, &launch.data) {
            Ok(unchecked) => remarks.extend(unchecked),
            Err(mismatch) if !inspector.another_fits(problem, start) => return Err(mismatch),
            Err(_) => {}
        }
        remarks.extend(inputs::unfilled(self, &sides));
        remarks.extend(inputs::truncated(&sides[0], &launch.data));
        remarks.extend(self.remark_on_own_reference(problem, start));
        remarks.extend(
            self.notes_on_rewrites().into_iter().map(|text| Remark::note(Topic::Spec, text)),
        );
        Ok(remarks)
    }

    /// Why one configuration's kernels cannot mean their arguments, if they cannot.
    pub fn argument_mismatch(&self, bundle: &Bundle, launch: &Launch) -> Option<String> {
        let inspector = Inspector::new(self, bundle);
        let side = inspector.side(&self.steps, &launch.commands);
        check_types(&[side], &launch.data).err().map(|error| error.cause)
    }

    fn remark_on_own_reference(&self, problem: &Bindings, start: &Bindings) -> Option<Remark> {
        self.is_own_reference().then(|| {
            Remark::note(Topic::SelfReference, format!(
                "the reference is the tuned kernel itself, with {}, so a mistake that all configurations share cannot show",
                describe(self.start_for_reference(problem, start))
            ))
        })
    }
}

impl<'s> Inspector<'s> {
    fn new(spec: &'s Spec, bundle: &'s Bundle) -> Self {
        let sources = bundle.sources.values().map(|text| (Digest::of(text), &**text));
        Self { spec, sources: sources.collect() }
    }

    fn source(&self, program: &Program) -> Option<&str> {
        self.sources.get(program.blob()?).copied()
    }

    fn macros(&self, program: &Program) -> Macros {
        Macros { extensions: Some(self.spec.device.extensions.clone()), ..program.macros() }
    }

    fn readings(&self, program: &Program) -> Vec<Reading> {
        let source = self.source(program).unwrap_or_default();
        if let Some(Ok(module)) = Module::from_text(source) {
            let kernel = |name: &String| (name.clone(), (module.parameters_of(name), Vec::new()));
            let kernels = module.kernels.iter().take(256).map(kernel).collect();
            return vec![Reading { kernels, typedefs: HashMap::new() }];
        }
        let read = |driver| {
            let tokens =
                preprocess(source, &Macros { driver, ..self.macros(program) }).ok()?.tokens;
            let Declarations { kernels, types } = Declarations::read(&tokens);
            let kernels =
                kernels.into_iter().map(|it| (it.name, (it.parameters, tokens[it.body].to_vec())));
            Some(Reading { kernels: kernels.collect(), typedefs: types })
        };
        EITHER_DRIVER.into_iter().filter_map(read).collect()
    }

    fn sides<'a>(&'a self, launch: &'a Launch) -> Vec<Side<'a>> {
        let reference = self.spec.reference_steps().zip(launch.data.reference_commands());
        let both = [(&self.spec.steps, &launch.commands)].into_iter().chain(reference);
        both.map(|(steps, commands)| self.side(steps, commands)).collect()
    }

    fn side<'a>(&self, steps: &'a StepsSpec, commands: &'a Commands) -> Side<'a> {
        let readings = commands.programs().iter().map(|program| self.readings(program)).collect();
        Side { steps, commands, readings }
    }

    /// Whether the arguments fit with one parameter changed. The start may then simply be wrong.
    fn another_fits(&self, problem: &Bindings, start: &Bindings) -> bool {
        let parameters = &self.spec.parameters;
        let longest = parameters.iter().map(|parameter| parameter.values.len()).max().unwrap_or(0);
        let changes = (0..longest)
            .cartesian_product(parameters)
            .filter_map(|(index, parameter)| Some((&parameter.name, parameter.values.get(index)?)))
            .filter(|(name, value)| start.get(*name) != Some(value));
        changes.take(VARIATIONS_TRIED).any(|(name, value)| {
            let other = start.clone().into_iter().chain([(name.clone(), value.clone())]).collect();
            let Ok(launch) = self.spec.launch(problem, &other, start) else { return false };
            check_types(&self.sides(&launch), &launch.data)
                .is_ok_and(|unchecked| unchecked.is_empty())
        })
    }
}

impl Side<'_> {
    /// The launch's kernel in each reading that has it, with as many parameters as it is given.
    fn kernels(&self, launch: &LaunchStep) -> Vec<Kernel<'_>> {
        let found = self.readings[launch.program].iter().filter_map(|reading| {
            let (parameters, body) = reading.kernels.get(&launch.kernel)?;
            Some(Kernel { parameters, body: Body::new(body), typedefs: &reading.typedefs })
        });
        found.filter(|kernel| kernel.parameters.len() == launch.args.len()).collect()
    }
}

/// Gives a remark for each signature that could not be read, or that depends on the driver.
fn check_types(sides: &[Side], data: &Data) -> Result<Vec<Remark>, SpecError> {
    let mut unchecked = Vec::new();
    for side in sides {
        let operations = side.commands.expand(data).unwrap_or_default().operations;
        let run: HashSet<_> = operations.iter().map(|operation| operation.step.index).collect();
        for (_, launch) in side.steps.launches().filter(|(step, _)| run.contains(&step.label.index))
        {
            let (kernels, name) = (side.kernels(launch), &launch.kernel);
            for (position, arg) in launch.args.iter().map(|at| &side.steps.args[*at]).enumerate() {
                let check = |kernel: &Kernel| {
                    types::mismatch(arg, data, (name, &kernel.parameters[position]), kernel)
                };
                let causes: Vec<_> = kernels.iter().filter_map(check).collect();
                match causes.first() {
                    Some(cause) if causes.len() == kernels.len() => {
                        return Err(SpecError::new(&arg.place, cause));
                    }
                    Some(cause) => unchecked
                        .push(format!("depending on the macros that a driver defines, {cause}")),
                    None => {}
                }
            }
            let remark = format!(
                "the signature of `{name}` could not be read, so its arguments' types were not checked"
            );
            if kernels.is_empty() && !unchecked.contains(&remark) {
                unchecked.push(remark);
            }
        }
    }
    Ok(unchecked.into_iter().map(|text| Remark::note(Topic::Spec, text)).collect())
}
