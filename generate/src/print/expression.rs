//! Expressions as OpenCL C.

use itertools::Itertools;

use super::literal::literal;
use super::names::Names;
use crate::operation::{Conversion, Operation};
use crate::shape::Query;
use crate::tree::{Expr, Kernel, Node};
use crate::types::Type;

pub struct Expressions<'a> {
    pub kernel: &'a Kernel,
    pub names: Names<'a>,
}

/// How tightly an expression's text holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Infix,
    Prefix,
    Postfix,
}

impl Expressions<'_> {
    pub fn text(&self, expr: &Expr) -> String {
        self.bound(expr, Binding::Infix)
    }

    /// For where an integer of any type will do.
    pub fn integer(&self, expr: &Expr) -> String {
        if let Node::Query(query) = expr.node { self.query(query).0 } else { self.text(expr) }
    }

    pub fn list(&self, all: &[Expr]) -> String {
        all.iter().map(|expr| self.text(expr)).join(", ")
    }

    pub fn postfix(&self, expr: &Expr) -> String {
        self.bound(expr, Binding::Postfix)
    }

    pub fn half_pointer(&self, pointer: &Expr) -> String {
        let Some(Type::Pointer(space, _)) = self.kernel.type_of(pointer) else {
            unreachable!("it is well typed")
        };
        format!("({space} half *){}", self.bound(pointer, Binding::Prefix))
    }

    fn bound(&self, expr: &Expr, least: Binding) -> String {
        let (text, binding) = self.bare(expr);
        if binding < least { format!("({text})") } else { text }
    }

    fn is_dereference(&self, expr: &Expr) -> bool {
        expr.node == Node::Index
            && expr.operands[1].is_integer(0)
            && self.kernel.type_of(&expr.operands[0]).is_some_and(|ty| ty.is_pointer())
    }

    fn bare(&self, expr: &Expr) -> (String, Binding) {
        use Binding::*;
        let tight = |operand| self.bound(operand, Prefix);
        match (&expr.node, &expr.operands[..]) {
            (Node::Literal(value), _) => {
                let text = literal(value);
                let is_bare = text.starts_with(|first: char| first.is_alphanumeric());
                (text, if is_bare { Postfix } else { Prefix })
            }
            (Node::Query(query @ (Query::Items | Query::GroupItems)), _) => {
                (self.query(*query).0 + "u", Postfix)
            }
            // The size of `size_t` differs between devices.
            (Node::Query(query), _) => match self.query(*query) {
                (text, Infix) => (format!("(uint)({text})"), Prefix),
                (text, _) => (format!("(uint){text}"), Prefix),
            },
            (Node::Variable(id), _) => (self.names.variables[id].clone(), Postfix),
            (Node::Operation(operation), operands) => self.operation(operation, operands),
            (Node::Index, [base, _]) if self.is_dereference(expr) => {
                (format!("*{}", tight(base)), Prefix)
            }
            (Node::Index, [base, index]) => {
                (format!("{}[{}]", self.postfix(base), self.integer(index)), Postfix)
            }
            (Node::Member(member), [base]) if self.is_dereference(base) => {
                (format!("{}->m{member}", self.postfix(&base.operands[0])), Postfix)
            }
            (Node::Member(member), [base]) => {
                (format!("{}.m{member}", self.postfix(base)), Postfix)
            }
            (Node::AddressOf, [place])
                if place.node == Node::Index && place.operands[1].is_integer(0) =>
            {
                self.bare(&place.operands[0])
            }
            (Node::AddressOf, [place]) => (format!("&{}", tight(place)), Prefix),
            (Node::Offset, [pointer, count]) => {
                (format!("{} + {}", tight(pointer), tight(count)), Infix)
            }
            (Node::LoadVector(width), [pointer]) => {
                (format!("vload{width}(0, {})", self.text(pointer)), Postfix)
            }
            (Node::LoadHalf, [index, pointer]) => (
                format!("vload_half({}, {})", self.integer(index), self.half_pointer(pointer)),
                Postfix,
            ),
            (Node::List, parts) => (format!("{{{}}}", self.list(parts)), Postfix),
            _ => unreachable!("it is well typed"),
        }
    }

    fn operation(&self, operation: &Operation, operands: &[Expr]) -> (String, Binding) {
        use Binding::*;
        let tight = |at: usize| self.bound(&operands[at], Prefix);
        let first = || self.kernel.number_of(&operands[0]).expect("it is well typed");
        let call = |name: String| (format!("{name}({})", self.list(operands)), Postfix);
        match operation {
            Operation::Unary(operator) => {
                (format!("{operator}{}", self.postfix(&operands[0])), Prefix)
            }
            Operation::Binary(operator) => (format!("{} {operator} {}", tight(0), tight(1)), Infix),
            Operation::Conditional => {
                (format!("{} ? {} : {}", tight(0), tight(1), tight(2)), Infix)
            }
            Operation::Cast(to) => (format!("({to}){}", tight(0)), Prefix),
            Operation::Convert(Conversion { to, saturates, rounding }) => {
                let saturation = if *saturates { "_sat" } else { "" };
                call(format!("convert_{}{saturation}{}", first().of(*to), rounding.iter().join("")))
            }
            Operation::Reinterpret(to) => call(format!("as_{}", first().of(*to))),
            Operation::Compose(ty) => (format!("({ty})({})", self.list(operands)), Prefix),
            Operation::Swizzle(lanes) => (
                format!("{}.{}", self.postfix(&operands[0]), swizzle(lanes, first().width)),
                Postfix,
            ),
            Operation::Builtin(builtin) => call(builtin.to_string()),
        }
    }

    fn query(&self, query: Query) -> (String, Binding) {
        let shape = &self.kernel.shape;
        let linear = |id: &str, sizes: [usize; 3], offset: [usize; 3]| {
            let term = |axis: usize| {
                let position = match offset[axis] {
                    0 => format!("get_{id}_id({axis})"),
                    offset => format!("(get_{id}_id({axis}) - {offset})"),
                };
                let stride: usize = sizes[..axis].iter().product();
                if stride == 1 { position } else { format!("{stride} * {position}") }
            };
            let binding = if shape.dimensions == 1 { Binding::Postfix } else { Binding::Infix };
            ((0..shape.dimensions).map(term).join(" + "), binding)
        };
        match query {
            Query::Along(measure, axis) => (format!("get_{measure}({axis})"), Binding::Postfix),
            Query::Item => linear("global", shape.global(), shape.offset),
            Query::LocalItem => linear("local", shape.local, [0; 3]),
            Query::Items | Query::GroupItems => {
                (shape.answer(query, 0, 0).to_string(), Binding::Postfix)
            }
        }
    }
}

fn swizzle(lanes: &[usize], width: usize) -> String {
    let halves = [("lo", 0, 1), ("hi", width / 2, 1), ("even", 0, 2), ("odd", 1, 2)];
    let is_half = |(_, first, step): &(&str, usize, usize)| {
        width > 3 && (*first..).step_by(*step).take(width / 2).eq(lanes.iter().copied())
    };
    match halves.into_iter().find(is_half) {
        Some((name, ..)) => name.into(),
        None if width <= 4 && lanes.len() <= 4 => {
            lanes.iter().map(|lane| ['x', 'y', 'z', 'w'][*lane]).collect()
        }
        None => format!("s{}", lanes.iter().map(|lane| format!("{lane:x}")).join("")),
    }
}
