//! Keeps count of what a comparison has judged, and says why it has left out the rest.

use std::collections::BTreeSet;

use farm_expr::describe;
use farm_model::text::{count, milliseconds};
use farm_model::{ClassReport, Coverage, Job, Omission, OmissionCause, Timing};
use itertools::Itertools;

use crate::lineage;
use crate::speed::Timed;
use crate::winner::cache_state;

/// What is counted.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    /// One job on one class.
    #[strum(serialize = "device run")]
    DeviceRun,
    Test,
    /// Whether it passes.
    Configuration,
    Time,
}

/// Writes one class's part of a coverage.
pub struct ClassCoverage<'a> {
    pub all: &'a mut Coverage,
    /// The job's, or in a sweep its entry's.
    pub name: &'a str,
    pub class: &'a ClassReport,
}

struct Obstacle {
    cause: OmissionCause,
    detail: String,
}

impl ClassCoverage<'_> {
    pub fn compared(&mut self, unit: Unit, is_with_older_job: bool) {
        *self.all.compared.entry(unit.to_string()).or_default() += 1;
        self.all.with_older_jobs += u64::from(is_with_older_job);
    }

    pub fn omit_class(&mut self, cause: OmissionCause, detail: String) {
        self.omit(Unit::DeviceRun, 1, "everything".into(), Obstacle { cause, detail });
    }

    /// Tests or configurations that only one side has a result for. `lacking` is the other side.
    pub fn omit_results(&mut self, unit: Unit, names: BTreeSet<&str>, lacking: Side) {
        let Some(first) = names.first() else { return };
        let number = names.len() as u64;
        let such_as = if number > 1 { "such as " } else { "" };
        let obstacle = lacking.lacks(&format!("no result: {such_as}{first}"));
        self.omit(unit, number, count(number, &unit.to_string()), obstacle);
    }

    /// A time in which no change was found.
    pub fn unchanged_time(&mut self, timed: Timed, earlier: &[&Job]) {
        let classes = lineage::follow(timed.job, timed.class, timed.device(), earlier);
        let obstacle_in = |at: usize| match classes[at] {
            Some(old) if old.has_run() => obstacle(timed, earlier[at], old),
            _ => Some(Side::Earlier.lacks("no time on this device")),
        };
        let mut obstacles = (0..earlier.len()).rev().map(obstacle_in);
        let nothing_earlier = || Some(Side::Earlier.lacks("no time on this device"));
        match obstacles.next().unwrap_or_else(nothing_earlier) {
            None => self.compared(Unit::Time, false),
            Some(_) if obstacles.any(|older| older.is_none()) => self.compared(Unit::Time, true),
            Some(found) => {
                self.omit(Unit::Time, 1, format!("the time of {}", timed.subject()), found)
            }
        }
    }

    /// The problems that `old` has a winner for, and this class has no time for.
    pub fn omit_lost_times(&mut self, job: &Job, old: &ClassReport) {
        for shape in old.shapes().iter().filter(|shape| shape.winner.is_some()) {
            if Timed::all(job, self.class).all(|timed| timed.shape.problem != shape.problem) {
                let subject = format!("the time of {}", describe(&shape.problem));
                let subject = if shape.problem.is_empty() { "the time".into() } else { subject };
                self.omit(Unit::Time, 1, subject, Side::Later.lacks("no time for this problem"));
            }
        }
    }

    fn omit(&mut self, unit: Unit, number: u64, subject: String, obstacle: Obstacle) {
        *self.all.not_compared.entry(unit.to_string()).or_default() += number;
        self.all.omissions.push(Omission {
            cause: obstacle.cause,
            name: self.name.into(),
            subject,
            device: self.class.label(),
            class: self.class.class.clone(),
            detail: obstacle.detail,
        });
    }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Side {
    Earlier,
    Later,
}

impl Side {
    fn lacks(self, what: &str) -> Obstacle {
        let cause = match self {
            Self::Earlier => OmissionCause::NoEarlierResult,
            Self::Later => OmissionCause::NoLaterResult,
        };
        Obstacle { cause, detail: format!("the {self} job has {what}") }
    }
}

/// What keeps a time from being held against that class of an earlier job.
fn obstacle(new: Timed, job: &Job, class: &ClassReport) -> Option<Obstacle> {
    let found = |cause, detail| Some(Obstacle { cause, detail });
    if !lineage::is_same_kernel((job, class), (new.job, new.class)) {
        return found(OmissionCause::OtherKernel, format!("the earlier job is of `{}`", job.name));
    }
    if class.shapes().iter().all(|shape| shape.problem != new.shape.problem) {
        let problems = class.shapes().iter().map(|shape| describe(&shape.problem)).join("; ");
        let detail = format!("the earlier job has another problem: {problems:.200}");
        return found(OmissionCause::OtherProblem, detail);
    }
    let is_cold = |class: &ClassReport| class.tuning().map(|tuning| tuning.cold_caches);
    if is_cold(class) != is_cold(new.class) {
        let detail = format!("{} → {}", cache_state(class), cache_state(new.class));
        return found(OmissionCause::OtherCaches, detail);
    }
    let is_alike = |old: &Timed| {
        old.shape.problem == new.shape.problem && old.ranked.parameters == new.ranked.parameters
    };
    let Some(old) = Timed::all(job, class).find(is_alike) else {
        return Some(Side::Earlier.lacks("no final time for this configuration"));
    };
    let works = [&old.shape.work, &new.shape.work];
    if works[0] != works[1] && works.iter().all(|work| !work.is_empty()) {
        let detail = "the sizes, scalars, options or objective differ".into();
        return found(OmissionCause::OtherWork, detail);
    }
    obstacle_in_timings(&old.ranked.timing, &new.ranked.timing)
}

fn obstacle_in_timings(then: &Timing, now: &Timing) -> Option<Obstacle> {
    let disturbed = |side: Side, timing: &Timing| {
        (OmissionCause::Disturbed, format!("the {side} time was disturbed: {}", timing.disturbed))
    };
    let (cause, why) = if now.is_disturbed() {
        disturbed(Side::Later, now)
    } else if then.is_disturbed() {
        disturbed(Side::Earlier, then)
    } else if then.host_clock != now.host_clock {
        (OmissionCause::OtherClock, "only one is by the host's clock".into())
    } else {
        return None;
    };
    let [from, to] = [then.median_ms, now.median_ms].map(milliseconds);
    Some(Obstacle { cause, detail: format!("{from} → {to}, but {why}") })
}
