//! Works a script out into the commands that it enqueues.

use std::sync::Arc;

use farm_data::Element;
use farm_expr::{Expr, Value};

use super::{
    Action, Argument, Command, Data, Dispatch, Expansion, LaunchStep, LoopStep, Memory, Operation,
    Passed, Script, Step, Term, Transfer, Written,
};

/// Launches, fills and copies in one run of a trial.
pub const MAX_LAUNCHES: usize = 10_000;
/// This limit ends a loop that launches nothing, and bounds the memory that the arguments take.
const MAX_COST: usize = 4_000_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct ExpandError {
    pub origin: Origin,
    pub cause: String,
}

/// What in the script is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Term(Term),
    /// By its label's index.
    Step(usize),
}

/// A script with its expressions parsed.
pub struct Expander {
    pub script: Arc<Script>,
    terms: Vec<Parsed>,
}

struct Parsed {
    expr: Expr,
    slots: Vec<usize>,
    operations: usize,
}

impl Expander {
    pub fn new(script: Arc<Script>) -> Result<Self, ExpandError> {
        let parse = |(term, written): (Term, &Written)| {
            let expr = match written {
                Written::Number(text) => {
                    let number = text.parse().map(Value::Int).or(text.parse().map(Value::Float));
                    number.map(Expr::constant).map_err(|error| error.to_string())
                }
                Written::Formula(text) => Expr::parse(text, &script.names, script.dialect)
                    .map_err(|error| error.to_string()),
            };
            let expr = expr.map_err(|cause| ExpandError { origin: Origin::Term(term), cause })?;
            Ok(Parsed { slots: expr.slots(), operations: expr.operations(), expr })
        };
        let terms = script.terms.iter().enumerate().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { script, terms })
    }

    /// `values` are those of the script's first names.
    pub fn expand(&self, values: &[Value], data: &Data) -> Result<Expansion, ExpandError> {
        let names = self.script.names.len();
        let mut all_values = values.to_vec();
        all_values.resize(names, Value::Int(0));
        let holders = (0..data.memories().count()).collect();
        let mut walk = Walk {
            expander: self,
            data,
            values: all_values,
            is_set: (0..names).map(|slot| slot < values.len()).collect(),
            iteration: Vec::new(),
            outermost_loop: None,
            done: Expansion { holders, ..Expansion::default() },
        };
        walk.steps(&self.script.steps)?;
        if !walk.done.operations.iter().any(|operation| operation.timed) {
            let cause = "the steps run nothing, or nothing that is timed".into();
            return Err(ExpandError { origin: Origin::Step(0), cause });
        }
        walk.done.holders.truncate(data.buffers.len());
        Ok(walk.done)
    }
}

struct Walk<'a> {
    expander: &'a Expander,
    data: &'a Data,
    values: Vec<Value>,
    is_set: Vec<bool>,
    iteration: Vec<u32>,
    outermost_loop: Option<usize>,
    done: Expansion,
}

