//! Uniform sampling without replacement.

use std::collections::HashSet;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::exhaustive::Exhaustive;
use super::{Proposal, Strategy};
use crate::space::{Point, Space};

const DRAWS_PER_CALL: usize = 200;

pub struct Random {
    rng: ChaCha8Rng,
    /// Finds what is left once draws keep hitting taken points, and proves that nothing is.
    remainder: Exhaustive,
}

impl Random {
    pub fn new(space: &Space, seed: u64) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), remainder: Exhaustive::new(space) }
    }
}

impl Strategy for Random {
    fn propose(&mut self, space: &Space, taken: &HashSet<Point>) -> Proposal {
        let mut draws = (0..DRAWS_PER_CALL).map_while(|_| space.sample(&mut self.rng));
        match draws.find(|point| !taken.contains(point)) {
            Some(point) => Proposal::Try(point),
            None => self.remainder.propose(space, taken),
        }
    }
}
