//! Who won: finalists timed side by side, with ties called ties. In a job with another objective,
//! "fast" means that a configuration costs little by that.

use std::cmp::Ordering;
use std::collections::HashSet;

use farm_expr::Bindings;
use farm_model::{DeviceId, Digest, Outcome, Overall, Remark, Status, Timing};

use super::shape::{ConfigKey, ShapeSearch};

const OWN_FINALISTS: usize = 8;
/// Each shape's fastest few also run in the other shapes' finals, to find the best overall.
const GUEST_FINALISTS: usize = 2;
/// Past the first two, a configuration this much slower than the leader cannot win by noise.
const CONTENDER_RATIO: f64 = 1.3;
/// A disturbed time may be this many times too long, so such configurations get places of their own.
const DISTURBED_RATIO: f64 = 3.0;
/// How often a leader whose time the finals do not bear out makes room for others.
const MAX_REFUTED: usize = 2;
/// A tie is never wider than this, however noisy the times are.
const WIDEST_TIE: f64 = 1.02;
/// A steadier choice among ties may cost this much.
const WIDEST_CHOICE: f64 = 1.01;
/// Finals are run again without a finalist that failed, at most this often.
const MAX_ROUNDS: u32 = 16;

pub type Standing = (Bindings, Timing);

#[derive(Default)]
pub struct Final {
    pub round: u32,
    /// As in the shape's report.
    pub device: DeviceId,
    pub work: Digest,
    /// Why its last round could not be run, if so.
    pub not_run: Option<String>,
    timed: Vec<Standing>,
    /// From the round that `timed` is from.
    remarks: Vec<Remark>,
    /// Leaders whose time in the search was luck, and kept others out.
    refuted: Vec<Bindings>,
    has_new_room: bool,
}

impl Final {
    /// Who runs in the next round. Empty when nobody is left.
    pub fn entrants(
        &self,
        shape: &ShapeSearch,
        all: &[ShapeSearch],
        rejected: &dyn Fn(&Bindings) -> bool,
    ) -> Vec<Bindings> {
        let leaders =
            shape.leaders.iter().filter(|(p, _)| !rejected(p) && !self.refuted.contains(p));
        let leaders: Vec<_> = leaders.collect();
        if self.round >= MAX_ROUNDS || shape.leaders.iter().all(|(p, _)| rejected(p)) {
            return Vec::new();
        }
        let is_within = |ratio: f64, timing: &Timing| timing.cost() <= ratio * leaders[0].1.cost();
        let own = leaders.iter().enumerate().take(OWN_FINALISTS);
        let own = own
            .filter(|(rank, (_, t))| *rank < 2 || is_within(CONTENDER_RATIO, t))
            .map(|(_, timing)| timing);
        let own: Vec<_> = own.collect();
        let others = leaders[own.len()..].iter();
        let disturbed = others.filter(|(_, t)| t.is_disturbed() && is_within(DISTURBED_RATIO, t));
        let own = own.into_iter().chain(disturbed.take(OWN_FINALISTS)).map(|(p, _)| p);
        let guests = all.iter().flat_map(|other| other.leaders.iter().take(GUEST_FINALISTS));
        let guests =
            guests.map(|(p, _)| p).chain(&shape.earlier_winners).filter(|p| shape.contains(p));
        let fastest_so_far = self.fastest(rejected).map(|(p, _)| p);
        let mut seen = HashSet::new();
        own.chain(guests)
            .chain(fastest_so_far)
            .chain([&shape.start])
            .filter(|p| {
                !rejected(p) && shape.verdict(p) != Some(false) && seen.insert(ConfigKey::of(p))
            })
            .cloned()
            .collect()
    }

    fn fastest(&self, rejected: &dyn Fn(&Bindings) -> bool) -> Option<&Standing> {
        self.timed
            .iter()
            .filter(|(p, _)| !rejected(p))
            .min_by(|a, b| a.1.cost().total_cmp(&b.1.cost()))
    }

    pub fn record(&mut self, shape: &ShapeSearch, finalists: &[Bindings], outcome: &Outcome) {
        self.round += 1;
        self.not_run = (outcome.status == Status::NotRun).then(|| outcome.detail.to_string());
        if outcome.status == Status::Pass && outcome.timings().len() == finalists.len() {
            self.timed = finalists.iter().cloned().zip(outcome.timings().iter().cloned()).collect();
            self.remarks = outcome.remarks.clone();
            let refuted = self.lucky_leader(shape).filter(|_| self.refuted.len() < MAX_REFUTED);
            self.has_new_room = refuted.is_some();
            self.refuted.extend(refuted);
        }
    }

