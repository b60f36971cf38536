//! From steps as they are written to a script.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use itertools::Itertools;
use toml::Spanned;

use super::file::{LaunchKeys, StepFile, Steps};
use super::{StepsSpec, Surroundings};
use crate::launch::{Action, Expander, Label, LoopStep, Script, Step, Term, Written};
use crate::spec::arguments::Arg;
use crate::spec::error::SpecError;
use crate::spec::formula::Formula;
use crate::spec::limits::at_most;
use crate::spec::place::Place;
use crate::spec::program::ProgramSpec;
use crate::spec::written::{self, stray_key};

/// The most steps as they are written, counting those inside others.
const MAX_STEPS: usize = 256;
const MAX_DEPTH: usize = 8;
const MAX_NAME_BYTES: usize = 200;

pub(super) struct Compiler<'a> {
    pub around: Surroundings<'a>,
    pub script: Script,
    pub programs: Vec<ProgramSpec>,
    /// For each of the file's arguments that is taken, its place among the script's.
    pub taken: HashMap<usize, usize>,
    pub memories: BTreeSet<usize>,
    pub args: Vec<Arg>,
    pub is_plain: bool,
    term_places: Vec<Place>,
    step_places: Vec<Place>,
}

/// What a step has from those around it.
#[derive(Clone, Default)]
struct Nesting {
    number: String,
    counters: Vec<String>,
    is_untimed: bool,
    depth: usize,
}

impl StepsSpec {
    /// `missing` makes the refusal for a table that lacks something.
    pub fn compile(
        keys: LaunchKeys,
        around: Surroundings,
        missing: &dyn Fn(&str) -> SpecError,
    ) -> Result<Self, SpecError> {
        let scope = around.scope;
        let names = scope.names.clone();
        let mut compiler = Compiler {
            around,
            script: Script { dialect: scope.dialect, names, ..Script::default() },
            programs: Vec::new(),
            taken: HashMap::new(),
            memories: BTreeSet::new(),
            args: Vec::new(),
            is_plain: keys.steps.is_none(),
            term_places: Vec::new(),
            step_places: Vec::new(),
        };
        compiler.script.steps = match (keys.steps, keys.kernel) {
            (Some(steps), _) => {
                if let Some(key) = stray_key(&keys.keys(), "") {
                    let cause = format!("with `steps`, `{key}` belongs in each step that launches");
                    return Err(scope.error(steps.span(), cause));
                }
                compiler.steps(steps, &Nesting::default())?
            }
            (None, Some(kernel)) => {
                let label = compiler.label(kernel.span(), kernel.get_ref(), &Nesting::default())?;
                let action = Action::Launch(compiler.launch(kernel, keys, None, missing)?);
                vec![Step { label: label.into(), when: None, timed: true, action }]
            }
            (None, None) => return Err(missing("a `kernel`, or `steps`")),
        };
        let Compiler {
            script, programs, memories, args, is_plain, term_places, step_places, ..
        } = compiler;
        if programs.is_empty() {
            return Err(missing("a step that launches a `kernel`"));
        }
        let expander = Expander::new(script.into());
        let expander = expander.map_err(|error| SpecError::new(scope.file, error))?;
        Ok(Self { expander, programs, term_places, step_places, memories, args, is_plain })
    }
}

