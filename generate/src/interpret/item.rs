//! What one work-item does by itself: it evaluates expressions, and reads and writes memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::memory::{Access, Memory};
use super::{Divergence, Fault, Faulty};
use crate::arithmetic::{self, apply, assigned};
use crate::number::{Number, Value};
use crate::operation::{Atomic, Binary, Operation};
use crate::shape::Query;
use crate::tree::{Action, Expr, Kernel, Node, Statement, VariableId};
use crate::types::Type;

/// An object in memory. As a pointer, it may move only within `start..end`.
#[derive(Clone, Copy)]
struct Object<'a> {
    ty: &'a Type,
    address: usize,
    start: usize,
    end: usize,
}

pub struct Machine<'a> {
    pub kernel: &'a Kernel,
    pub memory: Memory,
    pub group: usize,
    /// The work-item whose turn it is.
    pub item: usize,
    pub divergence: Divergence,
    /// The identity of an expression whose values are wanted.
    pub watched: Option<usize>,
    pub watched_values: BTreeMap<usize, Value>,
    pointers: HashMap<(VariableId, usize), Object<'a>>,
}

impl<'a> Machine<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let memory = Memory::new(kernel);
        Self {
            kernel,
            memory,
            group: 0,
            item: 0,
            divergence: Divergence::default(),
            watched: None,
            watched_values: BTreeMap::new(),
            pointers: HashMap::new(),
        }
    }

    pub fn value(&mut self, expr: &'a Expr) -> Faulty<Value> {
        let value = self.evaluate(expr).map_err(|fault| fault.in_expression(expr))?;
        if self.watched == Some(expr.identity()) {
            self.watched_values
                .insert(self.kernel.shape.answer(Query::Item, self.group, self.item), value);
        }
        Ok(value)
    }

    fn evaluate(&mut self, expr: &'a Expr) -> Faulty<Value> {
        match (&expr.node, &expr.operands[..]) {
            (Node::Literal(value), _) => Ok(**value),
            (Node::Query(query), _) => {
                let answer = self.kernel.shape.answer(*query, self.group, self.item);
                Ok(Value::splat(Number::UINT, answer as i128))
            }
            (Node::Operation(operation), operands) => self.operate(operation, operands),
            (Node::LoadVector(width), [pointer]) => {
                let first = self.pointer(pointer)?;
                self.moved(first, *width as i128 - 1)?;
                self.load(first.address, number(first).scalar.times(*width), Access::Read)
            }
            (Node::LoadHalf, [index, pointer]) => {
                let index = self.value(index)?.integer(0);
                let first = self.pointer(pointer)?;
                let half = self.moved(first, index)?;
                let bits = self.load(half.address, number(half), Access::Read)?.bits(0);
                arithmetic::from_half(bits as u16).ok_or(Fault::OTHER)
            }
            _ => {
                let object = self.object(expr)?;
                self.load(object.address, number(object), Access::Read)
            }
        }
    }

    fn operate(&mut self, operation: &Operation, operands: &'a [Expr]) -> Faulty<Value> {
        let first = self.value(&operands[0])?;
        let is_scalar = !first.ty.is_vector();
        let result = match (operation, operands) {
            (Operation::Binary(operator), _)
                if operator.is_logical()
                    && is_scalar
                    && first.is_true() == (*operator == Binary::Either) =>
            {
                apply(operation, &[first, first])
            }
            (Operation::Conditional, [_, one, other]) if is_scalar => {
                let chosen = self.value(if first.is_true() { one } else { other })?;
                apply(operation, &[first, chosen, chosen])
            }
            (_, [_]) => apply(operation, &[first]),
            (_, [_, second]) => apply(operation, &[first, self.value(second)?]),
            _ => {
                let rest = operands[1..].iter().map(|operand| self.value(operand));
                apply(operation, &[Ok(first)].into_iter().chain(rest).collect::<Faulty<Vec<_>>>()?)
            }
        };
        result.ok_or(Fault::ARITHMETIC)
    }

    fn variable(&self, id: VariableId) -> Object<'a> {
        self.whole(&self.kernel.variables[id].ty, self.memory.address(id, self.item))
    }

    fn whole(&self, ty: &'a Type, address: usize) -> Object<'a> {
        Object { ty, address, start: address, end: address + ty.bytes(&self.kernel.shape) }
    }

    fn range(&self, object: Object) -> Range<usize> {
        object.address..object.address + object.ty.bytes(&self.kernel.shape)
    }

    fn moved(&self, object: Object<'a>, elements: i128) -> Faulty<Object<'a>> {
        let address = object.address as i128 + elements * self.range(object).len() as i128;
        let is_within = (object.start as i128..object.end as i128).contains(&address);
        is_within.then_some(Object { address: address as usize, ..object }).ok_or(Fault::OTHER)
    }

    fn object(&mut self, place: &'a Expr) -> Faulty<Object<'a>> {
        match (&place.node, &place.operands[..]) {
            (Node::Variable(id), _) => Ok(self.variable(*id)),
            (Node::Index, [base, index]) => {
                let first = self.pointer(base)?;
                let index = self.value(index)?.integer(0);
                self.moved(first, index)
            }
            (Node::Member(member), [base]) => {
                let outer = self.object(base)?;
                let Type::Record(record) = outer.ty else { unreachable!("it is well typed") };
                let offset = record.offset(*member, &self.kernel.shape);
                Ok(self.whole(&record.members[*member], outer.address + offset))
            }
            _ => unreachable!("it is well typed"),
        }
    }

    /// An array stands for a pointer to its first element.
    fn pointer(&mut self, expr: &'a Expr) -> Faulty<Object<'a>> {
        match (&expr.node, &expr.operands[..]) {
            (Node::Variable(id), _) if self.kernel.variables[*id].ty.is_pointer() => {
                Ok(self.pointers[&(*id, self.item)])
            }
            (Node::AddressOf, [place]) => self.object(place),
            (Node::Offset, [pointer, count]) => {
                let first = self.pointer(pointer)?;
                let count = self.value(count)?.integer(0);
                self.moved(first, count)
            }
            (Node::Operation(_), [condition, one, other]) => {
                let is_true = self.value(condition)?.is_true();
                self.pointer(if is_true { one } else { other })
            }
            _ => {
                let array = self.object(expr)?;
                let ty = array.ty.element().expect("it is well typed");
                Ok(Object { ty, ..self.whole(array.ty, array.address) })
            }
        }
    }

    fn load(&mut self, address: usize, ty: Number, access: Access) -> Faulty<Value> {
        let range = address..address + ty.width * ty.scalar.bytes();
        self.memory.note(range.clone(), self.item, access).ok_or(Fault::OTHER)?;
        self.memory.read(range).map(|bytes| Value::from_bytes(ty, bytes)).ok_or(Fault::OTHER)
    }

    fn store(&mut self, address: usize, value: Value, access: Access) -> Faulty<()> {
        let range = address..address + value.ty.width * value.ty.scalar.bytes();
        self.memory.note(range.clone(), self.item, access).ok_or(Fault::OTHER)?;
        value.write_to(self.memory.write(range));
        Ok(())
    }

    fn copy(&mut self, from: Object, to: Object) -> Faulty<()> {
        self.memory.note(self.range(from), self.item, Access::Read).ok_or(Fault::OTHER)?;
        self.memory.note(self.range(to), self.item, Access::Write).ok_or(Fault::OTHER)?;
        self.memory.copy(self.range(from), to.address);
        Ok(())
    }

    pub fn copy_variable(&mut self, from: VariableId, to: VariableId) -> Faulty<()> {
        self.copy(self.variable(from), self.variable(to))
    }

    pub fn initialise(&mut self, id: VariableId, value: &'a Expr) -> Faulty<()> {
        if !self.kernel.variables[id].ty.is_pointer() {
            return self.put(self.variable(id), value);
        }
        let pointer = self.pointer(value)?;
        self.pointers.insert((id, self.item), pointer);
        Ok(())
    }

    fn put(&mut self, target: Object<'a>, value: &'a Expr) -> Faulty<()> {
        match (target.ty, &value.node) {
            (Type::Number(ty), _) => {
                let value = assigned(self.value(value)?, *ty);
                self.store(target.address, value, Access::Write)
            }
            (ty, Node::List) => {
                let mut parts = ty.parts(&self.kernel.shape).into_iter().zip(&value.operands);
                parts.try_for_each(|((ty, offset), value)| {
                    self.put(self.whole(ty, target.address + offset), value)
                })
            }
            _ => self.object(value).and_then(|source| self.copy(source, target)),
        }
    }

    pub fn advance(&mut self, counter: VariableId, step: &'a Expr) -> Faulty<()> {
        let object = self.variable(counter);
        let old = self.load(object.address, number(object), Access::Read)?;
        let new = self.combined(old, Some(Binary::Add), step)?;
        self.store(object.address, new, Access::Write)
    }

    fn combined(&mut self, old: Value, operator: Option<Binary>, value: &'a Expr) -> Faulty<Value> {
        let mut new = self.value(value)?;
        if let Some(operator) = operator {
            new = apply(&Operation::Binary(operator), &[old, new]).ok_or(Fault::ARITHMETIC)?;
        }
        Ok(assigned(new, old.ty))
    }

    /// A device may store a few components by storing the whole vector, so this does too.
    fn assign(
        &mut self,
        target: &'a Expr,
        operator: Option<Binary>,
        value: &'a Expr,
    ) -> Faulty<()> {
        let (place, lanes) = match &target.node {
            Node::Operation(Operation::Swizzle(lanes)) => (&target.operands[0], Some(lanes)),
            _ => (target, None),
        };
        let object = self.object(place)?;
        if operator.is_none() && lanes.is_none() {
            return self.put(object, value);
        }
        let whole = self.load(object.address, number(object), Access::Read)?;
        let old = self.evaluate(target)?;
        let new = self.combined(old, operator, value)?;
        let merged = lanes.map_or(new, |lanes| {
            Value::from_lanes(whole.ty, |lane| {
                lanes
                    .iter()
                    .position(|own| *own == lane)
                    .map_or(whole.bits(lane), |at| new.bits(at))
            })
        });
        self.store(object.address, merged, Access::Write)
    }

    /// One whose result is used must be alone, since that result would depend on the order.
    fn atomic(
        &mut self,
        operation: Atomic,
        result: Option<VariableId>,
        operands: &'a [Expr],
    ) -> Faulty<()> {
        let object = self.pointer(&operands[0])?;
        let mut numbers = [0; 2];
        for (number, operand) in numbers.iter_mut().zip(&operands[1..]) {
            *number = self.value(operand)?.integer(0);
        }
        let family = operation.family().filter(|_| result.is_none());
        let access = family.map_or(Access::Write, Access::Combine);
        let old = self.load(object.address, number(object), access)?;
        let new = arithmetic::atomic(operation, old.integer(0), numbers);
        // In another order, a signed sum could overflow where this one does not.
        if old.ty.scalar.is_signed()
            && operation.family() == Some(Atomic::Add)
            && new.abs().max(old.integer(0).abs()) > 1 << 16
        {
            return Err(Fault::OTHER);
        }
        self.store(object.address, Value::splat(old.ty, new), access)?;
        result.map_or(Ok(()), |id| self.store(self.variable(id).address, old, Access::Write))
    }

    /// Carries out a statement that neither jumps nor holds others.
    pub fn perform(&mut self, statement: &'a Statement) -> Faulty<()> {
        match (&statement.action, &statement.operands[..]) {
            (Action::Declare(id), [value]) => self.initialise(*id, value),
            (Action::Assign(operator), [target, value]) => self.assign(target, *operator, value),
            (Action::Atomic { operation, result }, all) => self.atomic(*operation, *result, all),
            (Action::StoreVector, [value, pointer]) => {
                let value = self.value(value)?;
                let first = self.pointer(pointer)?;
                self.moved(first, value.ty.width as i128 - 1)?;
                self.store(first.address, value, Access::Write)
            }
            (Action::StoreHalf(rounding), [value, pointer]) => {
                let half =
                    arithmetic::to_half(&self.value(value)?, *rounding).ok_or(Fault::OTHER)?;
                let target = self.pointer(pointer)?;
                self.store(target.address, half, Access::Write)
            }
            _ => unreachable!("it is well typed"),
        }
    }
}

fn number(object: Object) -> Number {
    object.ty.number().expect("it is well typed")
}
