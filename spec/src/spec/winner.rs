//! A configuration as a rule that an application can apply to other problems.

use farm_expr::{Bindings, Value};
use itertools::Itertools;

use super::{Spec, SpecError};
use crate::launch::{Passed, Term};
use crate::winners::Rule;

impl Spec {
    pub fn rule(&self, problem: &Bindings, parameters: &Bindings) -> Result<Rule, SpecError> {
        let with_gap = |(name, value): (&String, &Value)| match value {
            Value::Text(_) => (name.clone(), value.clone()),
            _ => (name.clone(), Value::from(&*format!("{{{name}}}"))),
        };
        let with_gaps: Bindings = problem.iter().map(with_gap).collect();
        let program = self.steps.programs[0].resolve(&self.build(&with_gaps, parameters)?)?;
        if program.constants.is_some() {
            let cause = "a SPIR-V module takes no build options; export it with --format cl";
            return Err(SpecError::new(&self.file, cause));
        }
        let is_own =
            |name: &&String| with_gaps.contains_key(*name) || parameters.contains_key(*name);
        let own = program.defines.iter().filter(|(name, _)| is_own(name));
        // Drivers disagree on quotes in their options, and one crashes on them.
        if let Some((name, value)) =
            own.clone().find(|(_, value)| value.to_string().contains([' ', '"', '\'', '\\']))
        {
            let cause = format!(
                "{name} = `{value}` cannot be a build option, which takes no space or quote; export it with --format cl"
            );
            return Err(SpecError::new(&self.file, cause));
        }
        let defines = own.map(|(name, value)| format!("-D{name}={value}"));
        let options = defines.chain([program.options.clone()]).join(" ");

        let script = self.script();
        let launch = self.steps.launches().find(|_| self.steps.is_plain).map(|(_, launch)| launch);
        let texts =
            |terms: Option<&Vec<Term>>| terms.map_or(Vec::new(), |terms| script.texts(terms));
        let args = launch.iter().flat_map(|launch| &launch.args);
        let local_bytes = args.filter_map(|at| {
            let Passed::Local { items, item_bytes } = script.args[*at].1 else { return None };
            Some(format!("({}) * {item_bytes}", script.terms[items].text()))
        });
        let constraints = &self.constraints[..self.own_constraints];
        let unset = self.problem.iter().filter(|(name, _)| !problem.contains_key(*name));
        Ok(Rule {
            problem: problem.clone(),
            parameters: parameters.clone(),
            constants: unset.map(|(name, value)| (name.clone(), value.clone())).collect(),
            options: options.trim().into(),
            dialect: script.dialect,
            constraints: constraints.iter().map(|formula| formula.text.clone()).collect(),
            global: texts(launch.map(|launch| &launch.global)),
            local: texts(launch.map(|launch| &launch.local)),
            offset: texts(launch.map(|launch| &launch.offset)),
            local_bytes: local_bytes.collect(),
        })
    }
}
