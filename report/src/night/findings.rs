//! What one job of a night shows to be wrong.

use std::collections::HashSet;

use farm_model::text::count;
use farm_model::{
    Change, ChangeKind, ClassReport, DeviceId, Job, JobState, ProblemKind, RunJob, Status,
    SweepProblem, SweepRun, Verdict,
};
use itertools::Itertools;

use crate::diff::{JobStatuses, Past, TrialStatus};
use crate::lineage;
use crate::speed::{Step, Timed, describe_step};

/// One job of a night, with what came before it.
pub struct Findings<'a, E> {
    pub run: &'a SweepRun,
    pub own: &'a RunJob,
    pub job: &'a Job,
    pub statuses: &'a JobStatuses,
    pub past: &'a Past<'a, E>,
    /// The number of the night of each of those earlier jobs.
    pub nights: &'a [u64],
    pub changes: &'a [Change],
    /// This job's problems of the night before.
    pub known: Vec<&'a SweepProblem>,
    /// The sweep has been added again since then, so what it does not run may be gone for good.
    pub is_redefined: bool,
}

/// A class, and what it was in each earlier job.
pub(super) struct Line<'a> {
    pub class: &'a ClassReport,
    earlier: Vec<Option<&'a ClassReport>>,
}

impl Line<'_> {
    pub fn had(&self, problem: &SweepProblem) -> bool {
        let mut classes = self.earlier.iter().flatten().chain([&self.class]);
        self.class.has_device(&problem.device) || classes.any(|other| other.class == problem.class)
    }
}

impl<'a, E> Findings<'a, E> {
    pub fn problems(&self) -> Result<Vec<SweepProblem>, E> {
        let line = |class| Line {
            class,
            earlier: lineage::follow(self.job, class, None, &self.past.jobs),
        };
        let lines: Vec<_> = self.job.classes.iter().map(line).collect();
        let mut found = Vec::new();
        if lines.is_empty() {
            let known = self.known.iter().copied().find(|problem| problem.class.is_empty());
            let detail = format!("it could not start: {}", self.own.refusal);
            let new = SweepProblem { detail, ..self.blank(ProblemKind::Failing) };
            found.push(self.continuing(known, new));
        }
        for line in &lines {
            let mut own = self.of_trials(line)?;
            own.extend(self.of_class(line, own.is_empty()));
            own.extend(self.of_dropped_tests(line)?);
            let timed = Timed::all(self.job, line.class);
            own.extend(timed.filter_map(|timed| self.of_speed(line, timed)));
            found.extend(own);
        }
        let is_seen_again = |known: &SweepProblem| {
            let mut same = found.iter().filter(|new| new.id == known.id);
            same.any(|new| new.device == known.device || new.kind != ProblemKind::Slower)
        };
        let unseen = self.known.iter().filter(|known| !is_seen_again(known));
        let unseen: Vec<_> = unseen.filter_map(|known| self.what_is_left(known, &lines)).collect();
        Ok([unseen, found].concat())
    }

    fn blank(&self, kind: ProblemKind) -> SweepProblem {
        let name = self.own.entry.clone();
        let job = self.own.job.clone();
        SweepProblem { kind, name, job, since: self.run.number, ..SweepProblem::default() }
    }

    fn about(
        &self,
        class: &ClassReport,
        kind: ProblemKind,
        device: Option<&DeviceId>,
    ) -> SweepProblem {
        let device = device.filter(|device| !device.is_empty()).or(class.members.first()).cloned();
        SweepProblem {
            model: class.info.label(),
            class: class.class.clone(),
            device: device.unwrap_or_default(),
            ..self.blank(kind)
        }
    }

    fn continuing(&self, known: Option<&SweepProblem>, new: SweepProblem) -> SweepProblem {
        super::problems::continuing(known, new, self.run.number)
    }

