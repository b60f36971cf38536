//! Finding an untried point that the model rates highly, without walking the space.

use std::collections::HashSet;

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::space::{Point, Space};

/// Random points are kept for reuse, since tight constraints make them dear to draw.
const SAMPLE_LIMIT: usize = 4096;
/// Random words that one call may spend on drawing: a measure of work that needs no clock.
const WORDS_PER_CALL: i64 = 1500;
const RUNNERS_UP: usize = 16;
/// How many points one call rates.
const RATINGS: usize = 160;
/// How many of the best points are changed to make new ones.
pub const PARENTS: usize = 12;

#[derive(Default)]
pub struct Candidates {
    sample: Vec<Point>,
    /// Random words left to draw with.
    allowance: i64,
    /// The best points that the last call passed over. The next one goes on from them.
    runners_up: Vec<Point>,
}

/// The points that one call has looked at.
struct Contest<'a, F> {
    space: &'a Space,
    taken: &'a HashSet<Point>,
    rate: F,
    seen: HashSet<Point>,
    /// Best first.
    rated: Vec<(f32, Point)>,
}

impl<F: Fn(&Point) -> Option<f32>> Contest<'_, F> {
    fn enter(&mut self, point: Point) {
        if !self.taken.contains(&point)
            && self.seen.insert(point.clone())
            && self.space.allows(&point)
            && let Some(rating) = (self.rate)(&point)
        {
            let place = self.rated.partition_point(|(other, _)| *other >= rating);
            self.rated.insert(place, (rating, point));
        }
    }
}

impl Candidates {
    /// Rates random points, then changes to `leaders` (the best measured points, best first), and
    /// then changes to whichever rate highest. A point rated `None` is out of the running.
    pub fn best(
        &mut self,
        space: &Space,
        taken: &HashSet<Point>,
        leaders: &[Point],
        rng: &mut ChaCha8Rng,
        rate: impl Fn(&Point) -> Option<f32>,
    ) -> Option<Point> {
        self.draw(space, rng);
        let mut contest = Contest { space, taken, rate, seen: HashSet::new(), rated: Vec::new() };
        self.runners_up.drain(..).for_each(|point| contest.enter(point));
        let sampled = self.sample.choose_multiple(rng, RATINGS / 4);
        sampled.for_each(|point| contest.enter(point.clone()));
        for attempt in 0..RATINGS * 3 {
            let rated = &contest.rated;
            if rated.len() >= RATINGS {
                break;
            }
            let parent = if rated.is_empty() || (rated.len() < RATINGS / 2 && attempt < RATINGS) {
                near_front(leaders, rng)?
            } else {
                &near_front(rated, rng)?.1
            };
            let child = mutate(space, parent, rng);
            contest.enter(child);
        }
        let mut ranked = contest.rated.into_iter().map(|(_, point)| point);
        let best = ranked.next();
        self.runners_up.extend(ranked.take(RUNNERS_UP));
        best
    }

    /// Draws until this call's allowance is spent. A dear draw is paid off over the next calls.
    fn draw(&mut self, space: &Space, rng: &mut ChaCha8Rng) {
        // A full sample still turns over, slowly, so that no point is out of reach for good.
        self.allowance +=
            if self.sample.len() < SAMPLE_LIMIT { WORDS_PER_CALL } else { WORDS_PER_CALL / 10 };
        while self.allowance > 0 {
            let start = rng.get_word_pos();
            match space.sample(rng) {
                Some(point) if self.sample.len() < SAMPLE_LIMIT => self.sample.push(point),
                Some(point) => self.sample[rng.random_range(0..SAMPLE_LIMIT)] = point,
                // It gave up after long walks, which take time but hardly any words.
                None => self.allowance -= 100 * WORDS_PER_CALL,
            }
            self.allowance -= (rng.get_word_pos() - start).max(1) as i64;
        }
    }
}

/// One of the first few, and most often the very first.
fn near_front<'a, T>(ranked: &'a [T], rng: &mut impl Rng) -> Option<&'a T> {
    let front = ranked.len().min(PARENTS) as f32;
    ranked.get((rng.random::<f32>().powi(3) * front) as usize)
}

/// Changes one parameter or a few, since constraints often let them move only together.
fn mutate(space: &Space, parent: &Point, rng: &mut impl Rng) -> Point {
    let mut child = parent.clone();
    for _ in 0..4 * child.len() {
        let index = rng.random_range(0..child.len());
        let width = space.parameters()[index].values.len();
        if width == 1 {
            continue;
        }
        // In a long list, a value drawn at random would seldom be the next one.
        let ahead = match rng.random_range(0..4) {
            0 => 1,
            1 => width - 1,
            _ => rng.random_range(1..width),
        };
        child[index] = ((usize::from(child[index]) + ahead) % width) as u16;
        if rng.random_bool(0.55) {
            break;
        }
    }
    child
}
