//! One run of a sweep: whether it needs attention, what changed, and what each job found.

mod endings;
mod findings;
mod markdown;
pub mod problems;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use farm_model::text::count;
use farm_model::{
    Absence, ChangeKind, ClassReport, Delivery, Job, JobState, ProblemKind, RunJob, RunState,
    SweepProblem, SweepRun,
};
use itertools::Itertools;

pub use self::findings::Findings;
use crate::diff::DiffReport;
use crate::job::result_line;

/// The kinds of change that are counted at the top of a night, and what one and several are called there.
const COUNTED: [(ChangeKind, [&str; 2]); 6] = [
    (ChangeKind::NewFailure, ["new failure", "new failures"]),
    (ChangeKind::Slower, ["slower"; 2]),
    (ChangeKind::Flake, ["flake", "flakes"]),
    (ChangeKind::Fixed, ["fixed"; 2]),
    (ChangeKind::Faster, ["faster"; 2]),
    (ChangeKind::Absent, ["device absent", "devices absent"]),
];

/// A run, with what each of its jobs found.
pub struct NightReport {
    pub run: SweepRun,
    pub rows: Vec<JobRow>,
}

/// One job on one device class, or a job that could not start.
pub struct JobRow {
    pub job: RunJob,
    pub device: String,
    pub driver: String,
    /// Of the job there, or that the device was absent.
    pub state: String,
    pub result: String,
}

/// One of the figures at the top of a night.
pub struct Total {
    pub kind: ChangeKind,
    pub label: &'static str,
    pub count: u64,
}

impl NightReport {
    /// `find_job` gives `None` for one that never started.
    pub fn new<E>(
        run: SweepRun,
        find_job: impl Fn(&RunJob) -> Result<Option<Job>, E>,
    ) -> Result<Self, E> {
        let mut rows = Vec::new();
        for own in &run.jobs {
            let classes = find_job(own)?.map(|job| job.classes).unwrap_or_default();
            if classes.is_empty() {
                rows.push(JobRow::refused(own));
            }
            rows.extend(classes.iter().map(|class| JobRow::of(&run, own, class)));
        }
        Ok(Self { run, rows })
    }

    pub fn summary(&self) -> NightSummary<'_> {
        NightSummary::of(&self.run)
    }
}

impl JobRow {
    fn of(run: &SweepRun, job: &RunJob, class: &ClassReport) -> Self {
        let is_absent = class.devices.is_empty()
            && class.state != JobState::Running
            && class.members.iter().all(|device| run.has_missed(device))
            && !run.absent.is_empty();
        let mut result = result_line(class);
        if class.state == JobState::Cancelled && run.state == RunState::TimedOut {
            let when = if class.devices.is_empty() { "before its turn" } else { "before its end" };
            let both = format!("{result}; the night's deadline came {when}");
            result = both.trim_start_matches("; ").into();
        }
        Self {
            job: job.clone(),
            device: class.label(),
            driver: class.info.driver_label(),
            state: match () {
                () if class.skipped => "skipped".into(),
                () if is_absent => "absent".into(),
                () => class.state.to_string(),
            },
            result,
        }
    }

