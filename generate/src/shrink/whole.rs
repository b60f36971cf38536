//! Edits that reach across a kernel: of its outputs, its launch, its variables and its types.

use super::statements::remove;
use crate::case::Case;
use crate::number::{Number, Scalar, Value};
use crate::operation::Operation;
use crate::shape::Shape;
use crate::tree::{Action, Expr, Kernel, Node, Origin, VariableId};
use crate::types::{Length, Space, Type};

/// Takes away every statement that one output's answer does not need. The host can tell that by itself.
pub fn keep_one_output(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    let (output, answer) = case.answer.outputs.iter().nth(edit)?;
    let mut kept = case.clone();
    let mut number = 0;
    while let Some(kernel) = remove(&kept, number) {
        match kernel
            .and_then(Case::new)
            .filter(|smaller| smaller.answer.outputs.get(output) == Some(answer))
        {
            Some(smaller) => kept = smaller,
            None => number += 1,
        }
    }
    Some(Some(kept.kernel))
}

pub fn simplify_launch(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const OPTIONS: usize = 3;
    let mut kernel = case.kernel.clone();
    let old = kernel.shape;
    let flat = |size| Shape { dimensions: 1, local: [size, 1, 1], groups: [1; 3], offset: [0; 3] };
    let halved = |axis: usize| {
        let mut local = old.local;
        local[axis] = local[axis].div_ceil(2);
        Shape { local, ..old }
    };
    let mut shapes = [1, 2, 4, 8].map(|size| flat(size.min(old.group_items()))).to_vec();
    shapes.extend([
        flat(old.local[0]),
        flat(old.group_items()),
        Shape { groups: [1; 3], ..old },
        Shape { offset: [0; 3], ..old },
    ]);
    shapes.extend([0, 1, 2].map(halved));
    match edit {
        0..OPTIONS if edit < kernel.options.len() => drop(kernel.options.remove(edit)),
        0..OPTIONS => return Some(None),
        OPTIONS => {
            kernel.states_group_size = false;
            kernel.functions.iter_mut().for_each(|function| function.is_never_inlined = false);
        }
        _ => kernel.shape = *shapes.get(edit - OPTIONS - 1)?,
    }
    // Inputs have contents only for the work-items that there were.
    Some((kernel.shape.items() <= old.items()).then_some(kernel))
}

/// Takes away a qualifier or an address space, or leaves only one part of an array or a struct.
pub fn simplify_variable(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const FORMS: usize = 8;
    let mut kernel = case.kernel.clone();
    let id = kernel.mentioned().into_iter().nth(edit / FORMS)?;
    let variable = &mut kernel.variables[id];
    match (edit % FORMS, variable.origin, variable.space) {
        (0, ..) => variable.is_qualified = false,
        (1, _, Space::Constant) => {
            (variable.space, variable.origin) = (Space::Global, Origin::Argument)
        }
        (1, _, Space::Local) if kernel.shape.items() == kernel.shape.group_items() => {
            (variable.space, variable.origin) = (Space::Global, Origin::Argument);
        }
        (2, Origin::Declared, _) if variable.ty.number().is_some_and(Number::is_scalar_integer) => {
            variable.ty = Number::INT.into();
        }
        (3, ..) => return Some(shortened(kernel, id)),
        (form @ 4.., Origin::Declared, _) => return Some(part_of_declared(kernel, id, form - 4)),
        (form @ 4.., ..) => return Some(member_of_elements(kernel, id, form - 4)),
        _ => return Some(None),
    }
    Some(Some(kernel))
}

fn shortened(mut kernel: Kernel, id: VariableId) -> Option<Kernel> {
    let Type::Array(_, Length::Fixed(length)) = &mut kernel.variables[id].ty else { return None };
    *length = length.div_ceil(2);
    let length = *length;
    kernel.rewrite_statements(|statement| {
        if statement.action == Action::Declare(id) {
            statement.operands[0].operands.truncate(length);
        }
    });
    Some(kernel)
}