    /// The device's own, before a twin's. A test's failure on one device alone is not its twin's.
    fn known_as(&self, line: &Line, new: &SweepProblem) -> Option<&'a SweepProblem> {
        let is_of_one_device = |problem: &SweepProblem| {
            problem.kind == ProblemKind::Failing
                && line.class.tests().is_some()
                && !problem.subject.is_empty()
                && problem.twin.is_none()
                && self.expects(&problem.device)
        };
        let alike = self.known.iter().filter(|problem| {
            (problem.kind, &problem.subject) == (new.kind, &new.subject)
                && line.had(problem)
                && (!is_of_one_device(problem) || new.devices().any(|own| *own == problem.device))
        });
        alike.min_by_key(|problem| problem.device != new.device).copied()
    }

    pub(super) fn is_away(&self, device: &DeviceId) -> bool {
        self.run.has_missed(device)
    }

    /// False for a device that has left the sweep.
    pub(super) fn expects(&self, device: &DeviceId) -> bool {
        self.is_away(device) || self.job.classes.iter().any(|class| class.has_device(device))
    }

    fn has_change(&self, class: &ClassReport, kind: ChangeKind, subject: &str) -> bool {
        let mut own = self.changes.iter().filter(|change| change.class == class.class);
        own.any(|change| change.kind == kind && change.subject == subject)
    }

    fn of_trials(&self, line: &Line) -> Result<Vec<SweepProblem>, E> {
        let mut found = Vec::new();
        for (name, now) in self.statuses.of(line.class) {
            if let Some(hidden) = self.hidden_failure(line, name, now) {
                found.push(hidden);
                continue;
            }
            let (kind, is_news) = match (now.verdict, now.status) {
                _ if now.is_told_by_subtest && now.status != Status::Skip => continue,
                (Some(Verdict::Regression), _) => (ProblemKind::Failing, None),
                (Some(Verdict::Improvement | Verdict::NeedlessSkip), _) => {
                    (ProblemKind::Outdated, None)
                }
                // A space may hold configurations that have never worked.
                (None, status) if status.is_failure() => {
                    (ProblemKind::Failing, Some(ChangeKind::NewFailure))
                }
                _ if now.is_skipped_unasked() => (ProblemKind::Absent, Some(ChangeKind::Absent)),
                _ => continue,
            };
            let detail = match kind {
                ProblemKind::Outdated => {
                    "it does better than the baseline says; run `farm baseline`".into()
                }
                _ => format!("{}: {}", now.status, now.detail).trim_end_matches(": ").into(),
            };
            let mut new = SweepProblem {
                subject: name.clone(),
                detail,
                trial: Some(now.trial),
                status: now.status,
                twin: now.twin.clone().filter(|_| kind == ProblemKind::Failing),
                ..self.about(line.class, kind, Some(&now.device))
            };
            let known = self.known_as(line, &new);
            let is_old = is_news.is_some_and(|change| !self.has_change(line.class, change, name));
            if known.is_none() && is_old {
                continue;
            }
            if let Some(known) =
                known.filter(|known| known.twin.is_some() && known.class == new.class)
            {
                let is_untried = |device: &&DeviceId| {
                    **device != new.device
                        && now.passed_on_twin.as_ref() != Some(*device)
                        && self.expects(device)
                };
                let untried = known.devices().find(is_untried).cloned();
                new.twin = new.twin.or(untried);
            }
            if known.is_none() && now.verdict == Some(Verdict::Regression) {
                new.since = self.failing_since(line, name, now)?;
            }
            found.push(self.continuing(known, new));
        }
        Ok(found)
    }

    /// A flake is no pass, and neither is a skip.
    fn hidden_failure(&self, line: &Line, name: &str, now: &TrialStatus) -> Option<SweepProblem> {
        if now.status != Status::Flake && !now.is_skipped_unasked() {
            return None;
        }
        let about = self.about(line.class, ProblemKind::Failing, Some(&now.device));
        let new = SweepProblem { subject: name.into(), trial: Some(now.trial), ..about };
        let known = self.known_as(line, &new)?;
        let (status, what) = match now.status {
            Status::Flake => (known.status, "passes only at times"),
            _ => (Status::Skip, "is skipped"),
        };
        let detail = format!("it used to fail, and now {what}: {}", now.detail);
        let device = known.device.clone();
        let twin = known.twin.clone();
        let detail = detail.trim_end_matches(": ").into();
        Some(self.continuing(Some(known), SweepProblem { detail, status, device, twin, ..new }))
    }

    /// Those that had a result the night before, and that the suite no longer lists.
    fn of_dropped_tests(&self, line: &Line) -> Result<Vec<SweepProblem>, E> {
        let is_listed = line.class.tests().is_some() && line.class.total.is_some();
        let Some(Some(old)) = line.earlier.last().filter(|_| {
            is_listed && !self.is_redefined && self.has_change(line.class, ChangeKind::Absent, "")
        }) else {
            return Ok(Vec::new());
        };
        let dropped = self.past.statuses(line.earlier.len() - 1)?.of(old).filter(|(name, old)| {
            old.parent.is_none()
                && line.class.total == Some(line.class.trials())
                && self.statuses.get(line.class, name).is_none()
                && !self.known.iter().any(|problem| problem.subject == **name && line.had(problem))
        });
        let problem = |(name, _): (&String, _)| {
            let about = self.about(line.class, ProblemKind::Absent, None);
            let detail = "the suite no longer lists it".into();
            self.continuing(None, SweepProblem { subject: name.clone(), detail, ..about })
        };
        Ok(dropped.map(problem).collect())
    }

    /// It may have failed before a baseline stopped expecting that, or before problems were kept.
    fn failing_since(&self, line: &Line, name: &str, now: &TrialStatus) -> Result<u64, E> {
        let mut since = self.run.number;
        for found in self.past.results(&line.earlier, name) {
            match found? {
                (at, old) if old.status.is_failure() => since = self.nights[at],
                (_, old) if old.is_from(&now.device) => break,
                _ => {}
            }
        }
        Ok(since)
    }

    /// Every cause of a class's failure must be a problem, or accepting the others would hide it.
    fn of_class(&self, line: &Line, has_no_other: bool) -> Option<SweepProblem> {
        let class = line.class;
        let unrun =
            class.tests().and_then(|tests| tests.verdicts.get(&Verdict::Missing.to_string()));
        let not_run = || self.statuses.of(class).filter(|(_, test)| test.status == Status::NotRun);
        let is_away =
            class.devices.is_empty() && class.members.iter().any(|device| self.is_away(device));
        let has_run_all_tests = class.tests().is_some() && class.total == Some(class.trials());
        let (kind, detail) = match unrun {
            _ if class.skipped => (ProblemKind::Absent, class.note.to_string()),
            _ if class.state != JobState::Failed => return None,
            Some(unrun) => {
                let first = not_run().min_by_key(|(_, test)| test.trial);
                let why = first.map_or(class.note.to_string(), |(_, test)| test.detail.clone());
                (ProblemKind::Absent, format!("{} did not run: {why}", count(*unrun, "test")))
            }
            None if is_away => (ProblemKind::Absent, class.note.to_string()),
            None if has_run_all_tests && !has_no_other => return None,
            None => (ProblemKind::Failing, class.note.to_string()),
        };
        // Of twins, one is named only if all the trouble was there.
        let mut places: HashSet<_> = not_run().map(|(_, test)| &test.device).collect();
        if places.iter().all(|device| device.is_empty()) {
            places = class.members.iter().collect();
        }
        let new = SweepProblem {
            detail: format!("{detail:.300}"),
            device: places.into_iter().exactly_one().ok().cloned().unwrap_or_default(),
            tests_not_run: unrun.copied().unwrap_or(0),
            ..self.about(class, kind, None)
        };
        let known = self.known_as(line, &new);
        let has_always_been_skipped =
            class.skipped && known.is_none() && !self.has_change(class, ChangeKind::Absent, "");
        (!has_always_been_skipped).then(|| self.continuing(known, new))
    }

    fn of_speed(&self, line: &Line, timed: Timed) -> Option<SweepProblem> {
        let about = |kind| SweepProblem {
            subject: timed.subject(),
            ..self.about(line.class, kind, timed.device())
        };
        let known = self.known_as(line, &about(ProblemKind::Slower));
        let trend =
            (timed.is_watched() || known.is_some()).then(|| timed.trend(&self.past.jobs))?;
        if timed.ranked.timing.is_disturbed() {
            let step = trend.new_step.filter(Step::is_slower)?;
            let detail = format!("{}, but {}", describe_step(&step), timed.ranked.timing.disturbed);
            let new = SweepProblem { detail, ..about(ProblemKind::Disturbed) };
            return Some(self.continuing(self.known_as(line, &new), new));
        }
        // The step may lie further back than the series reaches.
        let is_same_work = || !self.is_redefined || trend.has_past();
        let before_ms = known
            .and_then(|problem| problem.before_ms)
            .filter(|ms| is_same_work() && trend.is_above(*ms));
        let step = match before_ms {
            Some(from_ms) => Step { job: self.nights.len(), from_ms, to_ms: trend.level_ms()? },
            None => trend.lasting_slowdown()?,
        };
        let new = SweepProblem {
            detail: describe_step(&step),
            since: self.nights.get(step.job).copied().unwrap_or(self.run.number),
            before_ms: Some(step.from_ms),
            time_ms: Some(step.to_ms),
            ..about(ProblemKind::Slower)
        };
        Some(self.continuing(known, new))
    }
}
