//! Bayesian optimisation, with its work bounded so that devices do not wait for it.

mod candidates;
mod cholesky;
mod detour;
mod features;
mod history;
mod kernel;
mod process;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::candidates::{Candidates, PARENTS};
use self::detour::Detour;
use self::history::History;
use self::kernel::Kernel;
use self::process::Process;
use super::random::Random;
use super::{Proposal, Strategy};
use crate::space::{Point, Space};

/// Proposals are random until there are this many outcomes.
const OPENING: usize = 6;
/// After this many outcomes with no gain, half of the fits take a detour.
const PATIENCE: usize = 48;
/// `taken` is searched for points that others started only while that is cheap.
const SCAN_LIMIT: usize = 2048;
/// The most pending points that a fit allows for. The latest count: they are nearest the next.
const PENDING_LIMIT: usize = 64;
/// The most proposals that one fit serves.
const FIT_LIFETIME: usize = 32;

pub struct Model {
    rng: ChaCha8Rng,
    history: History,
    /// Points with no outcome at the last fit, and the proposals since. Oldest first.
    pending: Vec<Point>,
    kernel: Kernel,
    fit: Option<Fit>,
    candidates: Candidates,
    /// Opens the search, and ends it: it finds the last points and proves that none is left.
    random: Random,
}

struct Fit {
    process: Process,
    /// The best measured points, best first.
    leaders: Vec<Point>,
    detour: Detour,
    /// How many outcomes there were.
    outcomes: usize,
    proposals: usize,
}

impl Fit {
    /// Each outcome matters at first. Later, fits are dearer and one outcome changes little.
    fn is_stale(&self, outcomes: usize) -> bool {
        outcomes > self.outcomes + (self.outcomes / 64).min(7) || self.proposals >= FIT_LIFETIME
    }
}

impl Model {
    pub fn new(space: &Space, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        Self {
            random: Random::new(space, rng.random()),
            rng,
            history: History::default(),
            pending: Vec::new(),
            kernel: Kernel::new(space),
            fit: None,
            candidates: Candidates::default(),
        }
    }

    fn update_pending(&mut self, taken: &HashSet<Point>) {
        self.pending.retain(|point| taken.contains(point) && !self.history.contains(point));
        if taken.len() <= SCAN_LIMIT {
            let own: HashSet<_> = self.pending.iter().collect();
            let others = taken.iter().filter(|p| !self.history.contains(p) && !own.contains(p));
            let mut others: Vec<_> = others.cloned().collect();
            // A hash set's order differs from run to run.
            others.sort_unstable();
            self.pending.append(&mut others);
        }
    }

    fn refit(&mut self, space: &Space, taken: &HashSet<Point>) -> Option<Fit> {
        self.update_pending(taken);
        let (leader, since_gain) = self.history.leader()?;
        let detour = match since_gain > PATIENCE && self.rng.random() {
            true => Detour::around(space, leader, &mut self.rng),
            false => Detour::default(),
        };
        let scored = self.history.training_set(|point| detour.allows(point), &mut self.rng);
        if scored.len() < OPENING {
            return None;
        }
        let first_fit = Process::fit(&self.kernel, &scored);
        self.kernel.learn(first_fit.known(), first_fit.likelihood_slopes());
        let mut process = Process::fit(&self.kernel, &scored);
        for point in self.pending.iter().rev().filter(|p| detour.allows(p)).take(PENDING_LIMIT) {
            process.suppose(&self.kernel, point);
        }
        let leaders = scored.iter().take(PARENTS).map(|&(point, _)| point.clone()).collect();
        Some(Fit { process, leaders, detour, outcomes: self.history.len(), proposals: 0 })
    }

    fn guided(&mut self, space: &Space, taken: &HashSet<Point>) -> Option<Point> {
        if self.fit.as_ref().is_none_or(|fit| fit.is_stale(self.history.len())) {
            self.fit = self.refit(space, taken);
        }
        let fit = self.fit.as_mut()?;
        fit.proposals += 1;
        let rate = |point: &Point| {
            fit.detour.allows(point).then(|| fit.process.promise(&self.kernel, point))
        };
        let point = self.candidates.best(space, taken, &fit.leaders, &mut self.rng, rate)?;
        fit.process.suppose(&self.kernel, &point);
        Some(point)
    }
}

impl Strategy for Model {
    fn propose(&mut self, space: &Space, taken: &HashSet<Point>) -> Proposal {
        let proposal = match self.guided(space, taken) {
            Some(point) => Proposal::Try(point),
            None => self.random.propose(space, taken),
        };
        if let Proposal::Try(point) = &proposal {
            self.pending.push(point.clone());
        }
        proposal
    }

    fn observe(&mut self, _space: &Space, point: &Point, time_ms: Option<f64>) {
        self.history.record(point, time_ms);
    }
}
