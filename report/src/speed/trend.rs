//! Finds the steps in a series of times.
//!
//! The series is cut into levels as it grows. Each new time is held, together with the few before
//! it, against the rest of its level. So a large step shows at once, and a small one when it has lasted.

use farm_model::{Measurements, Timing};

use super::noise::Noise;

/// The least step that one, two, and more times in a row can show. Clocks, heat and neighbours move
/// a time that much between jobs, unseen within either.
const LEAST_STEP: [f64; 3] = [0.08, 0.04, 0.012];
/// Neither noise nor a disturbance makes a time this many times as long.
const CERTAIN_RATIO: f64 = 3.0;
/// Two single jobs differ beyond their noise by so many deviations, or else by so much.
const DEVIATIONS_OF_A_MOVE: f64 = 4.0;
const CERTAIN_MOVE: f64 = 0.4;
/// While a series has shown little of its noise, a step need only be so many standard errors, and
/// so large between two single nights.
const EARLY_DEVIATIONS: f64 = 8.0;
const EARLY_STEP: f64 = 0.17;
/// Enough for a step of `CERTAIN_MOVE` or more.
const DEVIATIONS_OF_A_LARGE_STEP: f64 = 5.5;
const LONGEST_RECENT: usize = 12;
const LONGEST_REFERENCE: usize = 30;
/// A control is the build of so many nights ago.
const CONTROL_AGE: usize = 3;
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

impl Reading {
    pub(super) fn measurements(&self) -> Measurements {
        let time_ms = self.timing.median_ms;
        let once = Measurements { taken: 1, kept: 1, time_ms, deviation: 0.0 };
        self.timing.repeats.map_or(once, |repeats| repeats.own)
    }

    pub(super) fn control(&self) -> Option<Measurements> {
        self.timing.repeats?.control
    }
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

    /// As a difference of logarithms.
    fn size(&self) -> f64 {
        (self.to_ms / self.from_ms).ln()
    }

    pub fn percent(&self) -> f64 {
        (self.to_ms / self.from_ms - 1.0) * 100.0
    }
}

/// How much slower a time was than its control's on the same night.
#[derive(Clone, Copy)]
pub(super) struct BesideControl {
    pub size: f64,
    pub error: f64,
    pub is_slower: bool,
}

#[derive(Clone, Default)]
pub struct Trend {
    readings: Vec<Reading>,
    /// Each holds indices of readings, and none is empty. Most disturbed readings are in none.
    levels: Vec<Vec<usize>>,
    /// The level as it was before the latest reading.
    usual: Vec<usize>,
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
        self.usual = self.levels.last().cloned().unwrap_or_default();
        self.new_step = None;
        if self.is_disturbed(index) && !self.is_beyond_disturbance(index) {
            return;
        }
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

    /// The step to the last reading from the undisturbed one before it alone.
    pub fn last_move(&self) -> Option<Step> {
        let last = self.readings.len().checked_sub(1)?;
        self.move_from(&[self.undisturbed_before(last).next()?])
    }

    /// The slowdown that the last reading would be, if a disturbance could not explain it.
    pub fn doubtful_slowdown(&self) -> Option<Step> {
        self.move_from(&self.usual).filter(|step| step.is_slower() && !self.counts_latest())
    }

    /// False if a disturbance explains the last reading.
    pub fn counts_latest(&self) -> bool {
        self.levels
            .last()
            .and_then(|level| level.last())
            .is_some_and(|at| at + 1 == self.readings.len())
    }

    pub fn has_past(&self) -> bool {
        self.readings.len() > 1
    }

    /// The time as it now stands.
    pub fn level_ms(&self) -> Option<f64> {
        self.levels.last().map(|level| self.mean_ms(level))
    }

    /// The least that it may be, for all its noise.
    pub fn least_level_ms(&self) -> Option<f64> {
        self.levels.last().map(|level| self.mean_ms(level) / self.uncertainty(level).exp())
    }

    /// Whether it has not come back to this time.
    pub fn is_above(&self, time_ms: f64) -> bool {
        !self.levels.is_empty() && self.exceeds(self.levels.len() - 1, time_ms)
    }

    /// The earliest step up from which it has never come back, up to the time as it now stands.
    pub fn lasting_slowdown(&self) -> Option<Step> {
        (1..self.levels.len()).find_map(|at| {
            let step = self.step(&self.levels[at - 1], &self.levels[at])?;
            let has_lasted = (at..self.levels.len()).all(|later| self.exceeds(later, step.from_ms));
            has_lasted.then_some(Step { to_ms: self.level_ms()?, ..step })
        })
    }

    /// The job whose driver the last reading is to be measured beside.
    pub fn control_job(&self) -> Option<usize> {
        let at = self.usual.get(self.usual.len().saturating_sub(CONTROL_AGE))?;
        Some(self.readings[*at].job)
    }

