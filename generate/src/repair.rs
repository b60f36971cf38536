//! Makes a freshly drawn kernel legal, by changing it just where the interpreter stops.
//!
//! So most of its arithmetic stays as people write it, with no guard that would hide it from an optimiser.

use crate::case::Case;
use crate::interpret::{self, Fault, FaultKind};
use crate::number::{Number, Scalar};
use crate::operation::{Binary, Builtin, Operation};
use crate::tree::{Action, Expr, Kernel, Node};

const MOST_REPAIRS: usize = 60;

pub fn repaired(mut kernel: Kernel) -> Option<Case> {
    for _ in 0..MOST_REPAIRS {
        kernel.is_well_formed().then_some(())?;
        match interpret::answer(&kernel) {
            Ok(answer) => return (!answer.outputs.is_empty()).then_some(Case { kernel, answer }),
            Err(fault) => repair(&mut kernel, fault)?,
        }
    }
    None
}

fn repair(kernel: &mut Kernel, fault: Fault) -> Option<()> {
    match (fault.kind, fault.expression) {
        (FaultKind::TooLong, _) => return None,
        (FaultKind::NanIn(output), _) => {
            let ty = kernel.variables[output].ty.element()?.number()?;
            kernel.rewrite_statements(|statement| {
                if let (Action::Assign(_), [target, value]) =
                    (&statement.action, &mut statement.operands[..])
                    && target.root() == Some(output)
                {
                    *value = builtin(Builtin::Fmax, value.clone(), Expr::number(ty, -1000));
                }
            });
        }
        (kind, Some(identity)) => {
            let faulty = kernel.find_expression(identity)?.clone();
            let tamed = tamed(kernel, &faulty).filter(|_| kind == FaultKind::Arithmetic);
            let replacement =
                tamed.or_else(|| Some(Expr::number(kernel.number_of(&faulty)?, 3)))?;
            *kernel.find_expression(identity)? = replacement;
        }
        (kind, None) => {
            let (block, position) = kernel.find_statement(fault.statement?)?;
            let statement = &mut block[position];
            match statement.action {
                Action::Assign(Some(_)) if kind == FaultKind::Arithmetic => {
                    statement.action = Action::Assign(None)
                }
                Action::Atomic { result: Some(id), .. } => {
                    *statement = Action::Declare(id).of([Expr::int(3)])
                }
                _ => drop(block.remove(position)),
            }
        }
    }
    Some(())
}

fn builtin(builtin: Builtin, one: Expr, other: Expr) -> Expr {
    Expr::apply(Operation::Builtin(builtin), [one, other])
}

/// The operation on operands of a range in which it has a result. `None` if that has been tried.
fn tamed(kernel: &Kernel, faulty: &Expr) -> Option<Expr> {
    let Node::Operation(operation) = &faulty.node else { return None };
    let mut operands = faulty.operands.clone();
    let is_shift = matches!(operation, Operation::Binary(Binary::ShiftLeft));
    let is_division = matches!(operation, Operation::Binary(Binary::Divide | Binary::Remainder));
    for (position, operand) in operands.iter_mut().enumerate() {
        let ty = kernel.number_of(operand)?;
        let tame = |operand: Expr| match (ty.scalar.is_real(), is_shift, is_division) {
            (true, ..) => {
                let low = builtin(Builtin::Fmax, operand, Expr::number(ty, 1));
                builtin(Builtin::Fmin, low, Expr::number(ty, 100))
            }
            (_, true, _) => with(operand, ty, Binary::And, if position == 0 { 15 } else { 3 }),
            (_, _, true) if position == 0 => operand,
            (_, _, true) => with(with(operand, ty, Binary::And, 63), ty, Binary::Add, 1),
            _ => with(operand, ty, Binary::Remainder, modulus(ty.scalar)),
        };
        if !is_tame(operand, tame) {
            *operand = tame(operand.clone());
        }
    }
    (operands != faulty.operands).then(|| faulty.node.clone().of(operands))
}

/// Whether `operand` is what `tame` makes of one of the expressions down its left side.
fn is_tame(operand: &Expr, tame: impl Fn(Expr) -> Expr) -> bool {
    let inner = std::iter::successors(Some(operand), |outer| outer.operands.first());
    inner.take(5).any(|inner| tame(inner.clone()) == *operand)
}

/// The product of two remainders fits the type.
fn modulus(scalar: Scalar) -> i128 {
    match scalar.bytes() {
        1 => 11,
        2 => 181,
        4 => 32749,
        _ => 2_147_483_647,
    }
}

/// `operand OPERATOR number`, still of the operand's type.
fn with(operand: Expr, ty: Number, operator: Binary, number: i128) -> Expr {
    let result = operand.binary(operator, Expr::number(ty.promoted(), number));
    if ty.promoted() == ty { result } else { Expr::apply(Operation::Cast(ty.scalar), [result]) }
}