fn part_of_declared(mut kernel: Kernel, id: VariableId, position: usize) -> Option<Kernel> {
    kernel.variables[id].ty = match &kernel.variables[id].ty {
        Type::Record(record) => record.members.get(position)?.clone(),
        Type::Array(element, Length::Fixed(length)) if position < *length => (**element).clone(),
        _ => return None,
    };
    kernel.rewrite_expressions(|expr| {
        if matches!(expr.node, Node::Index | Node::Member(_))
            && expr.operands[0].node == Node::Variable(id)
        {
            // Marked, so that the next index outwards is not taken away too.
            *expr = Node::List.of([Expr::variable(id)]);
        }
    });
    kernel.rewrite_expressions(|expr| {
        if *expr == Node::List.of([Expr::variable(id)]) {
            *expr = Expr::variable(id);
        }
    });
    kernel.rewrite_statements(|statement| {
        if let (true, [value]) =
            (statement.action == Action::Declare(id), &mut statement.operands[..])
        {
            *value = match value.node {
                Node::List => value.operands[position.min(value.operands.len() - 1)].clone(),
                _ => Node::Member(position).of([value.clone()]),
            };
        }
    });
    Some(kernel)
}

/// Makes an array of structs an array of one of their numbers.
fn member_of_elements(mut kernel: Kernel, id: VariableId, position: usize) -> Option<Kernel> {
    let shape = kernel.shape;
    let variable = &mut kernel.variables[id];
    let Type::Array(element, length) = variable.ty.clone() else { return None };
    let Type::Record(record) = &*element else { return None };
    let member = record.members.get(position)?.number()?;
    let offset = record.offset(position, &shape);
    let elements = variable.contents.chunks(element.bytes(&shape));
    variable.contents =
        elements.flat_map(|bytes| &bytes[offset..][..member.bytes()]).copied().collect();
    variable.ty = Type::from(member).array(length);
    kernel.rewrite_expressions(|expr| {
        if let (Node::Member(_), [base]) = (&expr.node, &expr.operands[..])
            && base.root() == Some(id)
        {
            *expr = base.clone();
        }
    });
    Some(kernel)
}

/// Makes every vector one of its components, or every number an `int`.
pub fn simplify_types(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    let (lane, scalar) =
        *[(0, Some(Scalar::Uint)), (0, None), (1, None), (2, None), (3, None)].get(edit)?;
    let retype = |old: Number| scalar.unwrap_or(old.scalar).times(1);
    let convert = |old: Value| {
        let lane = lane % old.ty.width;
        match scalar {
            Some(_) if old.ty.scalar.is_real() => {
                Value::splat(retype(old.ty), old.real(lane) as i128)
            }
            Some(_) => Value::splat(retype(old.ty), old.integer(lane)),
            None => Value::from_lanes(retype(old.ty), |_| old.bits(lane)),
        }
    };
    let mut kernel = case.kernel.clone();
    for variable in &mut kernel.variables {
        let element = match &mut variable.ty {
            Type::Array(element, _) | Type::Pointer(_, element) => &mut **element,
            whole => whole,
        };
        let Type::Number(old) = *element else { continue };
        *element = retype(old).into();
        let converted = |bytes: &[u8]| {
            let mut new = vec![0; retype(old).bytes()];
            convert(Value::from_bytes(old, bytes)).write_to(&mut new);
            new
        };
        variable.contents = variable.contents.chunks(old.bytes()).flat_map(converted).collect();
    }
    kernel.rewrite_expressions(|expr| match &mut expr.node {
        Node::Literal(value) if value.ty != Number::INT => **value = convert(**value),
        Node::Operation(Operation::Swizzle(_) | Operation::Compose(_)) => {
            *expr = expr.operands[0].clone()
        }
        Node::Operation(Operation::Cast(_) | Operation::Convert(_) | Operation::Reinterpret(_))
            if scalar.is_some() =>
        {
            *expr = expr.operands[0].clone();
        }
        _ => {}
    });
    Some(Some(kernel))
}
