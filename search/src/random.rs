//! Uniform sampling without replacement.

use std::collections::HashSet;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::exhaustive::Exhaustive;
use super::{Proposal, Strategy};
use crate::space::{Point, Space};

const DRAWS_PER_CALL: usize = 200;
/// Under tight constraints one draw takes thousands of random words, so these bound a call too.
const WORDS_PER_CALL: u128 = 20_000;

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
        let end = self.rng.get_word_pos() + WORDS_PER_CALL;
        let mut draws = (0..DRAWS_PER_CALL).map_while(|_| {
            if self.rng.get_word_pos() < end { space.sample(&mut self.rng) } else { None }
        });
        match draws.find(|point| !taken.contains(point)) {
            Some(point) => Proposal::Try(point),
            None => self.remainder.propose(space, taken),
        }
    }
}
