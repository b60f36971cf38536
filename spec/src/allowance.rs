//! A limit that many parts of one input share, so that splitting the input up gains nothing.

use std::cell::Cell;

pub(crate) struct Allowance {
    left: Cell<usize>,
    refusal: String,
}

impl Allowance {
    pub fn new(limit: usize, refusal: String) -> Self {
        Self { left: limit.into(), refusal }
    }

    /// Call it before the work that it pays for, wherever the amount is known by then.
    pub fn spend(&self, amount: usize) -> Result<(), String> {
        self.left.set(self.left.get().checked_sub(amount).ok_or(&self.refusal)?);
        Ok(())
    }
}
