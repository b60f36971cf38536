//! Draws expressions of a given type.

use strum::VariantArray;

use super::Drawer;
use crate::mix::Feature;
use crate::number::{Number, Scalar, Value};
use crate::operation::{Binary, Builtin, Conversion, Operation, Rounding, Unary};
use crate::shape::{Measure, Query};
use crate::tree::{Expr, Node};
use crate::types::Type;

/// It may find nothing that suits the type.
type Form<'a> = fn(&mut Drawer<'a>, Number, usize) -> Option<Expr>;

impl<'a> Drawer<'a> {
    pub(super) fn expression(&mut self, ty: Number) -> Expr {
        let depth = self.mix.expression_depth + usize::from(self.chance(0.2));
        self.nested(ty, depth)
    }

    pub(super) fn nested(&mut self, ty: Number, depth: usize) -> Expr {
        let forms: [(usize, Form<'a>); 8] = [
            (2, |drawer, ty, _| Some(drawer.leaf(ty))),
            (10, Self::binary),
            (2, Self::unary),
            (1, Self::conditional),
            (self.weight(Feature::Builtins, 12), Self::builtin),
            (self.weight(Feature::Conversions, 4), Self::conversion),
            (self.weight(Feature::Vectors, 3), Self::rearranged),
            (self.weight(Feature::Vectors, 1), Self::loaded),
        ];
        let tries = if depth == 0 { 0 } else { 4 };
        let drawn = (0..tries).find_map(|_| {
            let expr = self.weighted(&forms)(self, ty, depth - 1)?;
            self.kernel.number_of(&expr).map(|_| expr)
        });
        let expr = drawn.unwrap_or_else(|| self.leaf(ty));
        self.adapted(expr, ty)
    }

    fn leaf(&mut self, ty: Number) -> Expr {
        if self.chance(0.2) {
            let is_nan = ty.scalar.is_real() && self.chance(0.03);
            return if is_nan {
                Value::from_lanes(ty, |_| ty.scalar.round(f64::NAN))
            } else {
                self.value(ty)
            }
            .into();
        }
        if ty.scalar == Scalar::Float
            && self.maybe(Feature::Halves, 0.2)
            && !self.context.is_in_function
        {
            return self.half_from_memory();
        }
        let is_picky = self.chance(0.7);
        let exact = is_picky.then(|| self.place(false, |own| own.number() == Some(ty))).flatten();
        // A number that is converted from a narrower one leaves most bits of its type untried.
        if is_picky
            && exact.is_none()
            && let Some(input) = self.new_input(ty)
        {
            return input;
        }
        let found = exact.or_else(|| self.place(false, |own| own.number().is_some()));
        found.filter(|_| self.chance(0.95)).map_or_else(|| self.query(), |place| place.expr)
    }

    pub(super) fn query(&mut self) -> Expr {
        use Measure::*;
        let all = [
            GroupId,
            GroupId,
            LocalSize,
            GlobalSize,
            NumGroups,
            GlobalOffset,
            GlobalId,
            LocalId,
            LocalId,
        ];
        let measure = self.one_of(&all[..if self.context.wants_uniform { 6 } else { all.len() }]);
        Query::Along(measure, self.below(self.kernel.shape.dimensions)).into()
    }

    /// Converts a number to the type, in one of the ways that there are.
    pub(super) fn adapted(&mut self, mut expr: Expr, ty: Number) -> Expr {
        let from = self.kernel.number_of(&expr).expect("it is a number");
        if from.is_vector() && from.width != ty.width {
            expr = Expr::apply(Operation::Swizzle(self.lanes(from.width, ty.width)), [expr]);
        }
        let is_vector = from.is_vector() && ty.is_vector();
        let to = ty.scalar;
        if from.scalar != to {
            let operation = if from.scalar.bytes() == to.bytes()
                && !to.is_real()
                && self.maybe(Feature::Conversions, 0.3)
            {
                Operation::Reinterpret(to)
            } else if is_vector || self.maybe(Feature::Conversions, 0.5) {
                let saturates = !to.is_real()
                    && self
                        .maybe(Feature::Conversions, if from.scalar.is_real() { 0.8 } else { 0.4 });
                let is_rounded = (from.scalar.is_real() || to.is_real())
                    && self.maybe(Feature::Conversions, 0.6);
                let rounding = is_rounded.then(|| self.one_of(Rounding::VARIANTS));
                Operation::Convert(Conversion { to, saturates, rounding })
            } else {
                Operation::Cast(to)
            };
            expr = Expr::apply(operation, [expr]);
        }
        if ty.is_vector() && !is_vector {
            Expr::apply(Operation::Compose(ty), [expr])
        } else {
            expr
        }
    }

    fn lanes(&mut self, from: usize, count: usize) -> Vec<usize> {
        if from == 2 * count && self.chance(0.5) {
            let (first, step) = self.one_of(&[(0, 1), (count, 1), (0, 2), (1, 2)]);
            return (first..).step_by(step).take(count).collect();
        }
        (0..count).map(|_| self.below(from)).collect()
    }

    /// A type of the same width, which is mostly the same type.
    fn related(&mut self, ty: Number, chance_of_another: f64) -> Number {
        if self.chance(chance_of_another) { ty.of(self.scalar_type()) } else { ty }
    }

    fn binary(&mut self, ty: Number, depth: usize) -> Option<Expr> {
        let operator = self.one_of(&self.mix.operators);
        // Truth values have little in them, so they are rarer.
        (!operator.gives_truth() || self.chance(0.4)).then_some(())?;
        let left = self.related(ty, if operator.gives_truth() { 0.7 } else { 0.1 });
        operator.working_type(left, left)?;
        Some(self.nested(left, depth).binary(operator, self.right_operand(operator, left, depth)))
    }

    pub(super) fn right_operand(&mut self, operator: Binary, left: Number, depth: usize) -> Expr {
        let ty = match left {
            _ if left.is_scalar_integer() && self.chance(0.2) => self.integer_type(),
            _ if !operator.is_logical() && self.chance(0.15) => left.scalar.times(1),
            _ => left,
        };
        let bits = left.promoted().scalar.bits() as usize;
        match operator.is_shift() {
            true if self.chance(0.5) => Expr::number(ty, self.below(bits) as i128),
            true if !self.maybe(Feature::Builtins, 0.5) && left.is_scalar_integer() => {
                self.nested(ty, depth).binary(Binary::And, Expr::int(bits - 1))
            }
            _ => self.nested(ty, depth),
        }
    }

    fn unary(&mut self, ty: Number, depth: usize) -> Option<Expr> {
        let operator = self.one_of(&[Unary::Negate, Unary::Negate, Unary::Complement, Unary::Not]);
        Some(Expr::apply(Operation::Unary(operator), [self.nested(ty, depth)]))
    }

    fn conditional(&mut self, ty: Number, depth: usize) -> Option<Expr> {
        let condition = match ty.is_vector() && self.chance(0.6) {
            true => self.comparison(ty, 0),
            false => self.condition(),
        };
        Some(Expr::apply(
            Operation::Conditional,
            [condition, self.nested(ty, depth), self.nested(ty, depth)],
        ))
    }

    fn builtin(&mut self, ty: Number, depth: usize) -> Option<Expr> {
        let mut first = self.related(ty, 0.25);
        if !ty.is_vector() && self.chance(0.1) {
            first.width = self.one_of(&self.mix.widths);
        }
        let usable = |builtin: &Builtin| {
            let (parameters, result) = builtin.signature(first)?;
            let is_in_mix = result.scalar.bytes() < 8
                || first.scalar.bytes() == 8
                || self.mix.has(Feature::LongIntegers);
            is_in_mix.then_some((*builtin, parameters))
        };
        let usable: Vec<_> = self.mix.builtins.iter().filter_map(usable).collect();
        let (builtin, parameters) = (!usable.is_empty()).then(|| self.one_of(&usable))?;
        let mut operands: Vec<_> = parameters.iter().map(|own| self.nested(*own, depth)).collect();
        match builtin {
            Builtin::Clamp => {
                operands[2] = Expr::apply(
                    Operation::Builtin(Builtin::Max),
                    [operands[1].clone(), operands[2].clone()],
                );
            }
            Builtin::Ldexp => {
                operands[1] =
                    operands[1].clone().binary(Binary::Remainder, Expr::number(parameters[1], 20));
            }
            Builtin::Fma if self.chance(0.4) => {
                let negated = self.below(3);
                operands[negated] =
                    Expr::apply(Operation::Unary(Unary::Negate), [operands[negated].clone()]);
            }
            _ => {}
        }
        Some(Expr::apply(Operation::Builtin(builtin), operands))
    }

    fn conversion(&mut self, ty: Number, depth: usize) -> Option<Expr> {
        let from = self.related(ty, 1.0);
        Some(self.nested(from, depth))
    }

    /// Components of another vector, or a vector from parts.
    fn rearranged(&mut self, ty: Number, depth: usize) -> Option<Expr> {
        if !ty.is_vector() || self.chance(0.5) {
            let from = ty.scalar.times(self.one_of(&self.mix.widths[1..]));
            return Some(Expr::apply(
                Operation::Swizzle(self.lanes(from.width, ty.width)),
                [self.nested(from, depth)],
            ));
        }
        let mut parts = Vec::new();
        let mut left = ty.width;
        while left > 0 {
            let mut widths = Number::WIDTHS.to_vec();
            widths.retain(|width| *width <= left && *width < ty.width && 4 * width >= left);
            let width = self.one_of(&widths);
            parts.push(self.nested(ty.scalar.times(width), 0));
            left -= width;
        }
        Some(Expr::apply(Operation::Compose(ty), parts))
    }

    fn loaded(&mut self, ty: Number, _: usize) -> Option<Expr> {
        let pointer = self.pointer_to_run(false, ty.width).filter(|_| ty.is_vector())?;
        Some(Node::LoadVector(ty.width).of([pointer]))
    }

    fn comparison(&mut self, ty: Number, depth: usize) -> Expr {
        let operator = self.one_of(&Binary::COMPARISONS);
        self.nested(ty, depth).binary(operator, self.nested(ty, 0))
    }

    /// A scalar that is likely to be true for some work-items or rounds, and false for others.
    pub(super) fn condition(&mut self) -> Expr {
        let operator = self.one_of(&Binary::COMPARISONS);
        match self.below(10) {
            0..3 if !self.context.wants_uniform => {
                let id = self.one_of(&[self.item(), self.local_item(), self.local_item()]);
                let bound = if self.chance(0.6) {
                    Expr::int(self.below(self.kernel.shape.group_items()))
                } else {
                    self.small(8)
                };
                id.binary(operator, bound)
            }
            0..6 => self.small(4).binary(operator, Expr::int(self.below(3))),
            6 => self
                .condition()
                .binary(self.one_of(&[Binary::Both, Binary::Either]), self.condition()),
            7 => self.nested(Number::UINT, 0).binary(Binary::And, Expr::int(1 << self.below(3))),
            _ => {
                let ty = self.scalar_type().times(1);
                self.comparison(ty, self.mix.expression_depth / 2)
            }
        }
    }

    /// A number from zero up to `limit`, without that.
    pub(super) fn small(&mut self, limit: usize) -> Expr {
        let place = self.place(false, |ty| ty.number().is_some_and(|own| !own.scalar.is_real()));
        let number =
            place.filter(|_| self.chance(0.9)).map_or_else(|| self.query(), |place| place.expr);
        let number = self.adapted(number, Number::UINT);
        match limit.is_power_of_two() {
            true => number.binary(Binary::And, Expr::int(limit - 1)),
            false => number.binary(Binary::Remainder, Expr::int(limit)),
        }
    }

    pub(super) fn initialiser(&mut self, ty: &Type, is_in_list: bool) -> Expr {
        match ty.number() {
            Some(number) if !is_in_list => self.expression(number),
            Some(number) if self.chance(0.5) => self.value(number).into(),
            Some(number) => self.nested(number, 0),
            None => {
                let parts = ty.parts(&self.kernel.shape.clone());
                Node::List.of(Vec::from_iter(
                    parts.into_iter().map(|(part, _)| self.initialiser(part, true)),
                ))
            }
        }
    }

    /// Something that can be assigned to the type. For a struct there may be nothing.
    pub(super) fn value_of(&mut self, ty: &Type) -> Option<Expr> {
        match ty {
            Type::Number(number) => Some(self.expression(*number)),
            Type::Pointer(..) => Some(self.pointer(true, Some(ty))?.expr),
            _ => Some(self.place(false, |own| own == ty)?.expr),
        }
    }
}
