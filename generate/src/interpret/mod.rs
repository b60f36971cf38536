//! Runs a well-formed kernel on the host, and stops at the first thing whose outcome OpenCL leaves open.

mod group;
mod item;
mod memory;

use std::collections::BTreeMap;

use self::group::Group;
use self::item::Machine;
use crate::number::Value;
use crate::tree::{Expr, Kernel, Origin, Statement, VariableId};

type Faulty<T> = Result<T, Fault>;

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The final bytes of each.
    pub outputs: BTreeMap<VariableId, Vec<u8>>,
    pub divergence: Divergence,
}

/// Where the work-items of a group have gone different ways.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Divergence {
    pub in_a_branch: bool,
    pub in_a_loop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    /// The identities of the innermost expression and statement that it happened in.
    pub expression: Option<usize>,
    pub statement: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// An operation has no fixed result for its operands.
    Arithmetic,
    TooLong,
    /// A race, an access out of bounds, a read of unwritten memory, or a barrier that not all reach.
    Other,
    /// This output ends with a NaN, whose bits are up to the device.
    NanIn(VariableId),
}

impl Fault {
    const ARITHMETIC: Self = Self::new(FaultKind::Arithmetic);
    const TOO_LONG: Self = Self::new(FaultKind::TooLong);
    const OTHER: Self = Self::new(FaultKind::Other);

    const fn new(kind: FaultKind) -> Self {
        Self { kind, expression: None, statement: None }
    }

    fn in_expression(self, expr: &Expr) -> Self {
        Self { expression: self.expression.or(Some(expr.identity())), ..self }
    }

    fn in_statement(self, statement: &Statement) -> Self {
        Self { statement: self.statement.or(Some(statement.identity())), ..self }
    }
}

pub fn answer(kernel: &Kernel) -> Result<Answer, Fault> {
    let mut machine = Machine::new(kernel);
    run(&mut machine)?;
    let is_output = |id: &VariableId| kernel.variables[*id].origin == Origin::Output;
    let output = |id: VariableId| {
        let ty = &kernel.variables[id].ty;
        let start = machine.memory.address(id, 0);
        let bytes =
            machine.memory.read(start..start + ty.bytes(&kernel.shape)).ok_or(Fault::OTHER)?;
        let number = ty.element().and_then(|element| element.number()).ok_or(Fault::OTHER)?;
        match bytes.chunks(number.bytes()).any(|own| Value::from_bytes(number, own).has_nan()) {
            true => Err(Fault::new(FaultKind::NanIn(id))),
            false => Ok((id, bytes.to_vec())),
        }
    };
    let outputs =
        kernel.mentioned().into_iter().filter(is_output).map(output).collect::<Faulty<_>>()?;
    Ok(Answer { outputs, divergence: machine.divergence })
}

/// The value that an expression had last in each work-item that evaluated it, by that one's number.
pub fn values_of(kernel: &Kernel, expr: &Expr) -> BTreeMap<usize, Value> {
    let mut machine = Machine::new(kernel);
    machine.watched = Some(expr.identity());
    run(&mut machine).map(|()| machine.watched_values).unwrap_or_default()
}

fn run(machine: &mut Machine) -> Faulty<()> {
    let groups = machine.kernel.shape.groups.iter().product();
    (0..groups).try_for_each(|group| Group::run(machine, group))
}
