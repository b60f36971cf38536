//! One test or kernel through many jobs, and where it went wrong.

mod timelines;

use farm_expr::describe;
use farm_model::text::milliseconds;
use farm_model::{Moment, Status, Timeline, Timing};

pub use self::timelines::{PastJob, PastResult, timelines};

const RECENT_POINTS: usize = 14;

pub struct HistoryReport<'a> {
    pub timeline: &'a Timeline,
    /// Oldest first.
    pub points: Vec<Point<'a>>,
}

/// One job of a history.
pub struct Point<'a> {
    pub moment: &'a Moment,
    /// Its night, or else its job.
    pub label: String,
    /// Its status, or that the device was absent or the night was missed.
    pub status: String,
    pub is_first_bad: bool,
    /// The latest earlier job that ran had another driver.
    pub has_new_driver: bool,
    /// It is the first point, or the first with its driver since another or none.
    pub starts_driver: bool,
    /// The latest earlier time was another configuration's.
    pub has_new_winner: bool,
    /// The latest earlier time was for other sizes or options, and does not compare with this one.
    pub has_new_work: bool,
}

impl Point<'_> {
    pub fn is_disturbed(&self) -> bool {
        self.moment.timing.as_ref().is_some_and(Timing::is_disturbed)
    }

    /// Its time, or how many of a suite's tests failed.
    pub fn value(&self) -> Option<String> {
        let time = self.moment.timing.as_ref().map(|timing| milliseconds(timing.median_ms));
        time.or(self.moment.failures.map(|count| format!("{count} failing")))
    }

    /// What a reader must know beside its value.
    pub fn remarks(&self) -> Vec<String> {
        let remarks = [
            self.has_new_work.then(|| "other sizes or options".into()),
            self.has_new_winner
                .then(|| format!("new winner {}", describe(&self.moment.parameters))),
            self.is_disturbed().then(|| "disturbed".into()),
        ];
        remarks.into_iter().flatten().collect()
    }
}

/// The figure that a history follows, for each of its points.
pub enum Series {
    Milliseconds(Vec<Option<f64>>),
    FailingTests(Vec<Option<f64>>),
}

impl<'a> HistoryReport<'a> {
    pub fn of(timeline: &'a Timeline) -> Self {
        let mut latest = None::<&Moment>;
        let mut latest_timed = None::<&Moment>;
        let point = |(index, moment): (u32, &'a Moment)| {
            let before = (!moment.driver.is_empty()).then(|| latest.replace(moment));
            let has_new_driver =
                before.flatten().is_some_and(|earlier| earlier.has_other_driver_than(moment));
            let timed_before = moment.timing.as_ref().and_then(|_| latest_timed.replace(moment));
            let has_other_work = |old: &Moment| {
                !old.work.is_empty() && !moment.work.is_empty() && old.work != moment.work
            };
            Point {
                has_new_winner: timed_before.is_some_and(|old| old.parameters != moment.parameters),
                has_new_work: timed_before.is_some_and(has_other_work),
                moment,
                label: label(moment),
                status: match moment.status {
                    _ if moment.missed => "missed".into(),
                    Status::NotRun => "absent".into(),
                    status => status.to_string(),
                },
                is_first_bad: timeline.first_bad == Some(index),
                has_new_driver,
                starts_driver: index == 0 || has_new_driver || matches!(before, Some(None)),
            }
        };
        Self { timeline, points: (0..).zip(&timeline.moments).map(point).collect() }
    }

    pub fn needs_attention(&self) -> bool {
        self.timeline.first_bad.is_some()
    }

    /// The latest points, and the step from good to bad however long ago it was.
    pub fn excerpt(&self) -> impl Iterator<Item = &Point<'a>> {
        let is_shown = |index: &usize| {
            index + RECENT_POINTS >= self.points.len()
                || self.points[*index..].iter().take(2).any(|point| point.is_first_bad)
        };
        (0..self.points.len()).filter(is_shown).map(|index| &self.points[index])
    }

    /// A kernel's time, or how many of a suite's tests failed. A single test has neither.
    pub fn series(&self) -> Option<Series> {
        let values = |of: fn(&Moment) -> Option<f64>| {
            let values: Vec<_> = self.timeline.moments.iter().map(of).collect();
            values.iter().any(Option::is_some).then_some(values)
        };
        let times =
            values(|moment| Some(moment.timing.as_ref()?.median_ms)).map(Series::Milliseconds);
        times.or_else(|| values(|moment| Some(moment.failures? as f64)).map(Series::FailingTests))
    }
}

fn label(moment: &Moment) -> String {
    match moment.night.is_empty() {
        true => format!("job {}", moment.job.short()),
        false => moment.night.clone(),
    }
}
