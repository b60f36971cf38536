//! Takes the work-items of a group through each statement together.
//!
//! Without races, every order of work-items gives the same answer. This one also shows whether all
//! of them reach a barrier in the same round of each loop, as OpenCL demands.

use super::item::Machine;
use super::{Fault, Faulty};
use crate::tree::{Action, Block, Expr, Statement, VariableId};

/// Far below the 65,535 rounds after which llvmpipe ends a kernel's loops.
const MOST_STATEMENTS: usize = 2000;

/// One bit for each work-item of the group.
type Items = u128;

/// Neither none nor all.
fn are_some_of(part: Items, whole: Items) -> bool {
    part != 0 && part != whole
}

pub struct Group<'m, 'a> {
    machine: &'m mut Machine<'a>,
    everyone: Items,
    statements_left: usize,
    /// The work-items that are on their way to the end of the innermost loop or switch.
    breaking: Items,
    continuing: Items,
    going_to: Vec<(usize, Items)>,
    /// The running function's.
    result: Option<VariableId>,
}

impl<'m, 'a> Group<'m, 'a> {
    pub fn run(machine: &'m mut Machine<'a>, group: usize) -> Faulty<()> {
        let kernel = machine.kernel;
        let everyone = Items::MAX >> (Items::BITS as usize - kernel.shape.group_items());
        machine.group = group;
        machine.memory.begin_group(group);
        let mut group = Self {
            machine,
            everyone,
            statements_left: MOST_STATEMENTS,
            breaking: 0,
            continuing: 0,
            going_to: Vec::new(),
            result: None,
        };
        group.block(&kernel.body, everyone).map(drop)
    }

    /// Returns the work-items that reach its end.
    fn block(&mut self, block: &'a Block, mut active: Items) -> Faulty<Items> {
        for statement in block {
            if active != 0 {
                active = self
                    .statement(statement, active)
                    .map_err(|fault| fault.in_statement(statement))?;
            }
        }
        Ok(active)
    }

    fn count_statement(&mut self) -> Faulty<()> {
        self.statements_left = self.statements_left.checked_sub(1).ok_or(Fault::TOO_LONG)?;
        Ok(())
    }

    fn each(
        &mut self,
        mut items: Items,
        mut act: impl FnMut(&mut Machine<'a>) -> Faulty<()>,
    ) -> Faulty<()> {
        while items != 0 {
            self.machine.item = items.trailing_zeros() as usize;
            act(self.machine)?;
            items &= items - 1;
        }
        Ok(())
    }

    fn those_with(&mut self, condition: &'a Expr, active: Items) -> Faulty<Items> {
        let mut found = 0;
        self.each(active, |machine| {
            found |= Items::from(machine.value(condition)?.is_true()) << machine.item;
            Ok(())
        })?;
        Ok(found)
    }

    fn statement(&mut self, statement: &'a Statement, active: Items) -> Faulty<Items> {
        let Statement { action, operands, blocks } = statement;
        self.count_statement()?;
        match action {
            Action::If => {
                let taken = self.those_with(&operands[0], active)?;
                self.machine.divergence.in_a_branch |= are_some_of(taken, active);
                return Ok(
                    self.block(&blocks[0], taken)? | self.block(&blocks[1], active & !taken)?
                );
            }
            Action::For { .. } | Action::While | Action::DoWhile => {
                return self.repeat(statement, active);
            }
            Action::Switch(labels) => return self.switch(labels, statement, active),
            Action::Labelled(label) => {
                let through = self.block(&blocks[0], active)?;
                let arrived = self.going_to.extract_if(.., |(target, _)| target == label);
                return Ok(arrived.fold(through, |all, (_, items)| all | items));
            }
            Action::Call { function, result } => self.call(*function, *result, operands, active)?,
            Action::Barrier { local, global } if active == self.everyone => {
                self.machine.memory.pass_barrier(*local, *global);
            }
            Action::Barrier { .. } => return Err(Fault::OTHER),
            Action::Goto(label) => self.going_to.push((*label, active)),
            Action::Break => self.breaking |= active,
            Action::Continue => self.continuing |= active,
            Action::Return => {
                if let Some(result) = self.result {
                    self.each(active, |machine| machine.initialise(result, &operands[0]))?;
                }
            }
            _ => self.each(active, |machine| machine.perform(statement))?,
        }
        let has_jumped =
            matches!(action, Action::Goto(_) | Action::Break | Action::Continue | Action::Return);
        Ok(if has_jumped { 0 } else { active })
    }

    fn repeat(&mut self, statement: &'a Statement, mut active: Items) -> Faulty<Items> {
        let Statement { action, operands, blocks } = statement;
        let counter = action.declared();
        let condition = &operands[usize::from(counter.is_some())];
        let outer = [&mut self.breaking, &mut self.continuing].map(std::mem::take);
        if let Some(counter) = counter {
            self.each(active, |machine| machine.initialise(counter, &operands[0]))?;
        }
        let entering = active;
        let mut is_tested = *action != Action::DoWhile;
        while active != 0 {
            self.count_statement()?;
            let staying = if is_tested { self.those_with(condition, active)? } else { active };
            is_tested = true;
            self.machine.divergence.in_a_loop |= are_some_of(staying, entering);
            self.breaking |= active & !staying;
            active = self.block(&blocks[0], staying)? | std::mem::take(&mut self.continuing);
            if let Some(counter) = counter {
                self.each(active, |machine| machine.advance(counter, &operands[2]))?;
            }
        }
        let done = self.breaking;
        [self.breaking, self.continuing] = outer;
        Ok(done)
    }

    /// Work-items that enter at different labels stay apart, so a barrier cannot count them as together.
    fn switch(
        &mut self,
        labels: &[Option<u32>],
        statement: &'a Statement,
        active: Items,
    ) -> Faulty<Items> {
        let mut entering = vec![0; labels.len() + 1];
        self.each(active, |machine| {
            let selector = machine.value(&statement.operands[0])?.integer(0);
            let own = labels.iter().position(|label| label.map(i128::from) == Some(selector));
            let entry = own.or_else(|| labels.iter().position(Option::is_none));
            entering[entry.unwrap_or(labels.len())] |= 1 << machine.item;
            Ok(())
        })?;
        let outer = std::mem::take(&mut self.breaking);
        for (entry, items) in entering.into_iter().enumerate() {
            self.machine.divergence.in_a_branch |= are_some_of(items, active);
            let mut rest = statement.blocks[entry..].iter();
            let through = rest.try_fold(items, |items, block| self.block(block, items))?;
            self.breaking |= through;
        }
        Ok(std::mem::replace(&mut self.breaking, outer))
    }

    fn call(
        &mut self,
        function: usize,
        target: Option<VariableId>,
        arguments: &'a [Expr],
        active: Items,
    ) -> Faulty<()> {
        let function = &self.machine.kernel.functions[function];
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            self.each(active, |machine| machine.initialise(*parameter, argument))?;
        }
        let outer = std::mem::replace(&mut self.result, function.result);
        self.block(&function.body, active)?;
        self.result = outer;
        match function.result.zip(target) {
            Some((result, target)) => {
                self.each(active, |machine| machine.copy_variable(result, target))
            }
            None => Ok(()),
        }
    }
}
