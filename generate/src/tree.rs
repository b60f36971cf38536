//! A kernel as a tree. All statements have one form, and so have all expressions, so that code which
//! walks or cuts the tree need not know them.

use std::collections::BTreeSet;

use crate::number::{Number, Value};
use crate::operation::{Atomic, Binary, Operation, Rounding};
use crate::shape::{Query, Shape};
use crate::types::{Space, Type};

/// An index into [`Kernel::variables`].
pub type VariableId = usize;
pub type Block = Vec<Statement>;

#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// Those that nothing mentions are left out of its text.
    pub variables: Vec<Variable>,
    /// Likewise. A function calls only earlier ones.
    pub functions: Vec<Function>,
    pub body: Block,
    pub shape: Shape,
    /// It has the attribute `reqd_work_group_size`.
    pub states_group_size: bool,
    pub options: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// The start of its name.
    pub stem: &'static str,
    pub ty: Type,
    pub space: Space,
    pub origin: Origin,
    /// `volatile`, or for an argument `restrict`.
    pub is_qualified: bool,
    /// Its bytes at the start, and zeros after them.
    pub contents: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// By a statement, or as a function's parameter.
    Declared,
    /// Constant memory at the top of the program, or local memory at the top of the kernel.
    Static,
    Argument,
    /// An argument whose final contents are the kernel's answer.
    Output,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub parameters: Vec<VariableId>,
    /// Where the interpreter keeps what it returns.
    pub result: Option<VariableId>,
    pub body: Block,
    pub is_never_inlined: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub action: Action,
    pub operands: Vec<Expr>,
    pub blocks: Vec<Block>,
}

/// Each variant's comment lists its operands.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The initial value.
    Declare(VariableId),
    /// A place and a value.
    Assign(Option<Binary>),
    /// The arguments. It declares `result`.
    Call {
        function: usize,
        result: Option<VariableId>,
    },
    /// A pointer and the operation's own operands. It declares `result`.
    Atomic {
        operation: Atomic,
        result: Option<VariableId>,
    },
    /// `vstoren`: a vector and a pointer to its scalars.
    StoreVector,
    /// `vstore_half`: a float and a pointer to `ushort`.
    StoreHalf(Option<Rounding>),
    /// The condition. It has two blocks.
    If,
    /// The counter's start, the condition and the step.
    For {
        counter: VariableId,
        is_unrolled: bool,
    },
    /// The condition.
    While,
    DoWhile,
    /// The selector. It has a block for each label, and `None` is `default`.
    Switch(Vec<Option<u32>>),
    /// A block that is followed by this label.
    Labelled(usize),
    Goto(usize),
    Break,
    Continue,
    /// The result, if the function has one.
    Return,
    Barrier {
        local: bool,
        global: bool,
    },
}

/// Expressions change nothing, so their order of evaluation does not matter.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub node: Node,
    pub operands: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Literal(Box<Value>),
    Query(Query),
    Variable(VariableId),
    Operation(Operation),
    /// An array or a pointer, and an index.
    Index,
    Member(usize),
    AddressOf,
    /// A pointer and a number of elements.
    Offset,
    /// `vloadn` of this width, from a pointer to scalars.
    LoadVector(usize),
    /// `vload_half`: an index and a pointer to `ushort`.
    LoadHalf,
    /// The initialiser of an array, a struct or a union.
    List,
}

impl Variable {
    pub fn new(stem: &'static str, ty: Type, space: Space, origin: Origin) -> Self {
        Self { stem, ty, space, origin, is_qualified: false, contents: Vec::new() }
    }

    pub fn is_argument(&self) -> bool {
        matches!(self.origin, Origin::Argument | Origin::Output)
    }

    pub fn initial_bytes(&self, shape: &Shape) -> Vec<u8> {
        let mut bytes = self.contents.clone();
        bytes.resize(self.ty.bytes(shape), 0);
        bytes
    }
}

impl Node {
    pub fn of(self, operands: impl Into<Vec<Expr>>) -> Expr {
        Expr { node: self, operands: operands.into() }
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        Node::Literal(value.into()).of([])
    }
}

impl From<Query> for Expr {
    fn from(query: Query) -> Self {
        Node::Query(query).of([])
    }
}

impl Expr {
    pub fn number(ty: Number, number: i128) -> Self {
        Value::splat(ty, number).into()
    }

    pub fn int(number: usize) -> Self {
        Self::number(Number::INT, number as i128)
    }

    pub fn variable(id: VariableId) -> Self {
        Node::Variable(id).of([])
    }

    pub fn apply(operation: Operation, operands: impl Into<Vec<Self>>) -> Self {
        Node::Operation(operation).of(operands)
    }

    pub fn binary(self, operator: Binary, right: Self) -> Self {
        Self::apply(Operation::Binary(operator), [self, right])
    }

    pub fn index(self, index: Self) -> Self {
        Node::Index.of([self, index])
    }

    pub fn address(self) -> Self {
        Node::AddressOf.of([self])
    }

    pub fn is_integer(&self, number: i128) -> bool {
        matches!(&self.node, Node::Literal(own) if own.ty.is_scalar_integer() && own.integer(0) == number)
    }

