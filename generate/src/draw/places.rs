//! Draws places in memory, and pointers to them.

use super::{Drawer, Visible};
use crate::mix::Feature;
use crate::number::Number;
use crate::operation::{Binary, Operation};
use crate::shape::Query;
use crate::tree::{Expr, Node};
use crate::types::{Length, Type};

const TRIES: usize = 8;

pub(super) struct Drawn {
    pub expr: Expr,
    pub ty: Type,
    pub of: Visible,
}

impl Drawer<'_> {
    /// A work-item's number in the launch.
    pub(super) fn item(&self) -> Expr {
        if self.context.is_in_function { Query::Item.into() } else { Expr::variable(self.ids[0]) }
    }

    pub(super) fn local_item(&self) -> Expr {
        if self.context.is_in_function {
            Query::LocalItem.into()
        } else {
            Expr::variable(self.ids[1])
        }
    }

    /// A part of some variable whose type is wanted. Later variables are likelier, so that values flow on.
    pub(super) fn place(
        &mut self,
        for_writing: bool,
        is_wanted: impl Fn(&Type) -> bool,
    ) -> Option<Drawn> {
        let wants_uniform = self.context.wants_uniform;
        let mut usable = self.visible.clone();
        usable
            .retain(|own| (own.is_writable || !for_writing) && (own.is_uniform || !wants_uniform));
        (0..TRIES.min(4 * usable.len())).find_map(|_| {
            let of = usable[self.below(usable.len()).max(self.below(usable.len()))];
            self.part_of(of, &is_wanted)
        })
    }

    pub(super) fn part_of(
        &mut self,
        of: Visible,
        is_wanted: impl Fn(&Type) -> bool,
    ) -> Option<Drawn> {
        let mut expr = Expr::variable(of.id);
        let mut ty = self.kernel.variables[of.id].ty.clone();
        while !is_wanted(&ty) {
            (expr, ty) = match ty {
                Type::Number(_) => return None,
                Type::Array(element, length) => (expr.index(self.index(length, of)), *element),
                Type::Pointer(_, target) => {
                    (expr.index(self.index(Length::Fixed(of.reach), of)), *target)
                }
                Type::Record(mut record) => {
                    let member = self.below(record.members.len());
                    (Node::Member(member).of([expr]), record.members.swap_remove(member))
                }
            };
        }
        Some(Drawn { expr, ty, of })
    }

    /// Of memory that is shared and written, a work-item touches only its own element.
    fn index(&mut self, length: Length, of: Visible) -> Expr {
        let is_own = of.is_writable || !self.context.wants_uniform && self.chance(0.75);
        match length {
            Length::Items if is_own => self.item(),
            Length::GroupItems => self.local_item(),
            Length::Items => self.index_below(Query::Items.into()),
            Length::Fixed(length) if length == 1 || self.chance(0.5) => {
                Expr::int(self.below(length))
            }
            Length::Fixed(length) => self.index_below(Expr::number(Number::UINT, length as i128)),
        }
    }

    pub(super) fn index_below(&mut self, limit: Expr) -> Expr {
        let mut plain = self.visible.clone();
        plain.retain(|own| {
            let ty = self.kernel.variables[own.id].ty.number();
            ty.is_some_and(Number::is_scalar_integer)
                && (own.is_uniform || !self.context.wants_uniform)
        });
        let number = match plain.is_empty() {
            true => self.query(),
            false => Expr::variable(self.one_of(&plain).id),
        };
        self.adapted(number, Number::UINT).binary(Binary::Remainder, limit)
    }

    /// A pointer, with how much lies behind it in `of.reach`.
    pub(super) fn pointer(&mut self, for_writing: bool, to: Option<&Type>) -> Option<Drawn> {
        let wants_number = self.chance(0.6);
        let is_wanted = |ty: &Type| match to.and_then(Type::element) {
            Some(target) => ty == target,
            None => ty.number().is_some() || !wants_number && ty.element().is_none(),
        };
        let Drawn { expr: place, of, .. } = self.place(for_writing, is_wanted)?;
        let mut expr = place.clone().address();
        let ty = self.kernel.type_of(&expr).filter(|ty| to.is_none_or(|to| ty == to))?;
        let mut reach = 1;
        if let (Node::Index, [array, index]) = (&place.node, &place.operands[..])
            && let Some(Type::Array(_, length)) = self.kernel.type_of(array)
        {
            let first = array.clone().index(Expr::int(0)).address();
            match length {
                Length::Fixed(length) if self.chance(0.5) => (expr, reach) = (first, length),
                _ if self.chance(0.5) => expr = Node::Offset.of([first, index.clone()]),
                _ => {}
            }
        }
        if to.is_none()
            && self.maybe(Feature::Branches, 0.4)
            && let Some(other) = self.pointer(of.is_writable, Some(&ty))
        {
            expr = Expr::apply(Operation::Conditional, [self.condition(), expr, other.expr]);
            reach = reach.min(other.of.reach);
        }
        Some(Drawn { expr, ty, of: Visible { reach, ..of } })
    }

    /// A pointer to `width` scalars in a row.
    pub(super) fn pointer_to_run(&mut self, for_writing: bool, width: usize) -> Option<Expr> {
        let is_long_enough = |ty: &Type| match ty {
            Type::Array(element, Length::Fixed(length)) => {
                *length >= width && element.number().is_some_and(|own| !own.is_vector())
            }
            _ => false,
        };
        let Drawn { expr, ty, .. } = self.place(for_writing, is_long_enough)?;
        let starts = ty.parts(&self.kernel.shape).len() - width + 1;
        let pointer =
            expr.index(self.index_below(Expr::number(Number::UINT, starts as i128))).address();
        self.kernel.type_of(&pointer).map(|_| pointer)
    }
}
