//! Whether a tree is a program that every OpenCL C compiler must accept.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::number::{Number, Scalar};
use crate::operation::Operation;
use crate::tree::{Action, Block, Expr, Kernel, Node, Origin, Statement, VariableId};
use crate::types::{Space, Type};

/// An expression that names memory.
pub struct Place {
    pub ty: Type,
    pub space: Space,
    /// False for a volatile variable, and inside a union or a vector.
    pub has_address: bool,
}

impl Kernel {
    /// `None` if the expression is ill-typed.
    pub fn type_of(&self, expr: &Expr) -> Option<Type> {
        match (&expr.node, &expr.operands[..]) {
            (Node::Literal(value), _) => Some(value.ty.into()),
            (Node::Query(_), _) => Some(Number::UINT.into()),
            (Node::Variable(_) | Node::Index | Node::Member(_), _) => Some(self.place(expr)?.ty),
            (Node::Operation(operation), operands) => {
                let types: Vec<_> =
                    operands.iter().map(|own| self.type_of(own)).collect::<Option<_>>()?;
                if let (Operation::Conditional, [Type::Number(condition), one, other]) =
                    (operation, &types[..])
                    && one.is_pointer()
                {
                    return (condition.is_scalar_integer() && one == other).then(|| one.clone());
                }
                let numbers: Vec<_> = types.iter().map(Type::number).collect::<Option<_>>()?;
                operation.result(&numbers).map(Type::Number)
            }
            (Node::AddressOf, [target]) => {
                let Place { ty, space, has_address } = self.place(target)?;
                (has_address && ty.element().is_none()).then(|| Type::Pointer(space, ty.into()))
            }
            (Node::Offset, [pointer, count]) if self.is_integer(count) => {
                self.type_of(pointer).filter(Type::is_pointer)
            }
            (Node::LoadVector(width), [pointer]) => {
                Some(self.scalar_behind(pointer)?.1.times(*width).into())
            }
            (Node::LoadHalf, [index, pointer]) if self.is_integer(index) => {
                (self.scalar_behind(pointer)?.1 == Scalar::Ushort)
                    .then(|| Scalar::Float.times(1).into())
            }
            _ => None,
        }
    }

    pub fn number_of(&self, expr: &Expr) -> Option<Number> {
        self.type_of(expr)?.number()
    }

    pub fn place(&self, expr: &Expr) -> Option<Place> {
        match (&expr.node, &expr.operands[..]) {
            (Node::Variable(id), _) => {
                let variable = &self.variables[*id];
                let is_plain = variable.origin == Origin::Declared && !variable.is_qualified;
                let has_address = is_plain || variable.space != Space::Private;
                Some(Place { ty: variable.ty.clone(), space: variable.space, has_address })
            }
            (Node::Index, [base, index]) if self.is_integer(index) => match self.type_of(base)? {
                Type::Pointer(space, ty) => Some(Place { ty: *ty, space, has_address: true }),
                // It would be legal where it never runs, but would make a reader doubt the finding.
                Type::Array(_, length) if is_at_least(index, length.within(&self.shape)) => None,
                Type::Array(ty, _) => Some(Place { ty: *ty, ..self.place(base)? }),
                Type::Number(_) | Type::Record(_) => None,
            },
            (Node::Member(member), [base]) => {
                let Place { ty: Type::Record(record), space, has_address } = self.place(base)?
                else {
                    return None;
                };
                let ty = record.members.get(*member)?.clone();
                Some(Place { ty, space, has_address: has_address && !record.is_union })
            }
            _ => None,
        }
    }

    fn is_integer(&self, expr: &Expr) -> bool {
        self.number_of(expr).is_some_and(Number::is_scalar_integer)
    }

    fn scalar_behind(&self, pointer: &Expr) -> Option<(Space, Scalar)> {
        let Type::Pointer(space, target) = self.type_of(pointer)? else { return None };
        target.number().filter(|own| !own.is_vector()).map(|own| (space, own.scalar))
    }

