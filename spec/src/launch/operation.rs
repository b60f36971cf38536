//! The commands that a trial enqueues, once its loops and expressions are worked out.

use std::sync::Arc;

use super::{Argument, Call, Data, Label};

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

#[derive(Clone, Debug, PartialEq)]
pub struct Dispatch {
    /// An index into [`super::Commands::programs`].
    pub program: usize,
    pub kernel: String,
    pub global: Vec<usize>,
    /// Empty when the driver chooses.
    pub local: Vec<usize>,
    /// Empty for a launch without an offset.
    pub offset: Vec<usize>,
    pub args: Vec<Argument>,
}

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
        let Call { kernel, global, local, args, offset, .. } = call.clone();
        let name = kernel.clone();
        let number = String::new();
        let operation = Operation {
            command: Command::Launch(Dispatch { program: 0, kernel, global, local, offset, args }),
            timed: true,
            step: Label { index: 0, number, name, counters: Vec::new() }.into(),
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
