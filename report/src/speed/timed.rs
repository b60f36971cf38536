//! A configuration's time, through the jobs that have timed the same work on the same hardware.

use farm_expr::{Bindings, describe};
use farm_model::text::milliseconds;
use farm_model::{ClassReport, DeviceId, Job, Ranked, ShapeReport};

use super::trend::{Reading, Step, Trend};
use crate::lineage;

/// A winner may be this much slower than a finalist that it ties with.
const WIDEST_TIE: f64 = 1.02;

/// One configuration on one problem, as one job has timed it.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub job: &'a Job,
    pub class: &'a ClassReport,
    pub shape: &'a ShapeReport,
    pub ranked: &'a Ranked,
    /// It stands for its search's best time, whichever configuration had that in other jobs.
    pub is_best_time: bool,
}

/// What diffs and problems call a configuration.
pub fn subject(problem: &Bindings, parameters: &Bindings) -> String {
    labelled(problem, &describe(parameters))
}

fn labelled(problem: &Bindings, label: &str) -> String {
    format!("{}: {label}", describe(problem)).trim_start_matches(": ").into()
}

pub fn describe_step(step: &Step) -> String {
    let [from, to] = [step.from_ms, step.to_ms].map(milliseconds);
    format!("{from} → {to} ({:+.0}%)", step.percent())
}

impl<'a> Timed<'a> {
    /// All that the class's finals have timed.
    pub fn all(job: &'a Job, class: &'a ClassReport) -> impl Iterator<Item = Self> {
        class.shapes().iter().flat_map(move |shape| {
            let mut all: Vec<&Ranked> = Vec::new();
            for ranked in shape.start.iter().chain(&shape.winner).chain(&shape.finalists) {
                if all.iter().all(|known| known.parameters != ranked.parameters) {
                    all.push(ranked);
                }
            }
            all.into_iter().map(move |ranked| Self {
                job,
                class,
                shape,
                ranked,
                is_best_time: false,
            })
        })
    }

    /// A shape's winner, unless a recheck has shown another configuration faster.
    pub fn best(job: &'a Job, class: &'a ClassReport, shape: &'a ShapeReport) -> Option<Self> {
        let winner = shape.winner.as_ref()?;
        let faster = shape.finalists.iter().filter(|other| {
            other.timing.repeats.or(winner.timing.repeats).is_some()
                && class.objective().is_none()
                && !other.timing.is_disturbed()
                && other.timing.median_ms * WIDEST_TIE < winner.timing.median_ms
        });
        let fastest = faster.min_by(|a, b| a.timing.median_ms.total_cmp(&b.timing.median_ms));
        let is_best_time = shape.space.is_some() || shape.finalists.len() > 1;
        Some(Self { job, class, shape, ranked: fastest.unwrap_or(winner), is_best_time })
    }

    /// Each of the class's searches' best time.
    pub fn best_times(job: &'a Job, class: &'a ClassReport) -> impl Iterator<Item = Self> {
        let all = class.shapes().iter().filter_map(move |shape| Self::best(job, class, shape));
        all.filter(|best| best.is_best_time && best.class.objective().is_none())
    }

