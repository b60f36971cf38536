//! A configuration's time, through the jobs that have timed the same work on the same hardware.

mod trend;

use farm_expr::{Bindings, describe};
use farm_model::text::milliseconds;
use farm_model::{ClassReport, DeviceId, Job, Ranked, Recheck, ShapeReport};

pub use self::trend::{Reading, Step, Trend};
use crate::lineage;

/// One configuration on one problem, as one job has timed it.
#[derive(Clone, Copy)]
pub struct Timed<'a> {
    pub job: &'a Job,
    pub class: &'a ClassReport,
    pub shape: &'a ShapeReport,
    pub ranked: &'a Ranked,
}

/// What diffs and problems call a configuration.
pub fn subject(problem: &Bindings, parameters: &Bindings) -> String {
    format!("{}: {}", describe(problem), describe(parameters)).trim_start_matches(": ").into()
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
            all.into_iter().map(move |ranked| Self { job, class, shape, ranked })
        })
    }

    /// Whether its speed is watched from job to job, as the start's and the winner's are.
    pub fn is_watched(&self) -> bool {
        let mut watched = self.shape.start.iter().chain(&self.shape.winner);
        watched.any(|ranked| ranked.parameters == self.ranked.parameters)
    }

    pub fn subject(&self) -> String {
        subject(&self.shape.problem, &self.ranked.parameters)
    }

    /// A job from before this was recorded tells only if it had one device.
    pub fn device(&self) -> Option<&'a DeviceId> {
        match &self.class.devices[..] {
            _ if !self.shape.device.is_empty() => Some(&self.shape.device),
            [only] => Some(only),
            _ => None,
        }
    }

    /// Its undisturbed times in the `earlier` jobs, oldest first, and then its own.
    fn readings(&self, earlier: &[&Job]) -> Vec<Reading> {
        let classes = lineage::follow(self.job, self.class, self.device(), earlier);
        let is_cold = |class: &ClassReport| class.tuning().is_some_and(|tuning| tuning.cold_caches);
        let mut series = Vec::new();
        let mut has_met_other_work = false;
        for (at, class) in classes.into_iter().enumerate().rev() {
            let is_alike = |old: &Timed| {
                old.shape.problem == self.shape.problem
                    && old.ranked.parameters == self.ranked.parameters
                    && is_cold(old.class) == is_cold(self.class)
            };
            let Some(old) = class.and_then(|class| Timed::all(earlier[at], class).find(is_alike))
            else {
                continue;
            };
            let is_same_work = match (&*old.shape.work, &*self.shape.work) {
                ("", _) | (_, "") => !has_met_other_work,
                (then, now) => then == now,
            };
            has_met_other_work |= !is_same_work;
            series.extend(is_same_work.then_some((at, old)));
        }
        // A disturbance only adds time. So where there are no others, the least still shows a slowdown.
        let time = |timed: &Timed| timed.ranked.timing.median_ms;
        let least = series.iter().copied().min_by(|a, b| time(&a.1).total_cmp(&time(&b.1)));
        series.retain(|(_, old)| !old.ranked.timing.is_disturbed());
        if series.is_empty() {
            series.extend(least.filter(|(_, old)| time(old) < time(self)));
        }
        series.reverse();
        // Twins differ, so theirs stand in only until the device has a time of its own.
        let is_own = |old: &Timed| old.device().is_none() || old.device() == self.device();
        let first_own =
            series.iter().find(|(_, old)| old.device().is_some() && is_own(old)).map(|(at, _)| *at);
        series.retain(|(at, old)| is_own(old) || first_own.is_none_or(|first| *at < first));
        series.push((earlier.len(), *self));
        let reading = |(index, (job, timed)): (usize, &(usize, Timed))| Reading {
            job: *job,
            timing: timed.ranked.timing.clone(),
            has_cause: series[..index].last().is_some_and(|(_, before)| {
                before.class.info.has_other_driver_than(&timed.class.info)
                    || before.class.kernel_hash != timed.class.kernel_hash
            }),
        };
        series.iter().enumerate().map(reading).collect()
    }

    /// With its own time as the last, even if that was disturbed.
    pub fn trend(&self, earlier: &[&Job]) -> Trend {
        Trend::of(self.readings(earlier))
    }
}

/// The times that seem to have just slowed down. Each is yet to get its job.
pub fn suspects(job: &Job, earlier: &[&Job]) -> Vec<Recheck> {
    let timed = job.classes.iter().flat_map(|class| Timed::all(job, class));
    let recheck = |timed: Timed| {
        timed.trend(earlier).new_step.filter(Step::is_slower)?;
        let shape =
            timed.class.shapes().iter().position(|shape| std::ptr::eq(shape, timed.shape))?;
        Some(Recheck {
            class: timed.class.class.clone(),
            device: timed.device()?.clone(),
            shape: shape as u32,
            parameters: timed.ranked.parameters.clone(),
            problem: timed.shape.problem.clone(),
            ..Recheck::default()
        })
    };
    timed.filter(Timed::is_watched).filter_map(recheck).collect()
}

/// Puts a recheck's time in place of the first, unless it merely confirms that.
pub fn take_second_time(job: &mut Job, recheck: &Recheck, second: &Job) {
    let again = second.classes.iter().find(|class| class.only_device() == Some(&recheck.device));
    let again = again.and_then(|class| class.shapes().first()?.start.as_ref());
    let class = job.classes.iter_mut().find(|class| class.class == recheck.class);
    let shape = class.and_then(|class| class.shapes_mut().get_mut(recheck.shape as usize));
    let (Some(again), Some(shape)) = (again, shape) else { return };
    let all = shape.start.iter_mut().chain(&mut shape.winner).chain(&mut shape.finalists);
    for first in all.filter(|first| first.parameters == recheck.parameters) {
        let (then, now) = (&first.timing, &again.timing);
        if then.is_disturbed() || now.is_disturbed() || now.median_ms < then.median_ms {
            first.timing = now.clone();
            first.gflops = again.gflops;
        }
    }
}
