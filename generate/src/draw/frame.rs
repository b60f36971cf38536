//! Draws what stands around a kernel's statements: its inputs before them, and its outputs after.

use half::f16;
use strum::VariantArray;

use super::{Drawer, Visible};
use crate::mix::Feature;
use crate::number::{Number, Scalar};
use crate::operation::{Binary, Operation, Rounding};
use crate::shape::Query;
use crate::tree::{Action, Block, Expr, Node, Origin, Statement, Variable, VariableId};
use crate::types::{Length, Space, Type};

const MOST_INPUTS: usize = 12;

impl Drawer<'_> {
    pub(super) fn body(&mut self) -> Block {
        self.add_records();
        self.add_inputs();
        self.ids = ["gid", "lid"].map(|stem| self.private(stem, Number::UINT.into()));
        self.visible.extend(self.ids.map(|id| Visible::fixed(id, false)));
        self.trace =
            self.buffer("trace", Type::from(Number::UINT).array(Length::Items), Origin::Output);
        let queries = self.ids.into_iter().zip([Query::Item, Query::LocalItem]);
        let mut body: Block =
            queries.map(|(id, query)| Action::Declare(id).of([query.into()])).collect();
        for _ in 0..1 + self.below(2) {
            body.push(self.declaration());
        }
        if self.mix.has(Feature::LocalMemory) {
            body.extend(self.local_array());
        }
        body.extend(self.statements(usize::MAX));
        for own in self.visible.clone().into_iter().filter(|own| own.is_writable) {
            body.extend(self.observations(own));
        }
        body
    }

    pub(super) fn buffer(&mut self, stem: &'static str, ty: Type, origin: Origin) -> VariableId {
        let is_qualified = self.maybe(Feature::Options, 0.5);
        self.kernel.add(Variable { is_qualified, ..Variable::new(stem, ty, Space::Global, origin) })
    }

    fn input(&mut self, stem: &'static str, ty: Type, space: Space, origin: Origin) -> VariableId {
        let contents = self.contents(&ty);
        self.kernel.add(Variable { contents, ..Variable::new(stem, ty, space, origin) })
    }

    fn add_inputs(&mut self) {
        let mut inputs = vec![("n", Number::INT.into(), Space::Private, Origin::Argument)];
        for _ in 0..1 + self.below(3) {
            let ty = Type::from(self.gapless_type()).array(Length::Items);
            inputs.push(("in", ty, Space::Global, Origin::Argument));
        }
        if self.mix.has(Feature::Arrays) && self.mix.has(Feature::Vectors) {
            let ty = Type::from(self.scalar_type().times(1)).array(Length::Fixed(20));
            inputs.push(("in", ty, Space::Global, Origin::Argument));
        }
        if self.mix.has(Feature::ConstantMemory) {
            let ty = self.element_type().array(Length::Fixed(2 + self.below(4)));
            inputs.push((
                "table",
                ty,
                Space::Constant,
                self.one_of(&[Origin::Static, Origin::Static, Origin::Argument]),
            ));
        }
        for (stem, ty, space, origin) in inputs {
            let id = self.input(stem, ty, space, origin);
            self.visible.push(Visible::fixed(id, true));
        }
        if self.chance(if self.records.is_empty() { 0.25 } else { 0.6 }) {
            let ty = self.element_type().array(Length::Items);
            let id = self.input("data", ty, Space::Global, Origin::Argument);
            self.visible.push(Visible::writable(id));
        }
    }

    /// The work-item's element of one more input, if the kernel can have one.
    pub(super) fn new_input(&mut self, ty: Number) -> Option<Expr> {
        let inputs =
            self.kernel.variables.iter().filter(|own| own.origin == Origin::Argument).count();
        let is_possible = !self.context.is_in_function && !self.context.wants_uniform;
        (is_possible && inputs < MOST_INPUTS).then_some(())?;
        let array = Type::from(ty.scalar.times(ty.width.next_power_of_two())).array(Length::Items);
        let id = self.input("in", array, Space::Global, Origin::Argument);
        Some(Expr::variable(id).index(self.item()))
    }

    fn local_array(&mut self) -> Block {
        let element = if self.chance(0.4) { Number::UINT.into() } else { self.element_type() };
        let first = self.declaration_of(element.clone());
        let value = Expr::variable(first.action.declared().expect("it is a declaration"));
        let origin = self.one_of(&[Origin::Static, Origin::Static, Origin::Argument]);
        let id = self.kernel.add(Variable::new(
            "tile",
            element.array(Length::GroupItems),
            Space::Local,
            origin,
        ));
        self.visible.push(Visible::writable(id));
        vec![first, Action::Assign(None).of([Expr::variable(id).index(self.local_item()), value])]
    }

    /// Each has a buffer of its own, which nothing reads as another type.
    pub(super) fn half_from_memory(&mut self) -> Expr {
        let ty = Type::from(Scalar::Ushort.times(1)).array(Length::Fixed(8));
        let id = self.buffer("halves", ty, Origin::Argument);
        let halves = (0..8).map(|_| f16::from_f32((self.below(4000) as f32 - 2000.0) / 16.0));
        self.kernel.variables[id].contents = halves.flat_map(f16::to_le_bytes).collect();
        let index = self.index_below(Expr::number(Number::UINT, 8));
        Node::LoadHalf.of([index, Expr::variable(id).index(Expr::int(0)).address()])
    }

    /// Puts a variable, or some of its parts, into outputs.
    fn observations(&mut self, variable: Visible) -> Block {
        let ty = &self.kernel.variables[variable.id].ty;
        let count = if ty.is_pointer()
            || ty.number().is_some()
            || ty.element().is_some_and(|own| own.number().is_some())
        {
            1
        } else {
            2
        };
        let mut parts: Vec<_> = (0..count)
            .filter_map(|_| self.part_of(variable, |ty| ty.number().is_some()))
            .map(|part| part.expr)
            .collect();
        parts.dedup();
        parts.into_iter().map(|part| self.observation(part)).collect()
    }

    fn observation(&mut self, mut value: Expr) -> Statement {
        let mut ty = self.kernel.number_of(&value).expect("it is a number");
        if ty.width == 3 {
            ty.width = 4;
            value = Expr::apply(Operation::Swizzle(vec![0, 1, 2, 2]), [value]);
        }
        let is_half = ty == Scalar::Float.times(1) && self.maybe(Feature::Halves, 0.4);
        let element = if is_half { Scalar::Ushort.times(1) } else { ty };
        let output = self.buffer("out", Type::from(element).array(Length::Items), Origin::Output);
        let shifted = self.item().binary(Binary::Add, Expr::int(1 + self.below(5)));
        let index = if self.chance(0.1) {
            shifted.binary(Binary::Remainder, Query::Items.into())
        } else {
            self.item()
        };
        let target = Expr::variable(output).index(index);
        if !is_half {
            return Action::Assign(None).of([target, value]);
        }
        let rounding = self.chance(0.8).then(|| self.one_of(Rounding::VARIANTS));
        Action::StoreHalf(rounding).of([value, target.address()])
    }
}