    /// What a night follows: starts, winners, the winners before those, and best times.
    pub fn followed(job: &'a Job, class: &'a ClassReport, earlier: &[&'a Job]) -> Vec<Self> {
        let best: Vec<_> = Self::best_times(job, class).collect();
        let old_winners: Vec<_> = best.iter().filter_map(|best| best.previous(earlier)).collect();
        let is_followed = |timed: &Self| {
            timed.is_watched() || old_winners.iter().any(|old| old.is_same_configuration(timed))
        };
        Self::all(job, class).filter(is_followed).chain(best).collect()
    }

    /// The same in the latest of the `earlier` jobs that has it.
    pub(super) fn previous(&self, earlier: &[&'a Job]) -> Option<Self> {
        self.series(earlier).pop().map(|(_, timed)| timed)
    }

    pub(super) fn is_same_configuration(&self, other: &Self) -> bool {
        self.shape.problem == other.shape.problem
            && self.ranked.parameters == other.ranked.parameters
    }

    /// False for a best time whose winner has stayed the same across the step, and so tells of it itself.
    pub fn tells_of(&self, step: &Step, earlier: &[&'a Job]) -> bool {
        !self.is_best_time
            || self
                .previous(&earlier[..step.job])
                .is_none_or(|old| !old.is_same_configuration(self))
    }

    /// Whether its speed is watched from job to job, as the start's and the winner's are.
    pub fn is_watched(&self) -> bool {
        let mut watched = self.shape.start.iter().chain(&self.shape.winner);
        watched.any(|ranked| ranked.parameters == self.ranked.parameters)
    }

    pub fn subject(&self) -> String {
        match self.is_best_time {
            true => labelled(&self.shape.problem, "best time"),
            false => subject(&self.shape.problem, &self.ranked.parameters),
        }
    }

    /// A job from before this was recorded tells only if it had one device.
    pub fn device(&self) -> Option<&'a DeviceId> {
        match &self.class.devices[..] {
            _ if !self.shape.device.is_empty() => Some(&self.shape.device),
            [only] => Some(only),
            _ => None,
        }
    }

    /// The same in a class of an earlier job.
    fn counterpart(&self, job: &'a Job, class: &'a ClassReport) -> Option<Self> {
        let is_cold = |class: &ClassReport| class.tuning().is_some_and(|tuning| tuning.cold_caches);
        let found = if self.is_best_time {
            let shape = class.shapes().iter().find(|shape| shape.problem == self.shape.problem)?;
            Self::best(job, class, shape).filter(|best| best.is_best_time)
        } else {
            Self::all(job, class).find(|old| old.is_same_configuration(self))
        };
        found.filter(|_| is_cold(class) == is_cold(self.class))
    }

    /// The same in the `earlier` jobs, oldest first, each with its job's index.
    pub(super) fn series(&self, earlier: &[&'a Job]) -> Vec<(usize, Self)> {
        let classes = lineage::follow(self.job, self.class, self.device(), earlier);
        let mut series = Vec::new();
        let mut has_met_other_work = false;
        for (at, class) in classes.into_iter().enumerate().rev() {
            let Some(old) = class.and_then(|class| self.counterpart(earlier[at], class)) else {
                continue;
            };
            let is_same_work = match (&*old.shape.work, &*self.shape.work) {
                ("", _) | (_, "") => !has_met_other_work,
                (then, now) => then == now,
            };
            has_met_other_work |= !is_same_work;
            series.extend(is_same_work.then_some((at, old)));
        }
        series.reverse();
        // Twins differ, so theirs stand in only until the device has a time of its own.
        let is_own = |old: &Self| old.device().is_none() || old.device() == self.device();
        let has_own_time =
            |old: &Self| old.device().is_some() && is_own(old) && !old.ranked.timing.is_disturbed();
        let first_own = series.iter().find(|(_, old)| has_own_time(old)).map(|(at, _)| *at);
        series.retain(|(at, old)| is_own(old) || first_own.is_none_or(|first| *at < first));
        series
    }

    fn readings(&self, earlier: &[&'a Job]) -> Vec<Reading> {
        let mut series = self.series(earlier);
        series.push((earlier.len(), *self));
        let reading = |(index, (job, timed)): (usize, &(usize, Self))| {
            let mut timing = timed.ranked.timing.clone();
            // A control says nothing of the configurations that won before.
            if let Some(repeats) = timing.repeats.as_mut().filter(|_| self.is_best_time) {
                repeats.control = None;
            }
            let mut before = series[..index].iter().map(|(_, before)| before);
            let before = before.rfind(|before| !before.ranked.timing.is_disturbed());
            let has_cause = before.is_some_and(|before| {
                before.class.info.has_other_driver_than(&timed.class.info)
                    || before.class.kernel_hash != timed.class.kernel_hash
            });
            Reading { job: *job, timing, has_cause }
        };
        let mut readings: Vec<_> = series.iter().enumerate().map(reading).collect();
        // A disturbance only adds time. So where there are no others, the least still shows a slowdown.
        let past = &mut readings[..series.len() - 1];
        if past.iter().all(|old| old.timing.is_disturbed()) {
            let lower =
                past.iter_mut().filter(|old| old.timing.median_ms < self.ranked.timing.median_ms);
            let least = lower.min_by(|a, b| a.timing.median_ms.total_cmp(&b.timing.median_ms));
            least.into_iter().for_each(|least| least.timing.disturbed.clear());
        }
        readings
    }

    /// With its own time as the last, even if that was disturbed.
    pub fn trend(&self, earlier: &[&'a Job]) -> Trend {
        Trend::of(self.readings(earlier))
    }
}
