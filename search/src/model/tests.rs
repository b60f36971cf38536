use std::collections::{HashSet, VecDeque};

use crate::space::tests::grid;
use crate::space::{Point, Space};
use crate::{Proposal, Strategy, StrategyKind};

/// A search and its caller's books.
struct Run<'a> {
    space: &'a Space,
    strategy: Box<dyn Strategy>,
    taken: HashSet<Point>,
}

impl<'a> Run<'a> {
    fn new(kind: StrategyKind, space: &'a Space, seed: u64) -> Self {
        Self { space, strategy: kind.start(space, seed), taken: HashSet::new() }
    }

    fn observe(&mut self, point: &Point, time: Option<f64>) {
        self.taken.insert(point.clone());
        self.strategy.observe(self.space, point, time);
    }

    /// Up to `count` proposals, each observed once `outstanding` of them are waiting.
    fn search(
        &mut self,
        count: usize,
        outstanding: usize,
        time: impl Fn(&Point) -> Option<f64>,
    ) -> Vec<Point> {
        let (mut proposed, mut waiting) = (Vec::new(), VecDeque::new());
        while proposed.len() < count {
            let point = match self.strategy.propose(self.space, &self.taken) {
                Proposal::Try(point) => point,
                Proposal::Later => continue,
                Proposal::Exhausted => break,
            };
            assert!(self.space.allows(&point), "{point:?} breaks a constraint");
            assert!(self.taken.insert(point.clone()), "{point:?} was already taken");
            proposed.push(point.clone());
            waiting.push_back(point);
            if waiting.len() == outstanding {
                let oldest = waiting.pop_front().unwrap();
                self.observe(&oldest, time(&oldest));
            }
        }
        proposed
    }
}

/// Takes 1 ms at `[2, 3, 4, ...]`, and longer with each step from there.
fn bowl(point: &Point) -> Option<f64> {
    let squares = point.iter().zip(2..).map(|(&at, best)| f64::from(at.abs_diff(best)).powi(2));
    Some(1.0 + squares.sum::<f64>() / 20.0)
}

fn best_time(points: &[Point]) -> f64 {
    points.iter().filter_map(bowl).fold(f64::INFINITY, f64::min)
}

#[test]
fn comes_closer_in_100_evaluations_than_random_search_in_1000() {
    let space = grid(7, 10, &["P0 <= P6"]);
    for (seed, outstanding) in [(1, 1), (2, 16)] {
        let guided = Run::new(StrategyKind::Model, &space, seed).search(100, outstanding, bowl);
        let random = Run::new(StrategyKind::Random, &space, seed).search(1000, 1, bowl);
        assert!(best_time(&guided) < best_time(&random), "{outstanding} outstanding");
    }
}

#[test]
fn failing_region_is_avoided() {
    let space = grid(5, 10, &[]);
    let fails = |point: &Point| point[0] >= 4;
    let time = |point: &Point| bowl(point).filter(|_| !fails(point));
    let proposed = Run::new(StrategyKind::Model, &space, 1).search(80, 4, time);
    // Random search would have 36.
    assert!(proposed[20..].iter().filter(|point| fails(point)).count() < 10);
    assert!(best_time(&proposed) < 1.11);
}

#[test]
fn small_space_is_exhausted_exactly_once_whatever_the_outcomes() {
    let space = grid(3, 4, &["P0 != P1"]);
    let odd = |point: &Point| Some([0.0, f64::NAN, -1.0, f64::MAX][usize::from(point[2])]);
    let landscapes: [fn(&Point) -> Option<f64>; 4] = [bowl, |_| None, |_| Some(1.0), odd];
    for time in landscapes {
        assert_eq!(Run::new(StrategyKind::Model, &space, 1).search(100, 5, time).len(), 48);
    }
}

#[test]
fn seed_decides_the_proposals() {
    let space = grid(5, 10, &[]);
    let search = |seed| {
        let mut run = Run::new(StrategyKind::Model, &space, seed);
        run.taken.extend((0..10).map(|value| vec![value; 5]));
        run.search(40, 8, bowl)
    };
    assert_eq!(search(1), search(1));
    assert_ne!(search(1), search(2));
}

#[test]
fn ten_points_among_a_billion_are_all_proposed() {
    let chain: Vec<_> = (0..8).map(|i| format!("P{i} == P{}", i + 1)).collect();
    let space = grid(9, 10, &chain.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(Run::new(StrategyKind::Model, &space, 1).search(20, 1, bowl).len(), 10);
}

#[test]
fn results_read_back_guide_the_search_of_a_huge_space() {
    let space = grid(9, 10, &["(P0 + P1) % 2 == 1"]);
    let earlier = Run::new(StrategyKind::Random, &space, 1).search(5000, 1, bowl);
    let mut run = Run::new(StrategyKind::Model, &space, 1);
    earlier.iter().for_each(|point| run.observe(point, bowl(point)));
    assert!(best_time(&run.search(20, 1, bowl)) < best_time(&earlier));
}

#[test]
fn proposals_keep_away_from_pending_points() {
    let space = grid(2, 200, &[]);
    let mut run = Run::new(StrategyKind::Model, &space, 1);
    run.search(8, 1, bowl);
    let batch = run.search(12, usize::MAX, bowl);
    let touch = |a: &Point, b: &Point| a != b && a[0].abs_diff(b[0]) + a[1].abs_diff(b[1]) < 2;
    let crowded = batch.iter().filter(|a| batch.iter().any(|b| touch(a, b))).count();
    assert!(crowded <= 4, "{batch:?}");
}

#[test]
fn stalled_search_leaves_its_valley_for_a_better_one() {
    // The other variant is slower everywhere but near its own best, in a far corner.
    let space = grid(5, 8, &["P4 < 2"]);
    let time = |point: &Point| match point[4] {
        0 => bowl(&point[..4].to_vec()),
        _ => Some(0.5 + 3.0 * f64::from(28 - point[..4].iter().sum::<u16>()).sqrt()),
    };
    let mut run = Run::new(StrategyKind::Model, &space, 1);
    let valley = space.enumerate(10_000).unwrap().into_iter().filter(|point| point[4] == 0);
    valley.step_by(3).for_each(|point| run.observe(&point, time(&point)));
    assert!(run.search(300, 4, time).contains(&vec![7, 7, 7, 7, 1]));
}
