//! What this copy of the driver is there for.

use std::sync::OnceLock;

use super::real::Hook;
use crate::protocol::{NOTHING, Request};

pub struct Mode {
    /// Those beside the ones that follow programs, kernels and memory.
    pub hooks: &'static [&'static [Hook]],
    /// Hears of each program, and gives it its id.
    pub answer: fn(Request) -> u64,
}

/// With `None` the driver only passes the real one on.
pub static MODE: OnceLock<Option<Mode>> = OnceLock::new();

pub fn ask(request: Request) -> u64 {
    MODE.get().and_then(Option::as_ref).map_or(NOTHING, |mode| (mode.answer)(request))
}
