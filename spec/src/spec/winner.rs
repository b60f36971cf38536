//! A configuration as a rule that an application can apply to other problems.

use farm_expr::{Bindings, Value};
use itertools::Itertools;

use super::{Spec, SpecError};
use crate::launch::{self, Action, LaunchStep, Passed, Script, Term};
use crate::winners::{LaunchSizes, MAX_ROUNDS, Rule, Step};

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
        if self.original_source().is_some() {
            let cause = "a rewritten kernel has a source of its own; export it with --format cl";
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
        let first_variable = self.parameters.len() + self.constants(problem).len();
        let steps: &[_] = if launch.is_some() { &[] } else { &script.steps[..] };
        let constraints = &self.constraints[..self.own_constraints];
        let unset = self.problem.iter().filter(|(name, _)| !problem.contains_key(*name));
        Ok(Rule {
            problem: problem.clone(),
            parameters: parameters.clone(),
            constants: unset.map(|(name, value)| (name.clone(), value.clone())).collect(),
            options: options.trim().into(),
            dialect: script.dialect,
            constraints: constraints.iter().map(|formula| formula.text.clone()).collect(),
            launch: launch.map(|launch| sizes(script, launch)).unwrap_or_default(),
            variables: script.names[first_variable..].to_vec(),
            steps: steps.iter().flat_map(|step| outline(script, first_variable, step)).collect(),
        })
    }
}

fn sizes(script: &Script, launch: &LaunchStep) -> LaunchSizes {
    let local_bytes = launch.args.iter().filter_map(|at| {
        let Passed::Local { items, item_bytes } = script.args[*at].1 else { return None };
        Some(format!("({}) * {item_bytes}", script.terms[items].text()))
    });
    LaunchSizes {
        global: script.texts(&launch.global),
        local: script.texts(&launch.local),
        offset: script.texts(&launch.offset),
        local_bytes: local_bytes.collect(),
    }
}

/// The step without what moves data. `first_variable` is that one's place among the script's names.
fn outline(script: &Script, first_variable: usize, step: &launch::Step) -> Vec<Step> {
    let text = |term: Term| script.terms[term].text().to_owned();
    let inner = |steps: &[launch::Step]| -> Vec<_> {
        steps.iter().flat_map(|step| outline(script, first_variable, step)).collect()
    };
    let set = |&(slot, term): &(usize, Term)| Step::Set {
        variable: slot - first_variable,
        value: text(term),
    };
    let steps = match &step.action {
        Action::Launch(launch) => vec![Step::Launch(sizes(script, launch))],
        Action::Set(assignments) => assignments.iter().map(set).collect(),
        Action::Group(steps) => inner(steps),
        Action::Loop(body) => vec![Step::Loop {
            count: body.count.map_or_else(|| (MAX_ROUNDS + 1).to_string(), text),
            condition: body.condition.map_or("1".into(), text),
            counter: body.counter.map(|slot| slot - first_variable),
            steps: inner(&body.steps),
        }],
        Action::Swap(_) | Action::Fill { .. } | Action::Copy { .. } => return Vec::new(),
    };
    match step.when {
        Some(when) => {
            vec![Step::Loop { count: "1".into(), condition: text(when), counter: None, steps }]
        }
        None => steps,
    }
}
