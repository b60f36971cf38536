//! The commands that a trial enqueues, once its loops and expressions are worked out.

use std::sync::Arc;

use super::{Call, Data, Label};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expansion {
    pub operations: Vec<Operation>,
    /// For each buffer, the one that has its name after all swaps.
    pub holders: Vec<usize>,
    /// How many operations of expressions, and the like, it took to work out.
    pub cost: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub command: Command,
    pub timed: bool,
    pub step: Arc<Label>,
    /// The round of each loop around the step, from zero.
    pub iteration: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Launch(Dispatch),
    Fill { to: Transfer, bytes: usize, pattern: Vec<u8> },
    Copy { from: Transfer, to: Transfer, bytes: usize },
}

/// A launch whose program is an index into [`super::Commands::programs`].
pub type Dispatch = Call<usize>;

/// One end of a fill or a copy. An image is always taken whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// An index for [`Data::memory`].
    pub memory: usize,
    /// In bytes.
    pub offset: usize,
}

impl Expansion {
    pub(super) fn of_call(call: &Call, data: &Data) -> Self {
        let name = call.kernel.clone();
        let operation = Operation {
            command: Command::Launch(call.clone().with_program(0)),
            timed: true,
            step: Label { name, ..Label::default() }.into(),
            iteration: Vec::new(),
        };
        Self { operations: vec![operation], holders: (0..data.buffers.len()).collect(), cost: 1 }
    }
}

impl Operation {
    /// The operation's step and iteration. `None` for a launch that is written without steps.
    pub fn place(&self) -> Option<String> {
        self.step.at(&self.iteration)
    }
}