    /// The variable that a place is part of, or is reached through.
    pub fn root(&self) -> Option<VariableId> {
        match self.node {
            Node::Variable(id) => Some(id),
            _ => self.operands.first()?.root(),
        }
    }

    /// Tells it from every other node, for as long as its tree is not changed or moved.
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Visits it, and then its operands.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        self.operands.iter().for_each(|operand| operand.visit(visitor));
    }

    /// Visits its operands, and then it.
    pub fn rewrite(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        self.operands.iter_mut().for_each(|operand| operand.rewrite(visitor));
        visitor(self);
    }

    fn find(&mut self, is_wanted: &mut impl FnMut(&Self) -> bool) -> Option<&mut Self> {
        if is_wanted(self) {
            return Some(self);
        }
        self.operands.iter_mut().find_map(|operand| operand.find(is_wanted))
    }
}

impl Action {
    pub fn of(self, operands: impl Into<Vec<Expr>>) -> Statement {
        Statement { action: self, operands: operands.into(), blocks: Vec::new() }
    }

    pub fn declared(&self) -> Option<VariableId> {
        match *self {
            Self::Declare(id) | Self::For { counter: id, .. } => Some(id),
            Self::Call { result, .. } | Self::Atomic { result, .. } => result,
            _ => None,
        }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::For { .. } | Self::While | Self::DoWhile)
    }
}

impl Statement {
    pub fn around(self, blocks: impl Into<Vec<Block>>) -> Self {
        Self { blocks: blocks.into(), ..self }
    }

    /// As [`Expr::identity`].
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Visits it, and then the statements in it.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        self.blocks.iter().flatten().for_each(|inner| inner.visit(visitor));
    }

    /// Visits the statements in it, and then it.
    pub fn rewrite(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        self.blocks.iter_mut().flatten().for_each(|inner| inner.rewrite(visitor));
        visitor(self);
    }
}

impl Kernel {
    pub fn add(&mut self, variable: Variable) -> VariableId {
        self.variables.push(variable);
        self.variables.len() - 1
    }

    /// The functions that the kernel reaches, callees first.
    pub fn called(&self) -> BTreeSet<usize> {
        let mut called = BTreeSet::new();
        let mut unread = vec![&self.body];
        while let Some(block) = unread.pop() {
            for statement in block {
                unread.extend(&statement.blocks);
                if let Action::Call { function, .. } = statement.action
                    && called.insert(function)
                {
                    unread.push(&self.functions[function].body);
                }
            }
        }
        called
    }

    /// All statements of its text, each before those in it.
    pub fn statements(&self) -> Vec<&Statement> {
        let of_functions = self.called().into_iter().flat_map(|at| &self.functions[at].body);
        let mut all = Vec::new();
        of_functions.chain(&self.body).for_each(|own| own.visit(&mut |inner| all.push(inner)));
        all
    }

    /// All expressions of its text, each before its operands.
    pub fn expressions(&self) -> Vec<&Expr> {
        let roots = self.statements().into_iter().flat_map(|statement| &statement.operands);
        let mut all = Vec::new();
        roots.for_each(|root| root.visit(&mut |expr| all.push(expr)));
        all
    }

    /// The variables of its text.
    pub fn mentioned(&self) -> BTreeSet<VariableId> {
        let of_node =
            |expr: &Expr| if let Node::Variable(id) = expr.node { Some(id) } else { None };
        let mut all: BTreeSet<_> = self.expressions().into_iter().filter_map(of_node).collect();
        all.extend(self.statements().into_iter().filter_map(|own| own.action.declared()));
        for function in self.called().into_iter().map(|at| &self.functions[at]) {
            all.extend(function.parameters.iter().chain(&function.result));
        }
        all
    }

    pub fn rewrite_statements(&mut self, mut visitor: impl FnMut(&mut Statement)) {
        self.bodies().flatten().for_each(|statement| statement.rewrite(&mut visitor));
    }

    pub fn rewrite_expressions(&mut self, mut visitor: impl FnMut(&mut Expr)) {
        self.rewrite_statements(|statement| {
            statement.operands.iter_mut().for_each(|root| root.rewrite(&mut visitor));
        });
    }

    /// The block that holds the statement with this identity, and its position there.
    pub fn find_statement(&mut self, identity: usize) -> Option<(&mut Block, usize)> {
        let mut unread: Vec<_> = self.bodies().collect();
        while let Some(block) = unread.pop() {
            match block.iter().position(|statement| statement.identity() == identity) {
                Some(position) => return Some((block, position)),
                None => unread.extend(block.iter_mut().flat_map(|own| &mut own.blocks)),
            }
        }
        None
    }

    pub fn find_expression(&mut self, identity: usize) -> Option<&mut Expr> {
        let mut unread: Vec<_> = self.bodies().flatten().collect();
        while let Some(Statement { operands, blocks, .. }) = unread.pop() {
            let is_wanted = &mut |expr: &Expr| expr.identity() == identity;
            if let Some(found) = operands.iter_mut().find_map(|root| root.find(is_wanted)) {
                return Some(found);
            }
            unread.extend(blocks.iter_mut().flatten());
        }
        None
    }

    fn bodies(&mut self) -> impl Iterator<Item = &mut Block> {
        self.functions.iter_mut().map(|function| &mut function.body).chain([&mut self.body])
    }
}