impl Walk<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<(), ExpandError> {
        for step in steps {
            let inner = self.step(step).map_err(|ExpandError { origin, cause }| {
                let place = step.label.at(&self.iteration).map(|place| format!(", in {place}"));
                ExpandError { origin, cause: cause + &place.unwrap_or_default() }
            });
            match (inner?, &step.action) {
                (Some(rounds), Action::Loop(body)) => self.repeat(step, body, rounds)?,
                (Some(_), Action::Group(steps)) => self.steps(steps)?,
                _ => {}
            }
            self.check_limits(step)?;
        }
        Ok(())
    }

    /// Carries the step out. For one with steps inside, gives how often they may run.
    fn step(&mut self, step: &Step) -> Result<Option<usize>, ExpandError> {
        self.done.cost += 1;
        if !self.holds(step.when)? {
            return Ok(None);
        }
        let wrong = |cause| ExpandError { origin: Origin::Step(step.label.index), cause };
        let command = match &step.action {
            Action::Loop(body) => {
                return Ok(Some(self.whole(body.count, 0)?.unwrap_or(usize::MAX)));
            }
            Action::Group(_) => return Ok(Some(1)),
            Action::Set(assignments) => {
                for &(slot, term) in assignments {
                    (self.values[slot], self.is_set[slot]) = (self.value(term)?, true);
                }
                return Ok(None);
            }
            &Action::Swap([one, other]) => {
                let (a, b) = (self.data.memory(one), self.data.memory(other));
                if !a.is_like(&b) {
                    return Err(wrong(format!(
                        "{a} and {b} are unlike, so they cannot be swapped"
                    )));
                }
                self.done.holders.swap(one, other);
                return Ok(None);
            }
            Action::Launch(launch) => Command::Launch(self.dispatch(launch)?),
            &Action::Fill { to, value, offset, size } => {
                let (offset, size) = (self.whole(offset, 0)?, self.whole(size, 1)?);
                let memory = self.data.memory(to);
                let pattern = self.encoded(value, memory.scalar().unwrap_or(memory.element))?;
                if memory.scalar().is_none() && pattern != [0] {
                    return Err(wrong(format!("{memory} can be filled only with 0")));
                }
                let (offset, bytes) = range(&memory, offset, size).map_err(wrong)?;
                Command::Fill { to: self.transfer(to, offset), bytes, pattern }
            }
            &Action::Copy { between, offsets: [from, to], size } => {
                let offsets = [self.whole(from, 0)?, self.whole(to, 0)?];
                let size = self.whole(size, 1)?;
                self.copy(between, offsets, size).map_err(wrong)?
            }
        };
        let timed = step.timed;
        let step = step.label.clone();
        let iteration = self.iteration.clone();
        self.done.operations.push(Operation { command, timed, step, iteration });
        Ok(None)
    }

    fn repeat(&mut self, step: &Step, body: &LoopStep, rounds: usize) -> Result<(), ExpandError> {
        let around = self.outermost_loop;
        self.outermost_loop = around.or(Some(step.label.index));
        for round in 0..rounds {
            if let Some(slot) = body.counter {
                (self.values[slot], self.is_set[slot]) = (Value::Int(round as i64), true);
            }
            if !self.holds(body.condition)? {
                break;
            }
            self.iteration.push(round as u32);
            self.steps(&body.steps)?;
            self.iteration.pop();
        }
        if let Some(slot) = body.counter {
            self.is_set[slot] = false;
        }
        self.outermost_loop = around;
        Ok(())
    }

    /// The loop is blamed, not the step in it that happened to be one too many.
    fn check_limits(&self, step: &Step) -> Result<(), ExpandError> {
        let limit = if self.done.operations.len() > MAX_LAUNCHES {
            format!("{MAX_LAUNCHES} launches, fills and copies in a trial")
        } else if self.done.cost > MAX_COST {
            format!("{MAX_COST} operations to work out")
        } else {
            return Ok(());
        };
        let origin = Origin::Step(self.outermost_loop.unwrap_or(step.label.index));
        Err(ExpandError { origin, cause: format!("the steps repeat past the limit of {limit}") })
    }

    fn dispatch(&mut self, launch: &LaunchStep) -> Result<Dispatch, ExpandError> {
        let mut sizes = |terms: &[Term], least| -> Result<Vec<_>, _> {
            terms.iter().map(|term| self.at_least(*term, least)).collect()
        };
        let global = sizes(&launch.global, 1)?;
        let local = match sizes(&launch.local, 0) {
            Ok(local) if local.iter().all(|size| *size == 0) => Vec::new(),
            Ok(local) if !local.contains(&0) => local,
            _ => sizes(&launch.local, 1)?,
        };
        let offset = sizes(&launch.offset, 0)?;
        let args = launch.args.iter().map(|arg| self.argument(*arg)).collect::<Result<_, _>>()?;
        let program = launch.program;
        let kernel = launch.kernel.clone();
        self.done.cost += kernel.len() / 8;
        Ok(Dispatch { program, kernel, global, local, offset, args })
    }

    fn argument(&mut self, index: usize) -> Result<Argument, ExpandError> {
        self.done.cost += 1;
        Ok(match &self.expander.script.args[index].1 {
            Passed::Fixed(Argument::Buffer(memory)) => Argument::Buffer(self.done.holders[*memory]),
            Passed::Fixed(argument) => argument.clone(),
            &Passed::Local { items, item_bytes } => {
                Argument::Local(self.at_least(items, 1)?.saturating_mul(item_bytes))
            }
            Passed::Value { bytes, parts } => {
                self.done.cost += bytes / 8;
                let mut whole = vec![0; *bytes];
                for part in parts {
                    let value = self.encoded(part.value, part.element)?;
                    whole[part.offset..][..value.len()].copy_from_slice(&value);
                }
                Argument::Scalar(whole)
            }
        })
    }

    fn copy(
        &self,
        between: [usize; 2],
        offsets: [Option<usize>; 2],
        size: Option<usize>,
    ) -> Result<Command, String> {
        let [from, to] = between.map(|index| self.data.memory(index));
        let are_images = from.image.is_some() && to.image.is_some();
        if !from.holds_the_type_of(&to) || are_images && !from.is_like(&to) {
            return Err(format!(
                "{from} and {to} are unlike, so one cannot be copied to the other"
            ));
        }
        let (read_at, bytes) = range(&from, offsets[0], size)?;
        let (write_at, room) = range(&to, offsets[1], size)?;
        // A part of an output that is left out by mistake would never be compared.
        let fits =
            if offsets[1].is_some() && to.image.is_none() { bytes <= room } else { bytes == room };
        if !fits {
            return Err(format!("{from} and {to} differ in size; give the copy a `size`"));
        }
        let ends = [self.transfer(between[0], read_at), self.transfer(between[1], write_at)];
        let [(one, start), (other, other_start)] = ends.map(|end| {
            let holder = self.data.memory(end.memory);
            (holder.buffer, holder.offset + end.offset)
        });
        if one == other && start.abs_diff(other_start) < bytes {
            return Err(format!("the copy from {from} to {to} overlaps itself"));
        }
        Ok(Command::Copy { from: ends[0], to: ends[1], bytes })
    }

    fn transfer(&self, named: usize, offset: usize) -> Transfer {
        Transfer { memory: self.done.holders[named], offset }
    }

    fn error(&self, term: Term, cause: impl std::fmt::Display) -> ExpandError {
        let text = self.expander.script.terms[term].text();
        ExpandError { origin: Origin::Term(term), cause: format!("in `{text}`: {cause}") }
    }

    fn value(&mut self, term: Term) -> Result<Value, ExpandError> {
        let Parsed { expr, slots, operations } = &self.expander.terms[term];
        self.done.cost += operations;
        if let Some(unset) = slots.iter().find(|slot| !self.is_set[**slot]) {
            let name = &self.expander.script.names[*unset];
            let cause = format!("`{name}` has no value outside its loop, or before it is set");
            return Err(self.error(term, cause));
        }
        expr.eval(&self.values).map_err(|cause| self.error(term, cause))
    }

    fn holds(&mut self, condition: Option<Term>) -> Result<bool, ExpandError> {
        condition.map_or(Ok(true), |term| Ok(self.value(term)?.is_true()))
    }

    fn at_least(&mut self, term: Term, least: usize) -> Result<usize, ExpandError> {
        self.value(term)?.as_size(least).map_err(|cause| self.error(term, cause))
    }

    fn whole(&mut self, term: Option<Term>, least: usize) -> Result<Option<usize>, ExpandError> {
        term.map(|term| self.at_least(term, least)).transpose()
    }

    fn encoded(&mut self, term: Term, element: Element) -> Result<Vec<u8>, ExpandError> {
        let value = self.value(term)?;
        element.encode(&value).ok_or_else(|| self.error(term, format!("{value} is no {element}")))
    }
}

/// Where `size` items from `offset` start, and how long they are, in bytes. By default, all.
fn range(
    memory: &Memory,
    offset: Option<usize>,
    size: Option<usize>,
) -> Result<(usize, usize), String> {
    let item = memory.item_bytes();
    let first = offset.unwrap_or(0);
    let items = memory.bytes / item;
    let size = size.unwrap_or(items.saturating_sub(first).max(1));
    if first + size > items {
        let last = first + size - 1;
        return Err(format!("elements {first} to {last} are past the end of {memory}"));
    }
    if memory.image.is_some() && size != items {
        return Err(format!("{memory} can be filled or copied only whole"));
    }
    Ok((first * item, size * item))
}
