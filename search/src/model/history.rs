//! Every outcome so far, and the few of them that the model is fitted to.

use indexmap::IndexMap;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::space::Point;

/// A fit costs the cube of this.
const TRAINING_LIMIT: usize = 144;

#[derive(Default)]
pub struct History {
    /// In order of arrival. A failure takes infinitely long.
    times: IndexMap<Point, f64>,
    fastest: Option<(Point, f64)>,
    /// The number of outcomes when the best time last fell by more than noise would explain.
    last_gain: usize,
}

impl History {
    pub fn record(&mut self, point: &Point, time_ms: Option<f64>) {
        let time = time_ms.filter(|time| *time >= 0.0);
        let time = time.map_or(f64::INFINITY, |time| time.max(f64::MIN_POSITIVE));
        self.times.insert(point.clone(), time);
        let best = self.fastest.as_ref().map_or(f64::INFINITY, |(_, best)| *best);
        if time < best {
            self.fastest = Some((point.clone(), time));
        }
        if time < 0.99 * best {
            self.last_gain = self.len();
        }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn contains(&self, point: &Point) -> bool {
        self.times.contains_key(point)
    }

    /// The fastest point, if any has worked, and how many outcomes came after the last real gain.
    pub fn leader(&self) -> Option<(&Point, usize)> {
        let (point, _) = self.fastest.as_ref()?;
        Some((point, self.len() - self.last_gain))
    }

    /// Wanted points and their scores, best first. Empty until one of them has worked.
    pub fn training_set(
        &self,
        wanted: impl Fn(&Point) -> bool,
        rng: &mut impl Rng,
    ) -> Vec<(&Point, f32)> {
        let outcomes = self.times.iter().filter(|(point, _)| wanted(point));
        let mut chosen = thin(outcomes.map(|(point, &time)| (point, time)).collect(), rng);
        chosen.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (points, times): (Vec<_>, Vec<_>) = chosen.into_iter().unzip();
        points.into_iter().zip(scores(&times)).collect()
    }
}

/// Keeps the fastest outcomes, which show where to look, the latest, which correct the model
/// where it has just been looking, and a random few, which remember the rest of the space.
fn thin<'a>(mut outcomes: Vec<(&'a Point, f64)>, rng: &mut impl Rng) -> Vec<(&'a Point, f64)> {
    if outcomes.len() <= TRAINING_LIMIT {
        return outcomes;
    }
    let third = TRAINING_LIMIT / 3;
    let mut kept = outcomes.split_off(outcomes.len() - third);
    let (fastest, _, rest) = outcomes.select_nth_unstable_by(third, |a, b| a.1.total_cmp(&b.1));
    kept.extend_from_slice(fastest);
    kept.extend(rest.choose_multiple(rng, third));
    kept
}

/// Scores ascending times, mostly by speed: unlike time, it hardly tells the slow from the very
/// slow, so the model spends itself on the fast. A little of the rank keeps near ties apart, and
/// keeps one absurdly short time from flattening all the others.
fn scores(times: &[f64]) -> Vec<f32> {
    let Some(slowest) = times.iter().rfind(|time| time.is_finite()) else {
        return Vec::new();
    };
    let score = |&time: &f64| {
        // The best points often border on failing ones, so a failure is no deep cliff.
        let time = time.min(1.05 * slowest);
        let faster = times.partition_point(|&other| other < time);
        let quantile = (faster as f64 + 0.5) / (times.len() + 1) as f64;
        (times[0] / time + ((1.0 - quantile) / quantile).ln() / 30.0) as f32
    };
    times.iter().map(score).collect()
}
