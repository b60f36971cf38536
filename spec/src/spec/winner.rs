//! A configuration as a rule that an application can apply to other problems.

use farm_expr::{Bindings, Value};

use super::{Spec, SpecError};
use crate::launch::{Action, Passed, Term};
use crate::winners::Rule;

impl Spec {
    pub fn rule(&self, problem: &Bindings, parameters: &Bindings) -> Result<Rule, SpecError> {
        let is_open =
            |name: &String| problem.get(name).is_some_and(|value| value.as_f64().is_some());
        let placeholder = |name: &String| Value::from(&*format!("{{{name}}}"));
        let with_gaps: Bindings = problem
            .iter()
            .map(|(name, value)| {
                (name.clone(), if is_open(name) { placeholder(name) } else { value.clone() })
            })
            .collect();
        let program = self.steps.programs[0].resolve(&self.build(&with_gaps, parameters)?)?;
        if program.constants.is_some() {
            return Err(SpecError::new(
                &self.file,
                "a SPIR-V module takes no build options; export it with --format cl",
            ));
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
        let options: Vec<_> = own
            .map(|(name, value)| format!("-D{name}={value}"))
            .chain([program.options.clone()])
            .collect();

        let script = self.script();
        let launch = match &script.steps[0].action {
            Action::Launch(launch) if self.steps.is_plain => Some(launch),
            _ => None,
        };
        let texts =
            |terms: Option<&Vec<Term>>| terms.map_or(Vec::new(), |terms| script.texts(terms));
        let local_bytes =
            launch.iter().flat_map(|launch| &launch.args).filter_map(|at| {
                match script.args[*at].1 {
                    Passed::Local { items, item_bytes } => {
                        Some(format!("({}) * {item_bytes}", script.terms[items].text()))
                    }
                    Passed::Value { .. } | Passed::Fixed(_) => None,
                }
            });
        let unset = self.problem.iter().filter(|(name, _)| !problem.contains_key(*name));
        Ok(Rule {
            problem: problem.clone(),
            parameters: parameters.clone(),
            constants: unset.map(|(name, value)| (name.clone(), value.clone())).collect(),
            options: options.join(" ").trim().into(),
            dialect: script.dialect,
            constraints: self.constraints[..self.own_constraints]
                .iter()
                .map(|formula| formula.text.clone())
                .collect(),
            global: texts(launch.map(|launch| &launch.global)),
            local: texts(launch.map(|launch| &launch.local)),
            offset: texts(launch.map(|launch| &launch.offset)),
            local_bytes: local_bytes.collect(),
        })
    }
}
