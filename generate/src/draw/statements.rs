//! Draws declarations, assignments and control flow.

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::places::Drawn;
use super::{Drawer, Visible};
use crate::mix::Feature;
use crate::number::{Number, Scalar};
use crate::operation::{Binary, Operation};
use crate::tree::{Action, Block, Expr, Statement};
use crate::types::Type;

const MOST_DEPTH: usize = 4;

/// It may find nothing that suits the place.
type Form<'a> = fn(&mut Drawer<'a>) -> Option<Block>;

impl<'a> Drawer<'a> {
    /// At least one statement, and up to `most` while the kernel has room.
    pub(super) fn statements(&mut self, most: usize) -> Block {
        let mut block = Vec::new();
        for _ in 0..most {
            block.extend(self.statement());
            if self.statements_left == 0 {
                break;
            }
        }
        block
    }

    fn statement(&mut self) -> Block {
        self.statements_left = self.statements_left.saturating_sub(1);
        let nests = usize::from(self.context.depth < MOST_DEPTH && self.statements_left > 0);
        let is_nested = usize::from(self.context.depth > 0);
        let is_together = usize::from(!self.context.is_divergent);
        let forms: [(usize, Form<'a>); 16] = [
            (4 - 3 * is_nested, |drawer| Some(vec![drawer.declaration()])),
            (8, Self::assignment),
            (2, |drawer| Some(vec![drawer.mark()?])),
            (self.weight(Feature::Pointers, 4), Self::pointer_declaration),
            (2 * self.records.len(), Self::record_assignment),
            (self.weight(Feature::Vectors, 1), Self::vector_store),
            (self.weight(Feature::Branches, 6) * nests, Self::branch),
            (self.weight(Feature::Switches, 2) * nests, Self::switch),
            (self.weight(Feature::Loops, 7) * nests, Self::repetition),
            (self.weight(Feature::Jumps, 1) * nests, Self::labelled),
            (self.weight(Feature::Jumps, 4) * is_nested, Self::jump),
            (self.weight(Feature::Returns, 1 + is_nested), Self::early_return),
            (self.weight(Feature::Functions, 4) * nests, Self::call),
            (self.weight(Feature::Barriers, 2 + 3 * is_nested) * is_together, Self::barrier),
            (self.weight(Feature::Barriers, 4) * is_together, Self::exchange),
            (self.weight(Feature::Atomics, 3), Self::atomic),
        ];
        (0..8).find_map(|_| self.weighted(&forms)(self)).unwrap_or_default()
    }

    pub(super) fn inner_block(&mut self, is_divergent: bool) -> Block {
        let most = 1 + self.below(3);
        let enter = |context: &mut super::Context| {
            context.is_divergent |= is_divergent;
            context.depth += 1;
        };
        self.within(enter, |drawer| {
            let mut block = drawer.statements(most);
            // What the block has declared would otherwise be lost.
            if block.last().is_none_or(|last| last.action.declared().is_some()) {
                block.extend(drawer.assignment().unwrap_or_default());
            }
            block
        })
    }

    pub(super) fn declaration(&mut self) -> Statement {
        let ty = self.variable_type();
        self.declaration_of(ty)
    }

    pub(super) fn declaration_of(&mut self, ty: Type) -> Statement {
        let is_copy = matches!(ty, Type::Record(_)) && self.chance(0.5);
        let copied = is_copy.then(|| self.value_of(&ty)).flatten();
        let value = copied.unwrap_or_else(|| self.initialiser(&ty, false));
        let is_volatile = ty.number().is_some() && self.maybe(Feature::Volatile, 0.2);
        let id = self.private("v", ty);
        self.kernel.variables[id].is_qualified = is_volatile;
        self.visible.push(Visible::writable(id));
        Action::Declare(id).of([value])
    }

    fn pointer_declaration(&mut self) -> Option<Block> {
        let for_writing = self.chance(0.7);
        let Drawn { expr, ty, of } = self.pointer(for_writing, None)?;
        let id = self.private("p", ty);
        self.visible.push(Visible { id, is_uniform: false, ..of });
        Some(vec![Action::Declare(id).of([expr])])
    }

    /// Most assignments keep a part of the old value, so that an earlier mistake still shows.
    pub(super) fn assignment(&mut self) -> Option<Block> {
        let mut target = self.place(true, |ty| ty.number().is_some())?.expr;
        let mut ty = self.kernel.number_of(&target)?;
        if ty.is_vector() && self.chance(0.3) {
            let mut lanes = Vec::from_iter(0..ty.width);
            lanes.shuffle(self.random);
            ty.width = self.one_of(&Number::WIDTHS).min(ty.width);
            target = Expr::apply(Operation::Swizzle(lanes[..ty.width].to_vec()), [target]);
        }
        let keeping = if ty.scalar.is_signed() { Binary::Xor } else { Binary::Add };
        let operator = if self.chance(0.6) { keeping } else { self.one_of(&self.mix.operators) };
        if self.chance(0.2) || operator.gives_truth() || operator.working_type(ty, ty).is_none() {
            return Some(vec![Action::Assign(None).of([target, self.expression(ty)])]);
        }
        let value = match operator.is_shift() {
            true => self.right_operand(operator, ty, 1),
            false => self.expression(ty),
        };
        Some(vec![Action::Assign(Some(operator)).of([target, value])])
    }

    fn record_assignment(&mut self) -> Option<Block> {
        let target = self.place(true, |ty| matches!(ty, Type::Record(_)))?;
        let value = self.value_of(&target.ty).filter(|value| *value != target.expr)?;
        Some(vec![Action::Assign(None).of([target.expr, value])])
    }

    fn vector_store(&mut self) -> Option<Block> {
        let width = self.one_of(&self.mix.widths[1..]);
        let pointer = self.pointer_to_run(true, width)?;
        let scalar = self.kernel.type_of(&pointer)?.element()?.number()?.scalar;
        Some(vec![Action::StoreVector.of([self.expression(scalar.times(width)), pointer])])
    }

    /// Shows in an output that a work-item came here.
    fn mark(&mut self) -> Option<Statement> {
        (!self.context.is_in_function).then_some(())?;
        let target = Expr::variable(self.trace).index(self.item());
        let value = self.nested(Number::UINT, 0).binary(Binary::Add, Expr::int(1 + self.below(99)));
        Some(Action::Assign(Some(Binary::Add)).of([target, value]))
    }

    /// Draws what steers control flow, and says whether a group's work-items may part there.
    fn steering(&mut self, draw: impl FnOnce(&mut Self) -> Expr) -> (Expr, bool) {
        let is_uniform = match self.context.is_divergent || !self.mix.has(Feature::Barriers) {
            true => self.chance(0.15),
            false => self.chance(0.55),
        };
        (self.within(|context| context.wants_uniform = is_uniform, draw), !is_uniform)
    }

    fn branch(&mut self) -> Option<Block> {
        let (condition, is_divergent) = self.steering(Self::condition);
        let then = self.inner_block(is_divergent);
        let otherwise = if self.chance(0.35) { self.inner_block(is_divergent) } else { Vec::new() };
        Some(vec![Action::If.of([condition]).around([then, otherwise])])
    }

    fn switch(&mut self) -> Option<Block> {
        let limit = self.one_of(&[3, 4, 5, 8]);
        let (selector, is_divergent) = self.steering(|drawer| drawer.small(limit));
        let mut labels = (0..limit as u32).map(Some).chain([None]).collect_vec();
        labels.shuffle(self.random);
        labels.truncate(2 + self.below(3));
        let case = |_| {
            let mut block = self.inner_block(is_divergent);
            block.extend(self.chance(0.7).then(|| Action::Break.of([])));
            block
        };
        let blocks = labels.iter().map(case).collect_vec();
        Some(vec![Action::Switch(labels).of([selector]).around(blocks)])
    }

    fn repetition(&mut self) -> Option<Block> {
        let (rounds, is_divergent) = self.steering(|drawer| match drawer.below(4) {
            0 if drawer.context.wants_uniform => Expr::int(1 + drawer.below(5)),
            0 | 1 => drawer.small(4).binary(Binary::Add, Expr::int(1)),
            _ => drawer.small(5),
        });
        let rounds = self.adapted(rounds, Number::INT);
        let scalar = self.one_of(&[Scalar::Int, Scalar::Int, Scalar::Uint, self.mix.scalars[0]]);
        let counter = self.private("i", scalar.times(1).into());
        let count = || Expr::variable(counter);
        let enter = |context: &mut super::Context| {
            context.is_in_loop = true;
            context.is_in_uniform_loop = !is_divergent && !context.is_divergent;
        };
        let was_together = !self.context.is_divergent;
        let mut body = self.within(enter, |drawer| {
            drawer.visible.push(Visible::fixed(counter, was_together));
            drawer.inner_block(is_divergent)
        });
        // All work-items make the first round, so that one may hold a barrier.
        if is_divergent && was_together && self.maybe(Feature::Barriers, 0.15) {
            let guard = Action::If.of([count().binary(Binary::Less, Expr::int(1))]);
            body.insert(self.below(body.len() + 1), guard.around([self.barrier()?, Vec::new()]));
        }
        let is_unrolled = self.maybe(Feature::Options, 0.2);
        let header = Action::For { counter, is_unrolled };
        let goes_on = count().binary(Binary::Less, rounds.clone());
        let header = match self.below(8) {
            0 => header.of([
                rounds,
                count().binary(Binary::Greater, Expr::int(0)),
                Expr::number(Number::INT, -1),
            ]),
            1 => header.of([Expr::int(0), goes_on, Expr::int(2)]),
            2..5 => header.of([Expr::int(0), goes_on, Expr::int(1)]),
            form => {
                body.insert(0, Action::Assign(Some(Binary::Add)).of([count(), Expr::int(1)]));
                let repeated = if form == 5 { Action::While } else { Action::DoWhile };
                return Some(vec![
                    Action::Declare(counter).of([Expr::int(0)]),
                    repeated.of([goes_on]).around([body]),
                ]);
            }
        };
        Some(vec![header.around([body])])
    }

    fn labelled(&mut self) -> Option<Block> {
        let label = self.labels;
        self.labels += 1;
        let block = self.within(
            |context| context.labels.push(label),
            |drawer| {
                let first = drawer.mix.has(Feature::Loops).then(|| drawer.repetition()).flatten();
                [first.unwrap_or_default(), drawer.inner_block(false)].concat()
            },
        );
        let mut is_used = false;
        block
            .iter()
            .for_each(|own| own.visit(&mut |inner| is_used |= inner.action == Action::Goto(label)));
        Some(if is_used { vec![Action::Labelled(label).of([]).around([block])] } else { block })
    }

    fn jump(&mut self) -> Option<Block> {
        let mut jumps = self
            .context
            .labels
            .iter()
            .flat_map(|label| vec![Action::Goto(*label); 3])
            .collect_vec();
        jumps.extend(
            [Action::Break, Action::Continue].into_iter().filter(|_| self.context.is_in_loop),
        );
        let jump = (!jumps.is_empty()).then(|| self.one_of(&jumps))?;
        Some(self.guarded(jump.of([])))
    }

    fn early_return(&mut self) -> Option<Block> {
        let result = match self.context.result.clone() {
            Some(ty) => vec![self.value_of(&ty)?],
            None => Vec::new(),
        };
        Some(self.guarded(Action::Return.of(result)))
    }

    /// The rest of the block is then only for the work-items that have not jumped.
    fn guarded(&mut self, jump: Statement) -> Block {
        let (mut condition, is_divergent) = match self.context.is_in_uniform_loop
            && self.maybe(Feature::Barriers, 0.5)
        {
            true => (self.within(|context| context.wants_uniform = true, Self::condition), false),
            false => self.steering(Self::condition),
        };
        if !is_divergent && jump.action == Action::Return {
            // Most such returns are not taken, or the rest of the kernel would seldom run.
            let other = self.within(|context| context.wants_uniform = true, Self::condition);
            condition = condition.binary(Binary::Both, other);
        }
        self.context.is_divergent |= is_divergent;
        let mark = self.chance(0.6).then(|| self.mark()).flatten();
        vec![
            Action::If
                .of([condition])
                .around([mark.into_iter().chain([jump]).collect(), Vec::new()]),
        ]
    }
}
