//! One run of a sweep: whether it needs attention, what changed, and what each job found.

use farm_workload::model::{Delivery, JobState, RunState, SweepRun};
use farm_workload::text::count;

use crate::diff::DiffReport;

/// What a run's own record shows.
pub struct NightSummary<'a> {
    pub run: &'a SweepRun,
    /// `None` until it has been compared with an earlier night.
    pub diff: Option<DiffReport<'a>>,
}

impl<'a> NightSummary<'a> {
    pub fn of(run: &'a SweepRun) -> Self {
        Self { run, diff: run.diff.as_ref().map(DiffReport::of) }
    }

    /// Whether nothing needs anyone's attention.
    pub fn is_clean(&self) -> bool {
        self.run.state == RunState::Finished
            && self.run.note.is_empty()
            && self.run.absent.is_empty()
            && self.unsuccessful_jobs() == 0
            && !self.diff.as_ref().is_some_and(DiffReport::has_alarms)
    }

    /// The morning's answer in one word.
    pub fn verdict(&self) -> String {
        match self.run.state {
            RunState::Finished => if self.is_clean() { "clean" } else { "attention" }.into(),
            state => state.to_string(),
        }
    }

    /// The morning's answer in one line.
    pub fn headline(&self) -> String {
        let SweepRun { state, note, jobs, absent, .. } = self.run;
        if !self.run.has_results() {
            return format!("{state}: {note}").trim_end_matches(": ").into();
        }
        let unsuccessful = self.unsuccessful_jobs();
        let uncompared = if note.is_empty() { "first run" } else { "not compared" };
        let parts = [
            Some(self.diff.as_ref().map_or(uncompared.into(), DiffReport::summary)),
            (unsuccessful > 0)
                .then(|| format!("{unsuccessful} of {} jobs did not succeed", jobs.len())),
            (!absent.is_empty())
                .then(|| format!("{} absent", count(absent.len() as u64, "device"))),
            (*state == RunState::TimedOut).then(|| "cut short by its deadline".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    /// The night's name and its headline.
    pub fn title(&self) -> String {
        format!("{}: {}", self.run.night(), self.headline())
    }

    /// The webhook's latest try, once there has been one.
    pub fn delivery(&self) -> Option<&Delivery> {
        self.run.webhook.as_ref().filter(|delivery| delivery.tries > 0)
    }

    fn unsuccessful_jobs(&self) -> usize {
        self.run.jobs.iter().filter(|job| job.state != JobState::Succeeded).count()
    }
}
