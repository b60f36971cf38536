//! Draws the ways in which work-items deal with each other: barriers, exchanges and atomics.

use strum::VariantArray;

use super::{Drawer, Visible};
use crate::mix::Feature;
use crate::number::Number;
use crate::operation::{Atomic, Binary};
use crate::shape::Query;
use crate::tree::{Action, Block, Expr, Origin, Statement};
use crate::types::{Length, Space, Type};

fn barrier_for(space: Space) -> Statement {
    Action::Barrier { local: space == Space::Local, global: space == Space::Global }.of([])
}

impl Drawer<'_> {
    pub(super) fn barrier(&mut self) -> Option<Block> {
        let (local, global) =
            self.one_of(&[(true, false), (true, false), (false, true), (true, true)]);
        Some(vec![Action::Barrier { local, global }.of([])])
    }

    /// An array of which each work-item owns one element.
    fn shared_array(&mut self) -> Option<(Visible, Space)> {
        let is_flat = self.kernel.shape.dimensions == 1;
        let shared = |own: &Visible| match &self.kernel.variables[own.id].ty {
            Type::Array(_, Length::GroupItems) => Some((*own, Space::Local)),
            Type::Array(_, Length::Items) if own.is_writable && is_flat => {
                Some((*own, Space::Global))
            }
            _ => None,
        };
        let all: Vec<_> = self.visible.iter().filter_map(shared).collect();
        (!all.is_empty()).then(|| self.one_of(&all))
    }

    /// The element of another work-item of the group.
    fn neighbours_element(&mut self, array: Visible, space: Space) -> Expr {
        let next = self.local_item().binary(Binary::Add, Expr::int(1 + self.below(3)));
        let mut index = match self.chance(0.6) {
            true => next.binary(Binary::Remainder, Query::GroupItems.into()),
            false => self.index_below(Query::GroupItems.into()),
        };
        if space == Space::Global {
            index =
                self.item().binary(Binary::Subtract, self.local_item()).binary(Binary::Add, index);
        }
        Expr::variable(array.id).index(index)
    }

    /// Each work-item writes its own element, and after a barrier reads another's.
    pub(super) fn exchange(&mut self) -> Option<Block> {
        let (array, space) = self.shared_array()?;
        let own = self.part_of(array, |ty| ty.number().is_some())?;
        let written = Action::Assign(None).of([own.expr, self.value_of(&own.ty)?]);
        let other = self.neighbours_element(array, space);
        let id = self.private("v", self.kernel.type_of(&other)?);
        let mut block =
            vec![written, barrier_for(space), Action::Declare(id).of([other]), barrier_for(space)];
        let target = self.place(true, |ty| ty.number().is_some());
        let read = self.part_of(Visible::writable(id), |ty| ty.number().is_some())?;
        if let Some(target) = target {
            let ty = target.ty.number()?;
            let operator = if ty.scalar.is_real() { Binary::Add } else { Binary::Xor };
            block.push(
                Action::Assign(Some(operator)).of([target.expr, self.adapted(read.expr, ty)]),
            );
        }
        self.visible.push(Visible::writable(id));
        Some(block)
    }

    pub(super) fn atomic(&mut self) -> Option<Block> {
        (!self.context.is_in_function).then_some(())?;
        let operation = self.one_of(Atomic::VARIANTS);
        let is_counter = |ty: &Type| [Number::INT, Number::UINT].map(Some).contains(&ty.number());
        let shared = self.shared_array().filter(|_| self.chance(0.6));
        let Some((array, space)) = shared else {
            operation.family()?;
            let ty = self.one_of(&[Number::INT, Number::UINT]);
            let counters =
                self.buffer("counts", Type::from(ty).array(Length::Fixed(4)), Origin::Output);
            if operation.family() != Some(Atomic::Add) {
                self.kernel.variables[counters].contents =
                    self.contents(&self.kernel.variables[counters].ty.clone());
            }
            let counter = Expr::variable(counters).index(self.small(4));
            return Some(vec![self.atomic_on(counter, operation, None)?]);
        };
        if operation.family().is_some()
            && !self.context.is_divergent
            && self.maybe(Feature::Barriers, 0.6)
        {
            let counter = self.neighbours_element(array, space);
            self.kernel.type_of(&counter).filter(is_counter)?;
            // Its operand must not read the array meanwhile, which `repair` sees to.
            return Some(vec![
                barrier_for(space),
                self.atomic_on(counter, operation, None)?,
                barrier_for(space),
            ]);
        }
        let own = self.part_of(array, is_counter)?;
        let result = self.private("v", own.ty);
        let statement = self.atomic_on(own.expr, operation, Some(result))?;
        self.visible.push(Visible::writable(result));
        Some(vec![statement])
    }

    fn atomic_on(
        &mut self,
        counter: Expr,
        operation: Atomic,
        result: Option<usize>,
    ) -> Option<Statement> {
        let ty = self.kernel.number_of(&counter)?;
        let mut operands = vec![counter.address()];
        self.kernel.type_of(&operands[0])?;
        for _ in 0..operation.operands() {
            let is_small = operation == Atomic::Cmpxchg
                || ty.scalar.is_signed() && operation.family() == Some(Atomic::Add);
            let operand = if is_small { self.small(8) } else { self.nested(ty, 1) };
            operands.push(self.adapted(operand, ty));
        }
        Some(Action::Atomic { operation, result }.of(operands))
    }
}
