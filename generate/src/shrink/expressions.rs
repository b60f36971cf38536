//! Edits that make expressions plainer.

use super::statements::{backwards, replacing};
use crate::case::Case;
use crate::interpret::values_of;
use crate::number::{Number, Value};
use crate::operation::{Binary, Conversion, Operation};
use crate::shape::Query;
use crate::tree::{Action, Block, Expr, Kernel, Node, Origin, Statement, Variable};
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
        (1, _) if !is_literal => Some(values_of(kernel, old).pop_last()?.1.into()),
        (1, Node::Literal(value)) if ty.is_vector() => {
            Some(Value::from_lanes(ty, |_| value.bits(0)).into())
        }
        (2, _) if !old.operands.is_empty() && ty.is_scalar_integer() => Some(item(kernel)),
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

/// A work-item's number in the launch.
fn item(kernel: &Kernel) -> Expr {
    let holds_it = |statement: &&Statement| statement.operands == [Query::Item.into()];
    let declared = kernel.body.iter().filter(holds_it).find_map(|own| own.action.declared());
    declared.map_or(Query::Item.into(), Expr::variable)
}

/// Replaces an expression by an input that holds its value. Unlike a constant, that is hidden from the
/// optimiser, and may differ between work-items.
pub fn read_from_input(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    let old = *case.kernel.expressions().get(edit)?;
    let ty = case.kernel.number_of(old).filter(|ty| ty.width != 3 && !old.operands.is_empty());
    let values = ty.map(|_| values_of(&case.kernel, old)).unwrap_or_default();
    let Some(ty) = ty.filter(|_| !values.values().any(Value::has_nan)) else { return Some(None) };
    let mut kernel = case.kernel.clone();
    let mut contents = vec![0; ty.bytes() * kernel.shape.items()];
    values.iter().for_each(|(item, value)| value.write_to(&mut contents[item * ty.bytes()..]));
    let input =
        Variable::new("in", Type::from(ty).array(Length::Items), Space::Global, Origin::Argument);
    let new = Expr::variable(kernel.add(Variable { contents, ..input })).index(item(&kernel));
    let identity = kernel.expressions()[edit].identity();
    *kernel.find_expression(identity)? = new;
    Some(Some(kernel))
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
/// For half of the edits the kernel then ends there.
pub fn store_operand(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const PARTS: usize = 8;
    let number = edit / (2 * PARTS);
    let Some(mut kernel) =
        replacing(&case.kernel, number, |old, kernel| stored(&old, edit / 2 % PARTS, kernel))?
    else {
        return Some(None);
    };
    if edit.is_multiple_of(2) {
        let identity = backwards(&kernel)[number].identity();
        let Some(position) = kernel.body.iter().position(|own| own.identity() == identity) else {
            return Some(None);
        };
        kernel.body.truncate(position + 1);
    }
    Some(Some(kernel))
}

fn stored(statement: &Statement, part: usize, kernel: &mut Kernel) -> Option<Block> {
    let value = match (&statement.action, &statement.operands[..]) {
        (Action::Assign(_) | Action::Atomic { .. }, [_, value, ..]) => value,
        (
            Action::Declare(_) | Action::If | Action::StoreHalf(_) | Action::StoreVector,
            [value, ..],
        ) => value,
        _ => return None,
    };
    let near =
        value.operands.iter().chain(value.operands.iter().flat_map(|operand| &operand.operands));
    let mut parts =
        [value].into_iter().chain(near).filter(|part| !matches!(part.node, Node::Literal(_)));
    let mut part = parts.nth(part)?.clone();
    let mut ty = kernel.number_of(&part)?;
    if ty.width == 3 {
        ty.width = 4;
        part = Expr::apply(Operation::Swizzle(vec![0, 1, 2, 2]), [part]);
    }
    let output =
        Variable::new("out", Type::from(ty).array(Length::Items), Space::Global, Origin::Output);
    let target = Expr::variable(kernel.add(output)).index(item(kernel));
    Some(vec![Action::Assign(None).of([target, part])])
}
