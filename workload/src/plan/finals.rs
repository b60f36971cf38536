//! Who won: finalists timed side by side, with ties called ties.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::shape::{ConfigKey, ShapeSearch};
use crate::model::{Outcome, Overall, Status, Timing};
use crate::value::Bindings;

const OWN_FINALISTS: usize = 8;
/// Each shape's fastest few also run in the other shapes' finals, to find the best overall.
const GUEST_FINALISTS: usize = 2;
/// Past the first two, a configuration this much slower than the leader cannot win by noise.
const CONTENDER_RATIO: f64 = 1.3;
/// Finals are run again without a finalist that failed, at most this often.
const MAX_ROUNDS: u32 = 16;

pub type Standing = (Bindings, Timing);

#[derive(Default)]
pub struct Final {
    pub round: u32,
    timed: Vec<Standing>,
}

impl Final {
    /// Who runs in the next round. Empty when nobody is left.
    pub fn entrants(
        &self,
        shape: &ShapeSearch,
        all: &[ShapeSearch],
        rejected: &dyn Fn(&Bindings) -> bool,
    ) -> Vec<Bindings> {
        let eligible = |p: &Bindings| !rejected(p);
        let own: Vec<_> =
            shape.leaders.iter().filter(|(p, _)| eligible(p)).take(OWN_FINALISTS).collect();
        let Some((_, best)) = own.first().filter(|_| self.round < MAX_ROUNDS) else {
            return Vec::new();
        };
        let contends = |rank: usize, timing: &Timing| {
            rank < 2 || timing.median_ms <= CONTENDER_RATIO * best.median_ms
        };
        let own =
            own.iter().enumerate().filter(|(rank, (_, t))| contends(*rank, t)).map(|(_, (p, _))| p);
        let guests = all.iter().flat_map(|other| other.leaders.iter().take(GUEST_FINALISTS));
        let guests = guests.map(|(p, _)| p).filter(|p| shape.contains(p));
        let mut seen = HashSet::new();
        own.chain(guests)
            .chain([&shape.start])
            .filter(|p| {
                eligible(p) && shape.verdict(p) != Some(false) && seen.insert(ConfigKey::of(p))
            })
            .cloned()
            .collect()
    }

    pub fn record(&mut self, finalists: &[Bindings], outcome: &Outcome) {
        self.round += 1;
        if outcome.status == Status::Pass && outcome.timings().len() == finalists.len() {
            self.timed = finalists.iter().cloned().zip(outcome.timings().iter().cloned()).collect();
        }
    }

    /// Whether these entrants must run. Once a finalist is rejected, one that was too slow to be
    /// worth a place may be the fastest that is left.
    pub fn needs_round(&self, entrants: &[Bindings], rejected: &dyn Fn(&Bindings) -> bool) -> bool {
        let is_settled = !self.timed.is_empty() && self.timed.iter().all(|(p, _)| !rejected(p));
        !is_settled && entrants.iter().any(|entrant| self.timing(entrant).is_none())
    }

    pub fn timing(&self, parameters: &Bindings) -> Option<&Timing> {
        self.timed.iter().find(|(other, _)| other == parameters).map(|(_, timing)| timing)
    }

    /// The finalists, winner first. Among those that tie with the fastest the choice ignores the
    /// noise, so that the next run names the same winner: the start if it ties, else the smallest
    /// parameter values.
    pub fn ranking(
        &self,
        start: &Bindings,
        rejected: &dyn Fn(&Bindings) -> bool,
    ) -> Vec<(&Standing, bool)> {
        let mut standings: Vec<_> = self.timed.iter().filter(|(p, _)| !rejected(p)).collect();
        standings.sort_by(|a, b| a.1.median_ms.total_cmp(&b.1.median_ms));
        let Some(fastest) = standings.first().map(|standing| standing.1.clone()) else {
            return Vec::new();
        };
        standings.sort_by_key(|(_, timing)| !timing.ties_with(&fastest));
        let tied = standings.iter().filter(|(_, timing)| timing.ties_with(&fastest)).count();
        standings[..tied]
            .sort_by(|(a, _), (b, _)| (b == start).cmp(&(a == start)).then(by_values(a, b)));
        standings
            .into_iter()
            .enumerate()
            .map(|(rank, standing)| (standing, tied > 1 && rank < tied))
            .collect()
    }
}

fn by_values(a: &Bindings, b: &Bindings) -> Ordering {
    let orders = a.values().zip(b.values()).map(|(x, y)| match (x.as_f64(), y.as_f64()) {
        (Some(x), Some(y)) => x.total_cmp(&y),
        _ => x.to_string().cmp(&y.to_string()),
    });
    orders.fold(Ordering::Equal, Ordering::then)
}

/// Of the configurations that ran in every shape's final, the least slow on average.
pub fn overall(finals: &[Final], rejected: &dyn Fn(&Bindings) -> bool) -> Option<Overall> {
    let [first, _, ..] = finals else { return None };
    let slowdown = |parameters: &Bindings| {
        let logs = finals.iter().map(|shape| {
            let kept = shape.timed.iter().filter(|(p, _)| !rejected(p));
            let fastest = kept.map(|(_, timing)| timing.median_ms).min_by(f64::total_cmp)?;
            Some((shape.timing(parameters)?.median_ms / fastest).ln())
        });
        Some((logs.sum::<Option<f64>>()? / finals.len() as f64).exp())
    };
    let candidates = first.timed.iter().filter(|(p, _)| !rejected(p));
    let scored = candidates
        .filter_map(|(p, _)| Some(Overall { slowdown: slowdown(p)?, parameters: p.clone() }));
    scored.min_by(|a, b| a.slowdown.total_cmp(&b.slowdown))
}