    /// Whether `value` can be given to something of the type. Only scalar integers convert by themselves.
    fn accepts(&self, ty: &Type, value: &Expr) -> bool {
        match ty {
            Type::Number(number) if number.is_scalar_integer() => self.is_integer(value),
            Type::Array(..) => false,
            _ => self.type_of(value).as_ref() == Some(ty),
        }
    }

    fn initialises(&self, ty: &Type, value: &Expr, is_in_list: bool) -> bool {
        if value.node != Node::List {
            return self.accepts(ty, value) && (!is_in_list || ty.number().is_some());
        }
        let parts = ty.parts(&self.shape);
        let fits = |((ty, _), value): (&(&Type, usize), &Expr)| self.initialises(ty, value, true);
        parts.len() == value.operands.len() && parts.iter().zip(&value.operands).all(fits)
    }

    fn writable_type(&self, target: &Expr) -> Option<Type> {
        let (whole, ty) = match &target.node {
            Node::Operation(operation) if operation.selects_distinct_lanes() => {
                (&target.operands[0], self.type_of(target)?)
            }
            _ => (target, self.type_of(target)?),
        };
        let is_argument =
            matches!(whole.node, Node::Variable(id) if self.variables[id].is_argument());
        (self.place(whole)?.space != Space::Constant && !is_argument).then_some(ty)
    }

    fn is_well_typed(&self, statement: &Statement, result: Option<&Type>) -> Option<bool> {
        let type_of = |id: VariableId| &self.variables[id].ty;
        Some(match (&statement.action, &statement.operands[..]) {
            (Action::Declare(id), [value]) => self.initialises(type_of(*id), value, false),
            (Action::Assign(None), [target, value]) => {
                let ty = self.writable_type(target)?;
                // A pointer that is assigned could outlive what it points to.
                !ty.is_pointer() && self.accepts(&ty, value)
            }
            (Action::Assign(Some(operator)), [target, value]) => {
                let ty = self.writable_type(target)?.number()?;
                let working = operator.working_type(ty, self.number_of(value)?)?;
                !operator.gives_truth() && (working == ty || ty.is_scalar_integer())
            }
            (Action::Call { function, result }, arguments) => {
                let function = &self.functions[*function];
                let mut pairs = function.parameters.iter().zip(arguments);
                function.parameters.len() == arguments.len()
                    && pairs.all(|(parameter, value)| self.accepts(type_of(*parameter), value))
                    && result.is_none_or(|id| function.result.map(type_of) == Some(type_of(id)))
            }
            (Action::Atomic { operation, result }, [pointer, values @ ..]) => {
                let (space, scalar) = self.scalar_behind(pointer)?;
                matches!(
                    (space, scalar),
                    (Space::Global | Space::Local, Scalar::Int | Scalar::Uint)
                ) && values.len() == operation.operands()
                    && values.iter().all(|value| self.number_of(value) == Some(scalar.times(1)))
                    && result.is_none_or(|id| *type_of(id) == scalar.times(1).into())
            }
            (Action::StoreVector, [value, pointer]) => {
                let (space, scalar) = self.scalar_behind(pointer)?;
                let ty = self.number_of(value)?;
                space != Space::Constant && ty.is_vector() && ty.scalar == scalar
            }
            (Action::StoreHalf(_), [value, pointer]) => {
                self.scalar_behind(pointer)? == (Space::Global, Scalar::Ushort)
                    && self.number_of(value)? == Scalar::Float.times(1)
            }
            (Action::If | Action::While | Action::DoWhile, [condition]) => {
                self.is_integer(condition)
            }
            (Action::For { counter, .. }, operands @ [_, _, _]) => {
                type_of(*counter).number()?.is_scalar_integer()
                    && operands.iter().all(|operand| self.is_integer(operand))
            }
            (Action::Switch(labels), [selector]) => {
                self.is_integer(selector) && !labels.is_empty() && labels.iter().all_unique()
            }
            (Action::Return, [value]) => self.accepts(result?, value),
            (Action::Return, []) => result.is_none(),
            (_, operands) => operands.is_empty(),
        })
    }