    /// The search's fastest finalist, if it has lost much more of its speed than the winner has.
    fn lucky_leader(&self, shape: &ShapeSearch) -> Option<Bindings> {
        let slowing = |p: &Bindings| Some(self.timing(p)?.cost() / shape.search_time(p)?.cost());
        let mut leaders = shape.leaders.iter().map(|(p, _)| p);
        let leader = leaders.find(|p| self.timing(p).is_some() && !self.refuted.contains(p))?;
        let usual = slowing(&self.fastest(&|_| false)?.0).unwrap_or(1.0);
        (slowing(leader)? > CONTENDER_RATIO * usual.max(1.0)).then(|| leader.clone())
    }

    /// Whether these entrants must run. Once a finalist is rejected, one that was too slow to be
    /// worth a place may be the fastest that is left.
    pub fn needs_round(&self, entrants: &[Bindings], rejected: &dyn Fn(&Bindings) -> bool) -> bool {
        let is_settled = !self.timed.is_empty() && self.timed.iter().all(|(p, _)| !rejected(p));
        (!is_settled || self.has_new_room)
            && entrants.iter().any(|entrant| self.timing(entrant).is_none())
    }

    /// Those about one finalist, or with `None` those about the whole final.
    pub fn remarks(&self, about: Option<&Bindings>) -> impl Iterator<Item = &Remark> {
        let subject = |remark: &Remark| Some(&self.timed.get(remark.finalist? as usize)?.0);
        self.remarks.iter().filter(move |remark| subject(remark) == about)
    }

    pub fn timing(&self, parameters: &Bindings) -> Option<&Timing> {
        self.timed.iter().find(|(other, _)| other == parameters).map(|(_, timing)| timing)
    }

    /// The finalists, winner first, each with whether it ties. Among close ties the choice ignores
    /// the noise, so that the next run names the same winner: the start, else the smallest parameter
    /// values. It never goes to one that is slower than the start.
    pub fn ranking(
        &self,
        start: &Bindings,
        rejected: &dyn Fn(&Bindings) -> bool,
    ) -> Vec<(&Standing, bool)> {
        let mut standings: Vec<_> = self.timed.iter().filter(|(p, _)| !rejected(p)).collect();
        standings.sort_by(|a, b| a.1.cost().total_cmp(&b.1.cost()));
        let Some((_, fastest)) = standings.first().copied() else { return Vec::new() };
        let ties = |timing: &Timing, widest: f64| {
            timing.ties_with(fastest) && timing.cost() <= widest * fastest.cost()
        };
        let up_to_start = standings.iter().position(|(p, _)| p == start).unwrap_or(standings.len());
        let close = standings
            .iter()
            .enumerate()
            .filter(|(rank, (_, t))| *rank <= up_to_start && ties(t, WIDEST_CHOICE));
        let chosen = close.min_by(|(_, (a, _)), (_, (b, _))| {
            (b == start).cmp(&(a == start)).then(by_values(a, b))
        });
        let winner = chosen.map_or(0, |(rank, _)| rank);
        standings[..=winner].rotate_right(1);
        // A meter is far coarser than a clock, and more runs do not mend that.
        let widest = if fastest.score.is_some() { f64::INFINITY } else { WIDEST_TIE };
        let is_tied = standings.iter().filter(|(_, timing)| ties(timing, widest)).count() > 1;
        standings
            .into_iter()
            .map(|standing| (standing, is_tied && ties(&standing.1, widest)))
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
            let fastest = kept.map(|(_, timing)| timing.cost()).min_by(f64::total_cmp)?;
            Some((shape.timing(parameters)?.cost() / fastest).ln())
        });
        Some((logs.sum::<Option<f64>>()? / finals.len() as f64).exp())
    };
    let candidates = first.timed.iter().filter(|(p, _)| !rejected(p));
    let scored = candidates
        .filter_map(|(p, _)| Some(Overall { slowdown: slowdown(p)?, parameters: p.clone() }));
    scored.min_by(|a, b| a.slowdown.total_cmp(&b.slowdown))
}
