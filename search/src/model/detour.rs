//! Getting out of a valley that has been searched to the bottom.

use rand::Rng;
use rand::seq::IteratorRandom;

use crate::space::{Point, Space};

/// A part of the space without some of the best point's values. The default is the whole space.
#[derive(Default)]
pub struct Detour {
    /// Parameters, and the value that each may not take.
    barred: Vec<(usize, u16)>,
}

impl Detour {
    /// Bars one to three values, since the best point's near twins often differ from it in one.
    pub fn around(space: &Space, best: &Point, rng: &mut impl Rng) -> Self {
        let varying = (0..best.len()).filter(|&index| space.parameters()[index].values.len() > 1);
        let count = rng.random_range(1..=3);
        let barred =
            varying.choose_multiple(rng, count).into_iter().map(|index| (index, best[index]));
        Self { barred: barred.collect() }
    }

    pub fn allows(&self, point: &Point) -> bool {
        self.barred.iter().all(|&(index, value)| point[index] != value)
    }
}
