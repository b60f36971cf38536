//! What every strategy does.

use std::collections::HashSet;

use crate::space::{Point, Space};

#[derive(Clone, Debug, PartialEq)]
pub enum Proposal {
    Try(Point),
    /// Nothing was found in the work that one call may do. Ask again later.
    Later,
    Exhausted,
}

pub trait Strategy: Send {
    /// Chooses an allowed point outside `taken`, which holds every point that was measured or is
    /// being measured. Many proposals may be outstanding, so this never waits for an outcome.
    fn propose(&mut self, space: &Space, taken: &HashSet<Point>) -> Proposal;

    /// Reports a point's time in milliseconds, or `None` if it failed. Outcomes arrive in any
    /// order, also for points that were never proposed: hints, and results read back on resume.
    fn observe(&mut self, _space: &Space, _point: &Point, _time_ms: Option<f64>) {}
}
