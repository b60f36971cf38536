//! Every outcome so far, and the few of them that the model is fitted to.

use indexmap::IndexMap;
use rand::Rng;
use rand::seq::index;

use crate::space::Point;

/// A fit costs the cube of this.
const TRAINING_LIMIT: usize = 192;

#[derive(Default)]
pub struct History {
    /// In order of arrival. A failure takes infinitely long.
    times: IndexMap<Point, f64>,
}

impl History {
    pub fn record(&mut self, point: &Point, time_ms: Option<f64>) {
        let time = time_ms.filter(|time| *time >= 0.0).unwrap_or(f64::INFINITY);
        self.times.insert(point.clone(), time.max(f64::MIN_POSITIVE));
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn contains(&self, point: &Point) -> bool {
        self.times.contains_key(point)
    }

    /// Points and their scores, best first. Empty until something has worked.
    pub fn training_set(&self, rng: &mut impl Rng) -> Vec<(&Point, f32)> {
        let mut chosen = self.choose(rng);
        chosen.sort_by(|&a, &b| self.times[a].total_cmp(&self.times[b]));
        let times: Vec<_> = chosen.iter().map(|&index| self.times[index]).collect();
        let points = chosen.iter().filter_map(|&index| self.times.get_index(index));
        points.map(|(point, _)| point).zip(scores(&times)).collect()
    }

    /// The fastest points show where to look, the latest correct the model where it has just
    /// been looking, and a random few remember the rest of the space.
    fn choose(&self, rng: &mut impl Rng) -> Vec<usize> {
        let count = self.len();
        if count <= TRAINING_LIMIT {
            return (0..count).collect();
        }
        let third = TRAINING_LIMIT / 3;
        let mut older: Vec<_> = self.times.values().copied().zip(0..count - third).collect();
        let (fastest, _, rest) =
            older.select_nth_unstable_by(third - 1, |a, b| a.0.total_cmp(&b.0));
        let drawn = index::sample(rng, rest.len(), third).into_iter().map(|index| rest[index]);
        let older = fastest.iter().copied().chain(drawn).map(|(_, index)| index);
        older.chain(count - third..count).collect()
    }
}

/// `times` ascend.
fn scores(times: &[f64]) -> Vec<f32> {
    let working = times.partition_point(|time| time.is_finite());
    if working == 0 {
        return Vec::new();
    }
    let power = f64::from(1.0_f32);
    let worst = times[((working - 1) as f32 * 1.0_f32) as usize];
    let clip = times[((working - 1) as f32 * 1.0_f32) as usize];
    let mix = 0.0_f32;
    times
        .iter()
        .map(|&t| {
            let t = if t.is_finite() { t.min(clip) } else { worst.min(clip) * 1.05 };
            let q = (times.partition_point(|&o| o < t) as f32 + 0.5) / (times.len() + 1) as f32;
            (1.0 - mix) * (times[0] / t).powf(power) as f32 + mix * 0.1 * ((1.0 - q) / q).ln()
        })
        .collect()
}
