//! The endless series of cases that a seed stands for.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::case::Case;
use crate::interpret::Divergence;
use crate::mix::{Mix, Support};
use crate::traits::Traits;
use crate::{draw, repair, traits};

pub const CASES_IN_BATCH: usize = 32;
/// A mix that gives fewer cases than one in this many tries is given up for another.
const TRIES_FOR_A_CASE: usize = 12;
const MOST_MIXES: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Campaign {
    pub seed: u64,
    pub support: Support,
    /// The signatures of known bugs. No case has all the traits of one.
    pub avoided: Vec<Traits>,
}

impl Campaign {
    /// Cases with the same build options. There are fewer than [`CASES_IN_BATCH`] only if nearly
    /// everything is avoided.
    pub fn batch(&self, number: u64) -> Vec<Case> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number);
        let mut fullest = Vec::new();
        for _ in 0..MOST_MIXES {
            let mix = Mix::draw(&mut random, &self.support);
            let mut cases = Vec::new();
            let mut tries = 0;
            while cases.len() < CASES_IN_BATCH && tries < (cases.len() + 3) * TRIES_FOR_A_CASE {
                cases.extend(self.case(&mut random, &mix));
                tries += 1;
            }
            if cases.len() == CASES_IN_BATCH {
                return cases;
            }
            fullest = std::cmp::max_by_key(fullest, cases, Vec::len);
        }
        fullest
    }

    fn case(&self, random: &mut ChaCha8Rng, mix: &Mix) -> Option<Case> {
        let is_avoided = |traits: Traits| self.avoided.iter().any(|known| known.is_subset(&traits));
        let kernel = draw::kernel(random, mix, &self.support);
        // The first look spares the interpreter, which adds traits of its own.
        (!is_avoided(traits::all(&kernel, Divergence::default()))).then_some(())?;
        repair::repaired(kernel).filter(|case| !is_avoided(case.traits()))
    }
}