impl Compiler<'_> {
    pub fn term(&mut self, formula: &Formula) -> Term {
        let written = if formula.is_number { Written::Number } else { Written::Formula };
        self.script.terms.push(written(formula.text.clone()));
        self.term_places.push(formula.place.clone());
        self.term_places.len() - 1
    }

    fn optional(&mut self, written: &Option<written::Formula>) -> Result<Option<Term>, SpecError> {
        Ok(self.around.scope.optional(written)?.map(|formula| self.term(&formula)))
    }

    fn label(
        &mut self,
        span: Range<usize>,
        name: &str,
        within: &Nesting,
    ) -> Result<Label, SpecError> {
        let index = self.step_places.len();
        let place = self.around.scope.file.at(span);
        at_most(MAX_STEPS, "steps", index + 1).map_err(|cause| SpecError::new(&place, cause))?;
        self.step_places.push(place);
        let name = format!("{:.MAX_NAME_BYTES$}", name.trim());
        Ok(Label { index, number: within.number.clone(), name, counters: within.counters.clone() })
    }

    fn steps(&mut self, written: &Steps, around: &Nesting) -> Result<Vec<Step>, SpecError> {
        let error = |cause| Err(self.around.scope.error(written.span(), cause));
        if written.get_ref().is_empty() {
            return error("`steps` is empty".to_owned());
        }
        if around.depth == MAX_DEPTH {
            return error(format!("steps nest past the limit of {MAX_DEPTH} levels"));
        }
        let dot = if around.depth == 0 { "" } else { "." };
        let step = |(number, step): (usize, &Spanned<StepFile>)| {
            let nesting = Nesting {
                number: format!("{}{dot}{number}", around.number),
                counters: around.counters.clone(),
                is_untimed: step.get_ref().timed.map_or(around.is_untimed, |timed| !timed),
                depth: around.depth + 1,
            };
            self.step(step, nesting)
        };
        (1..).zip(written.get_ref()).map(step).collect()
    }

    fn step(&mut self, written: &Spanned<StepFile>, nesting: Nesting) -> Result<Step, SpecError> {
        let file = written.get_ref();
        let scope = self.around.scope;
        let missing = |what: &str| scope.error(written.span(), format!("the step needs {what}"));
        let keys = file.keys();
        let kinds = [
            ("kernel", "kernel source defines global local offset round_up args"),
            ("repeat", "repeat while index steps"),
            ("while", "while index steps"),
            ("steps", "steps"),
            ("set", "set"),
            ("swap", "swap"),
            ("fill", "fill value first size"),
            ("copy", "copy to first to_first size"),
        ];
        let (kind, allowed) =
            kinds.into_iter().find(|(kind, _)| keys.contains(&(kind, true))).ok_or_else(|| {
                missing("a `kernel`, `repeat`, `while`, `steps`, `set`, `swap`, `fill` or `copy`")
            })?;
        if let Some(key) = stray_key(&keys, allowed) {
            let cause = format!("a step with `{kind}` takes no `{key}`");
            return Err(scope.error(written.span(), cause));
        }
        let of_memory =
            file.fill.as_ref().or(file.copy.as_ref()).map(|name| format!("{kind} {name}"));
        let name =
            file.name.clone().or(file.kernel.as_ref().map(ToString::to_string)).or(of_memory);
        let label = self.label(written.span(), name.as_deref().unwrap_or(kind), &nesting)?.into();
        let when = self.optional(&file.when)?;
        let timed = !nesting.is_untimed;
        let action = if let Some(kernel) = &file.kernel {
            Action::Launch(self.launch(kernel, file.launch_keys(), Some(file), &missing)?)
        } else if let Some(assignments) = &file.set {
            let assign = |(name, value)| {
                Ok((self.variable(name, &nesting)?, self.term(&scope.formula(value)?)))
            };
            Action::Set(assignments.iter().map(assign).collect::<Result<_, SpecError>>()?)
        } else if let Some(names) = &file.swap {
            Action::Swap(self.swapped(names)?)
        } else if let Some(name) = &file.fill {
            let value = self.optional(&file.value)?.ok_or_else(|| missing("a `value`"))?;
            let (offset, size) = (self.optional(&file.first)?, self.optional(&file.size)?);
            Action::Fill { to: self.memory(name)?, value, offset, size }
        } else if let Some(from) = &file.copy {
            let to = file.to.as_ref().ok_or_else(|| missing("`to`"))?;
            Action::Copy {
                between: [self.memory(from)?, self.memory(to)?],
                offsets: [self.optional(&file.first)?, self.optional(&file.to_first)?],
                size: self.optional(&file.size)?,
            }
        } else {
            let steps = file.steps.as_ref().ok_or_else(|| missing("`steps` to repeat"))?;
            match kind {
                "steps" => Action::Group(self.steps(steps, &nesting)?),
                _ => Action::Loop(self.repeat(file, steps, nesting)?),
            }
        };
        Ok(Step { label, when, timed, action })
    }

    fn repeat(
        &mut self,
        file: &StepFile,
        steps: &Steps,
        mut nesting: Nesting,
    ) -> Result<LoopStep, SpecError> {
        let counter = file.index.as_ref().map(|name| self.variable(name, &nesting)).transpose()?;
        nesting.counters.push(file.index.as_ref().map(ToString::to_string).unwrap_or_default());
        let count = self.optional(&file.repeat)?;
        let condition = self.optional(&file.condition)?;
        Ok(LoopStep { count, condition, counter, steps: self.steps(steps, &nesting)? })
    }

    /// The place among the names of a counter or a variable that is given a value.
    fn variable(&self, name: &Spanned<String>, nesting: &Nesting) -> Result<usize, SpecError> {
        let slot = self.script.names.iter().position(|known| known == name.get_ref());
        let cause = || format!("`{name}` is the counter of a loop around it");
        slot.filter(|_| !nesting.counters.contains(name.get_ref()))
            .ok_or_else(|| self.around.scope.error(name.span(), cause()))
    }

    /// The place of a named argument among the file's.
    pub fn named(&self, name: &str, span: Range<usize>) -> Result<usize, SpecError> {
        let all = &self.around.args.all;
        let mut found =
            all.iter().enumerate().filter(|(_, arg)| arg.name == name.trim() || arg.name == name);
        let cause = match (found.next(), found.next()) {
            (Some(_), Some(_)) if !self.is_plain => format!("two arguments are named `{name}`"),
            (Some((position, _)), _) => return Ok(position),
            (None, _) => {
                let known = all.iter().map(|arg| &arg.name).join(", ");
                format!("no argument `{name}` (there are: {known})")
            }
        };
        Err(self.around.scope.error(span, cause))
    }

    fn memory(&mut self, name: &Spanned<String>) -> Result<usize, SpecError> {
        let arg = &self.around.args.all[self.named(name.get_ref(), name.span())?];
        let cause = || format!("`{name}` is {}, not a buffer or an image", arg.kind);
        let memory = arg.memory().ok_or_else(|| self.around.scope.error(name.span(), cause()))?;
        self.memories.insert(memory);
        Ok(memory)
    }

    /// Outputs are read from buffers, so a view must go on meaning the same part of the same one.
    fn swapped(&mut self, names: &Spanned<Vec<Spanned<String>>>) -> Result<[usize; 2], SpecError> {
        let Surroundings { scope, args, .. } = self.around;
        let error = |cause| Err(scope.error(names.span(), cause));
        let [one, other] = &names.get_ref()[..] else { return error("a swap names two arguments") };
        let pair = [self.memory(one)?, self.memory(other)?];
        let [is_view, other_is_view] = pair.map(|memory| memory >= args.buffers.len());
        if pair[0] == pair[1] {
            error("an argument cannot be swapped with itself")
        } else if is_view != other_is_view || pair.iter().any(|memory| args.has_views_of(*memory)) {
            error(
                "a part of a buffer can be swapped only with another part, and a buffer that has parts not at all",
            )
        } else {
            Ok(pair)
        }
    }
}
