//! Edits that make expressions plainer.

use super::statements::replacing;
use crate::case::Case;
use crate::interpret::last_values;
use crate::number::Number;
use crate::operation::{Binary, Conversion, Operation};
use crate::shape::Query;
use crate::tree::{Action, Expr, Kernel, Node, Origin, Variable};
use crate::types::{Length, Space, Type};

/// Replaces an expression by a constant, by the work-item's number, or by a part of itself.
pub fn replace(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const FORMS: usize = 10;
    let old = *case.kernel.expressions().get(edit / FORMS)?;
    let Some(new) = replacement(&case.kernel, old, edit % FORMS) else { return Some(None) };
    let mut kernel = case.kernel.clone();
    let identity = kernel.expressions()[edit / FORMS].identity();
    *kernel.find_expression(identity)? = new;
    Some(Some(kernel))
}

fn replacement(kernel: &Kernel, old: &Expr, form: usize) -> Option<Expr> {
    let Some(ty) = kernel.number_of(old) else { return old.operands.get(form).cloned() };
    let is_literal = matches!(old.node, Node::Literal(_));
    let constant = |number| {
        Expr::number(
            if ty.is_scalar_integer() && ty.bytes() < 4 { Number::INT } else { ty },
            number,
        )
    };
    match (form, &old.node) {
        (0, _) => Some(constant(1)),
        (1, _) if !is_literal => Some((*last_values(kernel).get(&old.identity())?).into()),
        (1, Node::Literal(value)) if ty.is_vector() => {
            Some(crate::number::Value::from_lanes(ty, |_| value.bits(0)).into())
        }
        (2, _) if !old.operands.is_empty() && ty.is_scalar_integer() => {
            let mut mentioned = kernel.mentioned().into_iter();
            let gid = mentioned.find(|id| kernel.variables[*id].stem == "gid");
            Some(gid.map_or(Query::Item.into(), Expr::variable))
        }
        (3..6, Node::Operation(_)) => old.operands.get(form - 3).cloned(),
        // It skips a conversion and the conversion back.
        (6, Node::Operation(_)) => {
            let mut inner = Vec::new();
            old.operands.iter().for_each(|operand| operand.visit(&mut |expr| inner.push(expr)));
            inner
                .into_iter()
                .rfind(|expr| {
                    !matches!(expr.node, Node::Literal(_)) && kernel.number_of(expr) == Some(ty)
                })
                .cloned()
        }
        (7.., Node::Operation(operation)) => {
            Some(Expr::apply(plainer(operation, form - 7)?, old.operands.clone()))
        }
        _ => None,
    }
}

/// So that kernels with the same bug end with the same traits.
fn plainer(operation: &Operation, form: usize) -> Option<Operation> {
    Some(match (operation, form) {
        (Operation::Convert(how), 0) => Operation::Cast(how.to),
        (Operation::Convert(how), 1) => Operation::Convert(Conversion { rounding: None, ..*how }),
        (Operation::Convert(how), 2) => Operation::Convert(Conversion { saturates: false, ..*how }),
        (Operation::Builtin(_) | Operation::Binary(_), 0) => Operation::Binary(Binary::Add),
        _ => return None,
    })
}

/// Stores a part of a statement's value in an output of that part's own type, in place of the statement.
pub fn store_operand(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const FORMS: usize = 8;
    replacing(&case.kernel, edit / FORMS, |statement, kernel| {
        let value = match (&statement.action, &statement.operands[..]) {
            (Action::Assign(_), [_, value])
            | (Action::StoreHalf(_) | Action::StoreVector, [value, _]) => value,
            (Action::Atomic { .. }, [_, value, ..]) => value,
            _ => return None,
        };
        let near = value
            .operands
            .iter()
            .chain(value.operands.iter().flat_map(|operand| &operand.operands));
        let mut part = [value]
            .into_iter()
            .chain(near)
            .filter(|part| !matches!(part.node, Node::Literal(_)))
            .nth(edit % FORMS)?
            .clone();
        let mut ty = kernel.number_of(&part)?;
        if ty.width == 3 {
            ty.width = 4;
            part = Expr::apply(Operation::Swizzle(vec![0, 1, 2, 2]), [part]);
        }
        let output = kernel.add(Variable::new(
            "out",
            Type::from(ty).array(Length::Items),
            Space::Global,
            Origin::Output,
        ));
        let gid = kernel.mentioned().into_iter().find(|id| kernel.variables[*id].stem == "gid");
        let target = Expr::variable(output).index(gid.map_or(Query::Item.into(), Expr::variable));
        Some(vec![Action::Assign(None).of([target, part])])
    })
}