    pub fn is_well_formed(&self) -> bool {
        let has_unique_labels = |body: &Block| {
            let mut labels = Vec::new();
            let mut note = |statement: &Statement| {
                if let Action::Labelled(label) = statement.action {
                    labels.push(label);
                }
            };
            body.iter().for_each(|statement| statement.visit(&mut note));
            labels.iter().all_unique()
        };
        if !self.functions.iter().map(|own| &own.body).chain([&self.body]).all(has_unique_labels) {
            return false;
        }
        let mut declared = BTreeSet::new();
        let functions_are_well_formed = self.called().into_iter().all(|at| {
            let function = &self.functions[at];
            let result = function.result.map(|id| &self.variables[id].ty);
            let visible = function.parameters.clone();
            let returns = function.body.last().is_some_and(|last| last.action == Action::Return);
            let mut scope =
                Scope { kernel: self, result, is_kernel: false, visible, around: Vec::new() };
            declared.extend(&function.parameters);
            (result.is_none() || returns) && scope.block(&function.body, &mut declared)
        });
        let mut scope = Scope {
            kernel: self,
            result: None,
            is_kernel: true,
            visible: Vec::new(),
            around: Vec::new(),
        };
        functions_are_well_formed && scope.block(&self.body, &mut declared)
    }
}

fn is_at_least(index: &Expr, length: usize) -> bool {
    matches!(&index.node, Node::Literal(value) if value.integer(0) >= length as i128)
}

/// What a statement can name and jump to.
struct Scope<'a> {
    kernel: &'a Kernel,
    result: Option<&'a Type>,
    is_kernel: bool,
    visible: Vec<VariableId>,
    around: Vec<&'a Action>,
}

impl<'a> Scope<'a> {
    /// `declared` holds the variables that any statement so far has declared.
    fn block(&mut self, block: &'a Block, declared: &mut BTreeSet<VariableId>) -> bool {
        let outer = self.visible.len();
        let is_well_formed = block.iter().all(|statement| self.statement(statement, declared));
        self.visible.truncate(outer);
        is_well_formed
    }

    fn statement(&mut self, statement: &'a Statement, declared: &mut BTreeSet<VariableId>) -> bool {
        let Statement { action, operands, blocks } = statement;
        let is_for = matches!(action, Action::For { .. });
        let (before, after) = operands.split_at(if is_for { 1 } else { operands.len() });
        let mut is_well_formed = before.iter().all(|operand| self.sees_all_of(operand))
            && action.declared().is_none_or(|id| declared.insert(id));
        self.visible.extend(action.declared());
        is_well_formed &= after.iter().all(|operand| self.sees_all_of(operand))
            && self.has_target(action)
            && self.kernel.is_well_typed(statement, self.result) == Some(true);
        self.around.push(action);
        is_well_formed = is_well_formed && blocks.iter().all(|block| self.block(block, declared));
        self.around.pop();
        self.visible.pop_if(|_| is_for);
        is_well_formed
    }

    fn has_target(&self, jump: &Action) -> bool {
        let mut around = self.around.iter();
        match jump {
            Action::Break => {
                around.any(|outer| outer.is_loop() || matches!(outer, Action::Switch(_)))
            }
            Action::Continue => around.any(|outer| outer.is_loop()),
            Action::Goto(label) => around.any(|outer| **outer == Action::Labelled(*label)),
            _ => true,
        }
    }

    fn sees_all_of(&self, expr: &Expr) -> bool {
        let Node::Variable(id) = expr.node else {
            return expr.operands.iter().all(|operand| self.sees_all_of(operand));
        };
        let variable = &self.kernel.variables[id];
        match (variable.origin, variable.space) {
            (Origin::Declared, _) => self.visible.contains(&id),
            (Origin::Static, Space::Constant) => true,
            _ => self.is_kernel,
        }
    }
}