    pub(super) fn latest(&self) -> Option<&Reading> {
        self.readings.last()
    }

    /// How far the last reading is from the level before it.
    pub(super) fn latest_offset(&self) -> Option<f64> {
        let step = self.step(&self.usual, &[self.readings.len().checked_sub(1)?])?;
        Some(step.size())
    }

    /// Whether the nights since the control's are slower by this much, and by so many standard errors.
    pub(super) fn has_risen_since_control(&self, least: f64, errors: f64) -> bool {
        let level = [&self.usual[..], &[self.readings.len() - 1]].concat();
        let noise = self.noise_between(None).deviation;
        (1..level.len()).rev().take(CONTROL_AGE).any(|cut| {
            let (reference, recent) = level.split_at(cut);
            let least = least.max(errors * noise / (recent.len() as f64).sqrt());
            self.step(reference, recent).is_some_and(|step| step.size() > least)
        })
    }

    pub(super) fn beside_control(&self) -> Option<BesideControl> {
        let latest = self.latest().filter(|latest| !latest.timing.is_disturbed())?;
        let own = latest.measurements();
        let control = latest.control().filter(|control| control.kept > 0)?;
        let noise = self.noise_within();
        let size = (own.time_ms / control.time_ms).ln();
        let error =
            noise.deviation * (1.0 / f64::from(own.kept) + 1.0 / f64::from(control.kept)).sqrt();
        let is_slower = control.kept > 1 && size > noise.least_step(error).max(LEAST_STEP[2]);
        Some(BesideControl { size, error, is_slower })
    }

    pub(super) fn noise_within(&self) -> Noise {
        let nights = self.readings.iter().rev().take(LONGEST_REFERENCE);
        Noise::within_nights(
            nights.flat_map(|night| [night.measurements()].into_iter().chain(night.control())),
        )
    }

    /// Without the move to reading `except`, which may be a step.
    fn noise_between(&self, except: Option<usize>) -> Noise {
        let nights = self.undisturbed_before(self.readings.len());
        let pairs = nights.clone().zip(nights.skip(1)).filter(|(at, _)| Some(*at) != except);
        let moves = pairs.map(|(at, before)| self.log(at) - self.log(before));
        Noise::between_nights(moves.take(2 * LONGEST_REFERENCE))
    }

    /// Latest first.
    fn undisturbed_before(&self, end: usize) -> impl Iterator<Item = usize> + Clone {
        (0..end).rev().filter(|at| !self.is_disturbed(*at))
    }

    fn is_disturbed(&self, at: usize) -> bool {
        self.readings[at].timing.is_disturbed()
    }

    fn is_beyond_disturbance(&self, at: usize) -> bool {
        let before = self.undisturbed_before(at).next();
        before.is_some_and(|before| self.log(at) - self.log(before) > CERTAIN_RATIO.ln())
    }

    fn uncertainty(&self, level: &[usize]) -> f64 {
        let noise = self.noise_between(level.first().copied()).deviation;
        (2.0 * noise / (level.len().min(LONGEST_REFERENCE) as f64).sqrt()).min(CERTAIN_MOVE)
    }

    /// A level that a step down has led to must do so beyond its noise.
    fn exceeds(&self, at: usize, time_ms: f64) -> bool {
        let level = &self.levels[at];
        let mean_ms = self.mean_ms(level);
        let has_risen = at > 0 && self.mean_ms(&self.levels[at - 1]) < mean_ms;
        let doubt = if has_risen { 0.0 } else { self.uncertainty(level) };
        (mean_ms / time_ms).ln() > doubt.max(0.8 * LEAST_STEP[2])
    }

    fn log(&self, at: usize) -> f64 {
        self.readings[at].timing.median_ms.ln()
    }

    fn mean_ms(&self, level: &[usize]) -> f64 {
        let latest = latest_of(level);
        let mean = (latest.iter().map(|at| self.log(*at)).sum::<f64>() / latest.len() as f64).exp();
        // To a picosecond, so that equal times give that very time.
        (mean * 1e9).round() / 1e9
    }

    /// From the one to the other, however small. It dates from the disturbed times that led up to it.
    fn step(&self, reference: &[usize], recent: &[usize]) -> Option<Step> {
        let before = *reference.last()?;
        let first = *recent.first()?;
        let from_ms = self.mean_ms(reference);
        let to_ms = self.mean_ms(recent);
        let halfway = (from_ms * to_ms).sqrt().ln();
        let was_as_slow =
            |at: &usize| to_ms > from_ms && self.is_disturbed(*at) && self.log(*at) > halfway;
        let first = (before + 1..first).rev().take_while(was_as_slow).last().unwrap_or(first);
        Some(Step { job: self.readings[first].job, from_ms, to_ms })
    }

