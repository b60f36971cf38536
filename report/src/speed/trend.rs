//! Finds the steps in a series of times.
//!
//! The series is cut into levels as it grows. Each new time is held, together with the few before
//! it, against the rest of its level. So a large step shows at once, and a small one when it has lasted.

use farm_model::Timing;

/// The least step that one, two, and more times in a row can show. Clocks, heat and neighbours move
/// a time that much between jobs, unseen within either.
const LEAST_STEP: [f64; 3] = [0.08, 0.04, 0.03];
/// However much a series wanders, it is not this much, to where it has never been.
const CERTAIN_STEP: f64 = 0.4;
const DEVIATIONS: f64 = 4.0;
/// Assumed until a series has shown its own.
const USUAL_NOISE: f64 = 0.01;
/// With fewer moves than this from one time to the next, a step cannot be told from the noise.
const MOVES_FOR_NOISE: usize = 4;
const LONGEST_RECENT: usize = 12;
const LONGEST_REFERENCE: usize = 30;
/// A level that is left again after so few times, with nothing else changed, was chance.
const LONGEST_BLIP: usize = 2;
/// The host's clock includes the launch, which takes less than this.
const LAUNCH_MS: f64 = 1.0;

#[derive(Clone)]
pub struct Reading {
    /// Which of the jobs it is from.
    pub job: usize,
    pub timing: Timing,
    /// The driver or the kernel's source has changed since the one before.
    pub has_cause: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The first job with the new time.
    pub job: usize,
    pub from_ms: f64,
    pub to_ms: f64,
}

impl Step {
    pub fn is_slower(&self) -> bool {
        self.to_ms > self.from_ms
    }

    pub fn percent(&self) -> f64 {
        (self.to_ms / self.from_ms - 1.0) * 100.0
    }
}

#[derive(Default)]
pub struct Trend {
    readings: Vec<Reading>,
    /// For each reading, the standard deviation that those up to it show, as a share.
    noise: Vec<f64>,
    /// Each holds indices of readings, and none is empty.
    levels: Vec<Vec<usize>>,
    /// The one that the latest reading has brought to light.
    pub new_step: Option<Step>,
}

impl Trend {
    pub fn of(readings: impl IntoIterator<Item = Reading>) -> Self {
        let mut trend = Self::default();
        readings.into_iter().for_each(|reading| trend.add(reading));
        trend
    }

    pub fn add(&mut self, reading: Reading) {
        let index = self.readings.len();
        self.readings.push(reading);
        self.noise.push(self.estimate_noise());
        let mut level = self.levels.pop().unwrap_or_default();
        level.push(index);
        let cuts = (1..level.len()).rev().take(LONGEST_RECENT);
        let found = cuts.filter_map(|cut| Some((cut, self.test(&level[..cut], &level[cut..])?)));
        let clearest = found.max_by(|(_, (a, _)), (_, (b, _))| a.total_cmp(b));
        self.new_step = clearest.map(|(_, (_, step))| step);
        let Some((cut, (_, step))) = clearest else { return self.levels.push(level) };
        let new = level.split_off(cut);
        let has_cause = level.iter().chain(&new).any(|at| self.readings[*at].has_cause);
        let Some(usual) = self.levels.last().filter(|_| level.len() <= LONGEST_BLIP && !has_cause)
        else {
            return self.levels.extend([level, new]);
        };
        let from_usual = self.test(usual, &new).map(|(_, step)| step);
        let was_lucky = step.is_slower() && step.from_ms < self.mean_ms(usual);
        if was_lucky {
            self.new_step = from_usual.filter(Step::is_slower);
        }
        match from_usual {
            None if was_lucky || !step.is_slower() => {
                self.levels.last_mut().into_iter().for_each(|level| level.extend(&new))
            }
            _ if was_lucky => self.levels.push(new),
            _ => self.levels.extend([level, new]),
        }
    }

    /// The step between the last two readings alone.
    pub fn last_move(&self) -> Option<Step> {
        let before = self.readings.len().checked_sub(2)?;
        self.test(&[before], &[before + 1]).map(|(_, step)| step)
    }

    pub fn has_past(&self) -> bool {
        self.readings.len() > 1
    }

    /// The time as it now stands.
    pub fn level_ms(&self) -> Option<f64> {
        self.levels.last().map(|level| self.mean_ms(level))
    }

    /// Whether that is clearly above this one.
    pub fn is_above(&self, time_ms: f64) -> bool {
        self.levels.last().is_some_and(|level| self.exceeds(level, time_ms))
    }

    /// The earliest step up from which it has never come back, up to the time as it now stands.
    pub fn lasting_slowdown(&self) -> Option<Step> {
        (1..self.levels.len()).find_map(|at| {
            let from_ms = self.mean_ms(&self.levels[at - 1]);
            let later = &self.levels[at..];
            let step =
                Step { job: self.readings[later[0][0]].job, from_ms, to_ms: self.level_ms()? };
            later.iter().all(|level| self.exceeds(level, from_ms)).then_some(step)
        })
    }

    fn exceeds(&self, level: &[usize], time_ms: f64) -> bool {
        let noise = self.noise.last().copied().unwrap_or_default();
        let uncertainty = 2.0 * noise / (level.len().min(LONGEST_REFERENCE) as f64).sqrt();
        (self.mean_ms(level) / time_ms).ln() > uncertainty.clamp(0.8 * LEAST_STEP[2], CERTAIN_STEP)
    }

    fn log(&self, at: usize) -> f64 {
        self.readings[at].timing.median_ms.ln()
    }

