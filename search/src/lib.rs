//! Search strategies. They choose points and learn from outcomes, with no clock or I/O.

mod exhaustive;
mod model;
mod random;
pub mod space;
mod strategy;

use self::space::Space;
pub use self::strategy::{Proposal, Strategy};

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
