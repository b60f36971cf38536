//! Search strategies. They choose points and learn from outcomes, with no clock or I/O.

mod exhaustive;
mod model;
mod random;

use std::collections::HashSet;

use farm_spec::space::{Point, Space};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrategyKind {
    Exhaustive,
    Random,
    /// Guided by a model of the outcomes so far. See docs/search.md.
    Model,
}

impl StrategyKind {
    pub fn start(self, space: &Space, seed: u64) -> Box<dyn Strategy> {
        match self {
            Self::Exhaustive => Box::new(exhaustive::Exhaustive::new(space)),
            Self::Random => Box::new(random::Random::new(space, seed)),
            Self::Model => Box::new(model::Model::new(space, seed)),
        }
    }
}