    /// The least step that the spreads and clocks of two readings allow.
    fn least_between(&self, before: usize, last: usize, step: &Step) -> f64 {
        let [then, now] = [before, last].map(|at| &self.readings[at].timing);
        if then.host_clock != now.host_clock && (step.to_ms - step.from_ms).abs() <= LAUNCH_MS {
            return f64::INFINITY;
        }
        let spreads = then.spread_ms / then.median_ms + now.spread_ms / now.median_ms;
        spreads.min(CERTAIN_MOVE) / f64::from(self.readings[last].measurements().kept)
    }

    /// The step to the last reading by itself, if it is beyond the noise.
    fn move_from(&self, reference: &[usize]) -> Option<Step> {
        let last = self.readings.len().checked_sub(1)?;
        let step = self.step(reference, &[last])?;
        let noise = self.noise_between(Some(last)).deviation;
        let least =
            (DEVIATIONS_OF_A_MOVE * noise * 2_f64.sqrt()).clamp(LEAST_STEP[0], CERTAIN_MOVE);
        let least = least.max(self.least_between(*reference.last()?, last, &step));
        (step.size().abs() > least).then_some(step)
    }

    /// The step from the one to the other if it is beyond the noise, and how clear it is.
    fn test(&self, reference: &[usize], recent: &[usize]) -> Option<(f64, Step)> {
        let reference = latest_of(reference);
        let step = self.step(reference, recent)?;
        let size = step.size().abs();
        let count = recent.len() as f64;
        let clarity = size / (1.0 / count + 1.0 / reference.len() as f64).sqrt();
        let is_after_control = step.is_slower() && recent.len() <= CONTROL_AGE;
        match is_after_control.then(|| self.beside_control()).flatten() {
            Some(beside) if beside.is_slower => {
                return Some((clarity, Step { to_ms: step.from_ms * beside.size.exp(), ..step }));
            }
            // The control is as slow, so it is the night that is.
            Some(beside) if beside.size < size / 2.0 => return None,
            _ => {}
        }

        let first = *recent.first()?;
        let last = *recent.last()?;
        // One odd time must not carry the others.
        let has_moved = |at: &usize| (self.log(*at) - step.from_ms.ln()) / step.size() > 0.5;
        let is_lasting = has_moved(&first)
            && has_moved(&last)
            && 3 * recent.iter().filter(|at| has_moved(at)).count() >= 2 * recent.len();
        let is_real = is_lasting
            && size > LEAST_STEP[recent.len().min(LEAST_STEP.len()) - 1]
            && size > self.least_between(*reference.last()?, last, &step) / count
            && size > self.least_beyond_noise(reference, recent).min(CERTAIN_RATIO.ln());
        is_real.then_some((clarity, step))
    }

    fn least_beyond_noise(&self, reference: &[usize], recent: &[usize]) -> f64 {
        if recent.iter().any(|at| self.is_disturbed(*at)) {
            return f64::INFINITY;
        }
        let between = self.noise_between(Some(recent[0]));
        let within = self.noise_within().deviation;
        // Measurements that scatter are a sign that nights do too.
        let guess = if between.is_known() { 0.0 } else { within / 2.0 };
        let variance_of_mean = |level: &[usize]| {
            let variance = |at: &usize| {
                let kept = f64::from(self.readings[*at].measurements().kept);
                between.deviation.max(guess).powi(2).max(within.powi(2) / kept)
            };
            level.iter().map(variance).sum::<f64>() / (level.len() as f64).powi(2)
        };
        let error = (variance_of_mean(reference) + variance_of_mean(recent)).sqrt();
        let share = ((1.0 / reference.len() as f64 + 1.0 / recent.len() as f64) / 2.0).sqrt();
        // A cause makes a step likelier, unless every night has one or a control can tell.
        let has_cause = self.readings[recent[0]].has_cause
            && reference.last().is_some_and(|before| !self.readings[*before].has_cause)
            && self.beside_control().is_none();
        let early_step = if has_cause { LEAST_STEP[0] } else { EARLY_STEP * share };
        let early_error = if has_cause && !between.is_known() { 0.5 * error } else { error };
        let early = early_step.max(EARLY_DEVIATIONS * early_error);
        let large = CERTAIN_MOVE.max(DEVIATIONS_OF_A_LARGE_STEP * error);
        between.least_step(error).min(early).min(large)
    }
}

fn latest_of(level: &[usize]) -> &[usize] {
    &level[level.len().saturating_sub(LONGEST_REFERENCE)..]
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
        let times = [[10.0, 10.03, 9.97, 10.0].repeat(3), vec![10.35, 10.4, 10.35]].concat();
        assert_eq!(step(trend(&times[..14]).new_step), None);
        assert_eq!(step(trend(&times).new_step), Some((12, 4)));
        let later = trend(&[&times[..], &[10.4; 20]].concat());
        assert_eq!((step(later.new_step), step(later.lasting_slowdown())), (None, Some((12, 4))));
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
