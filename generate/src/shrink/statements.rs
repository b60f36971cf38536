//! Edits that take statements away.

use crate::case::Case;
use crate::operation::{Atomic, Binary, Operation, Unary};
use crate::tree::{Action, Block, Expr, Kernel, Node, Statement, VariableId};

/// Last first, so that a variable's uses go before it does. Each comes before those in it.
pub fn backwards(kernel: &Kernel) -> Vec<&Statement> {
    let of_functions = kernel.called().into_iter().flat_map(|at| &kernel.functions[at].body);
    let mut unread: Vec<_> = of_functions.chain(&kernel.body).collect();
    let mut all = Vec::new();
    while let Some(statement) = unread.pop() {
        all.push(statement);
        unread.extend(statement.blocks.iter().flatten());
    }
    all
}

/// A copy of the kernel in which `edit` has replaced the statement with this number. `None` if there is none.
pub fn replacing(
    kernel: &Kernel,
    number: usize,
    edit: impl FnOnce(Statement, &mut Kernel) -> Option<Block>,
) -> Option<Option<Kernel>> {
    let mut kernel = kernel.clone();
    let old = *backwards(&kernel).get(number)?;
    let identity = old.identity();
    let Some(new) = edit(old.clone(), &mut kernel) else { return Some(None) };
    let (block, position) = kernel.find_statement(identity)?;
    block.splice(position..=position, new);
    Some(Some(kernel))
}

pub fn remove(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    replacing(&case.kernel, edit, |_, _| Some(Vec::new()))
}

/// Replaces a statement by one of its blocks, or by a plainer form of itself.
pub fn unwrap(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const FORMS: usize = 12;
    let form = edit % FORMS;
    replacing(&case.kernel, edit / FORMS, |mut statement, kernel| {
        let is_for = matches!(statement.action, Action::For { .. });
        match (&mut statement.action, form) {
            (
                Action::Call { result: Some(id), .. } | Action::Atomic { result: Some(id), .. },
                0,
            ) => {
                statement = Action::Declare(*id).of([Expr::int(1)]);
            }
            (action, 0..4) => {
                let mut block = statement.blocks.get(form)?.clone();
                block.pop_if(|last| last.action == Action::Break);
                let counter = action.declared().filter(|_| is_for);
                block.splice(
                    ..0,
                    counter.map(|id| Action::Declare(id).of([statement.operands[0].clone()])),
                );
                return Some(block);
            }
            (Action::Switch(labels), 4..8) if form - 4 < labels.len() => {
                labels.remove(form - 4);
                statement.blocks.remove(form - 4);
            }
            (Action::Switch(_), 8..) => {
                let mut block = statement.blocks.get(form - 8)?.clone();
                block.pop_if(|last| last.action == Action::Break);
                statement = Action::If.of(statement.operands).around([block, Vec::new()]);
            }
            (Action::If, 4) if statement.blocks[0].is_empty() => {
                let negated = Expr::apply(Operation::Unary(Unary::Not), statement.operands);
                statement =
                    Action::If.of([negated]).around([statement.blocks.remove(1), Vec::new()]);
            }
            (Action::DoWhile, 4) => statement.action = Action::While,
            (Action::While, 4) => {
                statement = Action::If
                    .of(statement.operands)
                    .around([statement.blocks.remove(0), Vec::new()])
            }
            (Action::For { is_unrolled, .. }, 4) => *is_unrolled = false,
            (Action::Call { result, .. } | Action::Atomic { result, .. }, 4) => *result = None,
            (Action::Atomic { operation, .. }, 5) => {
                *operation = Atomic::Add;
                let counter = kernel.type_of(&statement.operands[0])?.element()?.number()?;
                statement.operands.resize(2, Expr::number(counter, 1));
            }
            (Action::Assign(operator), 4) => *operator = None,
            (Action::Assign(Some(operator)), 5) => *operator = Binary::Add,
            (Action::StoreHalf(rounding), 4) => *rounding = None,
            (Action::Barrier { local: true, global }, 4) => *global = false,
            (Action::Goto(_) | Action::Continue, 4) => statement.action = Action::Break,
            (Action::Goto(_), 5) => statement.action = Action::Return,
            _ => return None,
        }
        Some(vec![statement])
    })
}

/// Puts a variable's value, or a function's body, where it is used.
pub fn inline(case: &Case, edit: usize) -> Option<Option<Kernel>> {
    const FORMS: usize = 4;
    let number = edit / FORMS;
    let statement = *backwards(&case.kernel).get(number)?;
    match (&statement.action, &statement.operands[..], edit % FORMS) {
        (Action::Declare(id), [value], 0) => {
            let mut kernel = remove(case, number)??;
            kernel.rewrite_expressions(|expr| substitute(expr, *id, value));
            Some(Some(kernel))
        }
        (Action::Assign(operator), [Expr { node: Node::Variable(id), .. }, value], 0) => {
            let value = match operator {
                Some(operator) => Expr::variable(*id).binary(*operator, value.clone()),
                None => value.clone(),
            };
            Some(declared_later(&case.kernel, number, *id, value))
        }
        (Action::Call { function, result }, arguments, 0) => {
            replacing(&case.kernel, number, |_, kernel| {
                let function = &kernel.functions[*function];
                let parameter =
                    |(id, value): (&VariableId, &Expr)| Action::Declare(*id).of([value.clone()]);
                let mut block: Block =
                    function.parameters.iter().zip(arguments).map(parameter).collect();
                block.extend(function.body.clone());
                let returned = block.pop_if(|last| last.action == Action::Return);
                block.extend(
                    result.zip(returned).map(|(id, last)| Action::Declare(id).of(last.operands)),
                );
                Some(block)
            })
        }
        (Action::Call { function, .. }, arguments, form) if form <= arguments.len() => {
            Some(Some(without_parameter(&case.kernel, *function, form - 1)))
        }
        _ => Some(None),
    }
}

fn substitute(expr: &mut Expr, id: VariableId, value: &Expr) {
    match (&expr.node, &expr.operands[..]) {
        (Node::Variable(own), _) if *own == id => *expr = value.clone(),
        (Node::Index, [pointer, index])
            if pointer.node == Node::AddressOf && index.is_integer(0) =>
        {
            *expr = pointer.operands[0].clone();
        }
        _ => {}
    }
}

/// Makes the assignment with this number the variable's declaration.
fn declared_later(
    kernel: &Kernel,
    number: usize,
    id: VariableId,
    mut value: Expr,
) -> Option<Kernel> {
    let all = backwards(kernel);
    let declaration = all.iter().position(|statement| statement.action == Action::Declare(id))?;
    value.rewrite(&mut |expr| substitute(expr, id, &all[declaration].operands[0]));
    let moved = replacing(kernel, number, |_, _| Some(vec![Action::Declare(id).of([value])]))??;
    replacing(&moved, declaration, |_, _| Some(Vec::new()))?
}

fn without_parameter(kernel: &Kernel, function: usize, position: usize) -> Kernel {
    let mut kernel = kernel.clone();
    kernel.functions[function].parameters.remove(position);
    kernel.rewrite_statements(|statement| {
        if matches!(statement.action, Action::Call { function: called, .. } if called == function) {
            statement.operands.remove(position);
        }
    });
    kernel
}