    fn mean_ms(&self, level: &[usize]) -> f64 {
        let latest = &level[level.len().saturating_sub(LONGEST_REFERENCE)..];
        let mean = (latest.iter().map(|at| self.log(*at)).sum::<f64>() / latest.len() as f64).exp();
        // To a picosecond, so that equal times give that very time.
        (mean * 1e9).round() / 1e9
    }

    /// The step from the one to the other if it is beyond the noise, and how clear it is.
    fn test(&self, reference: &[usize], recent: &[usize]) -> Option<(f64, Step)> {
        let reference = &reference[reference.len().saturating_sub(LONGEST_REFERENCE)..];
        let (before, first, last) = (*reference.last()?, *recent.first()?, *recent.last()?);
        let step = Step {
            job: self.readings[first].job,
            from_ms: self.mean_ms(reference),
            to_ms: self.mean_ms(recent),
        };
        let from = step.from_ms.ln();
        let sign = if step.is_slower() { 1.0 } else { -1.0 };
        let beyond = |at: &usize| sign * (self.log(*at) - from);
        let size = (step.to_ms.ln() - from).abs();
        let count = recent.len() as f64;
        let error = (1.0 / count + 1.0 / reference.len() as f64).sqrt();

        let [then, now] = [before, last].map(|at| &self.readings[at].timing);
        let spreads = (then.spread_ms / then.median_ms + now.spread_ms / now.median_ms) / count;
        let mut least = spreads.max(DEVIATIONS * self.noise[before] * error);
        if reference.iter().all(|old| recent.iter().all(|new| beyond(new) > beyond(old))) {
            least = least.min(CERTAIN_STEP);
        }
        // One odd time must not carry the others.
        let has_moved = |at: &usize| beyond(at) > size / 2.0;
        let is_lasting = has_moved(&first)
            && has_moved(&last)
            && 3 * recent.iter().filter(|at| has_moved(at)).count() >= 2 * recent.len();
        let is_comparable =
            then.host_clock == now.host_clock || (step.to_ms - step.from_ms).abs() > LAUNCH_MS;
        let is_real = size > least.max(LEAST_STEP[recent.len().min(LEAST_STEP.len()) - 1]);
        (is_real && is_lasting && is_comparable).then_some((size / error, step))
    }

    /// From the moves between neighbours, so that a step spoils only one of them, which is left out.
    fn estimate_noise(&self) -> f64 {
        let unexplained = (1..self.readings.len()).rev().filter(|at| !self.readings[*at].has_cause);
        let moves = unexplained.map(|at| (self.log(at) - self.log(at - 1)).abs() / 2_f64.sqrt());
        let mut moves: Vec<_> = moves.take(2 * LONGEST_REFERENCE).collect();
        moves.sort_by(f64::total_cmp);
        // These shares of a normal variable's values are within so many standard deviations.
        let rough = match moves.len() {
            ..MOVES_FOR_NOISE => return USUAL_NOISE,
            count @ ..10 => moves[count / 3] / 0.43,
            count => moves[count * 3 / 4] / 1.15,
        };
        moves.retain(|size| *size <= 5.0 * rough.max(USUAL_NOISE));
        let count = moves.len() as f64;
        let squares = moves.iter().map(|change| change * change).sum::<f64>();
        let noise = ((squares + USUAL_NOISE.powi(2)) / (count + 1.0)).sqrt();
        // A noisy series has no floor to guard it against an estimate that is too low.
        noise + (noise - USUAL_NOISE).max(0.0) * 1.5 / count.sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trend(times: &[f64]) -> Trend {
        Trend::of(times.iter().enumerate().map(|(job, &median_ms)| Reading {
            job,
            timing: Timing { median_ms, ..Timing::default() },
            has_cause: false,
        }))
    }

    fn step(step: Option<Step>) -> Option<(usize, i32)> {
        step.map(|step| (step.job, step.percent().round() as i32))
    }

    #[test]
    fn one_or_two_moves_are_not_taken_for_the_noise() {
        assert_eq!(step(trend(&[10.0, 8.0, 24.0]).new_step), Some((2, 140)));
        assert_eq!(step(trend(&[10.0, 20.0, 10.0, 10.0, 12.0]).new_step), Some((4, 20)));
        assert_eq!(
            step(trend(&[10.0, 8.0, 10.0, 8.0, 10.0, 8.0, 24.0]).new_step).map(|step| step.0),
            Some(6)
        );
    }

    #[test]
    fn a_small_step_is_named_once_it_has_lasted_and_from_its_first_night() {
        let times = [10.0, 10.1, 9.9, 10.0, 10.05, 9.95, 10.35, 10.4, 10.35];
        assert_eq!(step(trend(&times[..8]).new_step), None);
        assert_eq!(step(trend(&times).new_step), Some((6, 4)));
        let later = trend(&[&times[..], &[10.4; 20]].concat());
        assert_eq!((step(later.new_step), step(later.lasting_slowdown())), (None, Some((6, 4))));
    }

    #[test]
    fn a_blip_leaves_nothing_behind() {
        for times in [[10.0, 10.0, 8.0, 10.0], [10.0, 10.0, 13.0, 10.0]] {
            let trend = trend(&times);
            assert!(trend.new_step.is_none_or(|step| !step.is_slower()));
            assert_eq!((step(trend.lasting_slowdown()), trend.level_ms()), (None, Some(10.0)));
        }
    }

    #[test]
    fn a_series_that_wanders_needs_a_larger_step() {
        assert_eq!(step(trend(&[10.0, 12.0, 9.5, 11.5, 10.0, 11.0, 9.6, 12.2]).new_step), None);
    }
}
