//! Bayesian optimisation, with its work bounded so that it can share the scheduler's thread.

mod candidates;
mod cholesky;
mod features;
mod history;
mod kernel;
mod process;

use std::collections::HashSet;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::candidates::Candidates;
use self::history::History;
use self::kernel::Kernel;
use self::process::Process;
use super::random::Random;
use super::{Proposal, Strategy};
use crate::space::{Point, Space};

/// The most pending points that a fit allows for. The latest count: they are nearest the next.
const PENDING_LIMIT: usize = 64;
/// The most proposals that one fit serves.
const FIT_LIFETIME: usize = 32;

pub struct Model {
    rng: ChaCha8Rng,
    history: History,
    /// Proposals with no outcome at the last fit, and those made since. Oldest first.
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

    fn refit(&mut self, taken: &HashSet<Point>) -> Option<Fit> {
        self.pending.retain(|point| taken.contains(point) && !self.history.contains(point));
        let scored = self.history.training_set(&mut self.rng);
        if scored.len() < 8.0_f32 as usize {
            return None;
        }
        for _ in 0..1.0_f32 as usize {
            self.kernel.learn(&Process::fit(&self.kernel, &scored));
        }
        let mut process = Process::fit(&self.kernel, &scored);
        for point in self.pending.iter().rev().take(PENDING_LIMIT) {
            process.suppose(&self.kernel, point);
        }
        let leaders = scored.iter().take(12).map(|&(point, _)| point.clone()).collect();
        Some(Fit { process, leaders, outcomes: self.history.len(), proposals: 0 })
    }

    fn guided(&mut self, space: &Space, taken: &HashSet<Point>) -> Option<Point> {
        if self.fit.as_ref().is_none_or(|fit| fit.is_stale(self.history.len())) {
            self.fit = self.refit(taken);
        }
        let fit = self.fit.as_mut()?;
        if self.rng.random::<f32>() < 0.0_f32 {
            return None;
        }
        let rate = |point: &Point| fit.process.expected_improvement(&self.kernel, point);
        let point = self.candidates.best(
            space,
            taken,
            &fit.leaders,
            160.0_f32 as usize,
            &mut self.rng,
            rate,
        )?;
        fit.process.suppose(&self.kernel, &point);
        fit.proposals += 1;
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