    fn refused(job: &RunJob) -> Self {
        let state = job.state.to_string();
        let result = job.refusal.clone();
        Self { job: job.clone(), device: String::new(), driver: String::new(), state, result }
    }
}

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
            && self.absent_devices() == 0
            && self.run.unlisted_problems == 0
            && !self.run.problems.iter().any(SweepProblem::needs_attention)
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
        let SweepRun { state, note, jobs, .. } = self.run;
        if !self.run.has_results() {
            return format!("{state}: {note}").trim_end_matches(": ").into();
        }
        let unsuccessful = self.unsuccessful_jobs();
        let parts = [
            self.changes(),
            self.lasting_problems(),
            (unsuccessful > 0)
                .then(|| format!("{unsuccessful} of {} jobs did not succeed", jobs.len())),
            self.absences(),
            (*state == RunState::TimedOut).then(|| "cut short by its deadline".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    /// The headline, for beside the verdict, which it then does not repeat.
    pub fn explanation(&self) -> String {
        if self.run.has_results() { self.headline() } else { self.run.note.clone() }
    }

    /// What has been decided since it ended, which leaves its verdict as it is.
    pub fn later_note(&self) -> Option<String> {
        let decisions = self.run.problems.iter().filter_map(|problem| problem.later.as_ref());
        let counts = decisions.counts_by(|later| later.is_taken_back);
        let part = |(is_taken_back, n): (bool, usize)| match is_taken_back {
            true => format!("{} taken back", count(n as u64, "acceptance")),
            false => format!("{} accepted", count(n as u64, "problem")),
        };
        let parts = counts.into_iter().sorted().map(part).join(" and ");
        (!parts.is_empty()).then(|| format!("Later: {parts}, which counts from the next night."))
    }

    /// The verdict and its reasons, for a list of nights or a message.
    pub fn line(&self) -> String {
        match self.explanation() {
            explanation if explanation.is_empty() => self.verdict(),
            explanation => format!("{} ({explanation})", self.verdict()),
        }
    }

    /// Those that no problem tells of, as in a night that is still running.
    pub fn other_absences(&self) -> impl Iterator<Item = &'a Absence> {
        let problems = self.device_problems();
        let absent = self.run.absent.iter();
        absent.filter(move |absence| problems.clone().all(|known| known.device != absence.device))
    }

    /// The night's name and its headline.
    pub fn title(&self) -> String {
        format!("{}: {}", self.run.night(), self.headline())
    }

    /// None for a night that did not run.
    pub fn totals(&self) -> Vec<Total> {
        if !self.run.has_results() {
            return Vec::new();
        }
        let total = |(kind, labels): (ChangeKind, [&'static str; 2])| {
            let changes = self.diff.as_ref().and_then(|diff| diff.counts.get(&kind).copied());
            let count = if kind == ChangeKind::Absent {
                self.run.absent.len() as u64
            } else {
                changes.unwrap_or(0)
            };
            Total { kind, label: labels[usize::from(count != 1)], count }
        };
        COUNTED.map(total).into()
    }

    /// The webhook's latest try, once there has been one.
    pub fn delivery(&self) -> Option<&Delivery> {
        self.run.webhook.as_ref().filter(|delivery| delivery.tries > 0)
    }

    /// Without the devices that are absent, which the headline counts once, by themselves.
    fn changes(&self) -> Option<String> {
        let Some(mut diff) = self.diff.clone() else {
            return Some(
                if self.run.note.is_empty() { "first run" } else { "not compared" }.into(),
            );
        };
        let devices = self.run.absent.iter().filter(|absence| absence.is_new).count() as u64;
        diff.counts.entry(ChangeKind::Absent).and_modify(|n| *n = n.saturating_sub(devices));
        diff.counts.retain(|_, n| *n > 0);
        (devices == 0 || !diff.counts.is_empty() || diff.has_alarms()).then(|| diff.summary())
    }

    fn absences(&self) -> Option<String> {
        let all = self.run.absent.len() as u64;
        let accepted = match all - self.absent_devices() {
            0 => String::new(),
            accepted if accepted == all => ", accepted".into(),
            accepted => format!(", {accepted} of them accepted"),
        };
        (all > 0).then(|| format!("{} absent{accepted}", count(all, "device")))
    }

    fn device_problems(&self) -> impl Iterator<Item = &'a SweepProblem> + Clone + use<'a> {
        self.run.problems.iter().filter(|problem| problem.name.is_empty())
    }

    /// Those that began on an earlier night, or that no change or failed job tells of.
    fn lasting_problems(&self) -> Option<String> {
        let of_jobs = self.run.problems.iter().filter(|problem| !problem.name.is_empty());
        let mut counts = BTreeMap::<_, u64>::new();
        for problem in of_jobs {
            let words = match problem.kind {
                _ if problem.is_accepted() => (5, "accepted"),
                ProblemKind::Disturbed => (4, "not timed undisturbed"),
                _ if problem.is_in_diff || problem.since == self.run.number => continue,
                ProblemKind::Slower if problem.nights_seen == 1 && self.has_new_slowdown() => {
                    continue;
                }
                ProblemKind::Failing => (0, "still failing"),
                ProblemKind::Slower => (1, "still slower"),
                ProblemKind::Absent => (2, "still not run"),
                ProblemKind::Outdated => (3, "still better than the baseline"),
            };
            *counts.entry(words).or_default() += 1;
        }
        let parts = counts.iter().map(|((_, words), count)| format!("{count} {words}")).join(", ");
        (!parts.is_empty()).then_some(parts)
    }

    fn has_new_slowdown(&self) -> bool {
        self.diff.as_ref().is_some_and(|diff| diff.counts.contains_key(&ChangeKind::Slower))
    }

    /// Without those whose absence is accepted.
    fn absent_devices(&self) -> u64 {
        let accepted = self.device_problems().filter(|problem| problem.is_accepted());
        self.run.absent.len().saturating_sub(accepted.count()) as u64
    }

    /// Without those that have failed only for accepted reasons, or for want of a device.
    fn unsuccessful_jobs(&self) -> usize {
        let is_accepted = |job: &RunJob| {
            let mut own =
                self.run.problems.iter().filter(|problem| problem.name == job.entry).peekable();
            job.state == JobState::Failed
                && (own.peek().is_some() || job.missed_devices)
                && !own.any(SweepProblem::needs_attention)
        };
        let jobs = self.run.jobs.iter();
        jobs.filter(|job| job.state != JobState::Succeeded && !is_accepted(job)).count()
    }
}
