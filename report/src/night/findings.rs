//! What one job of a night shows to be wrong.

use std::collections::HashSet;

use farm_model::text::count;
use farm_model::{
    Change, ChangeKind, ClassReport, DeviceId, Job, JobState, ProblemKind, Reason, RunJob, Status,
    SweepProblem, SweepRun, Verdict, is_same_subject,
};
use itertools::Itertools;

use crate::diff::{JobStatuses, Past, TrialStatus};
use crate::lineage;
use crate::speed::{Step, Timed, describe_step};

/// One disturbed time may be this many times another of the same kernel.
const DISTURBED_MARGIN: f64 = 1.5;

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
        let line = |class: &'a ClassReport| Line {
            class,
            earlier: lineage::follow(self.job, class, None, &self.past.jobs),
        };
        let lines: Vec<_> = self.job.classes.iter().map(line).collect();
        let mut found = Vec::new();
        if lines.is_empty() && !self.has_missed_devices() {
            let known = self.known.iter().copied().find(|problem| problem.class.is_empty());
            let detail = format!("it could not start: {}", self.own.refusal);
            let causes = vec![Reason::from(&*self.own.refusal).cause().digest()];
            let new = SweepProblem { detail, causes, ..self.blank(ProblemKind::Failing) };
            found.push(self.continuing(known, new));
        }
        for line in &lines {
            let mut own = self.of_trials(line)?;
            own.extend(self.of_class(line, own.is_empty()));
            own.extend(self.of_dropped_tests(line)?);
            own.extend(self.of_speeds(line));
            for problem in &mut own {
                problem.is_in_diff = self.is_in_diff(line.class, problem);
            }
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

    /// Whether a part of the job had no device to run on.
    pub fn has_missed_devices(&self) -> bool {
        let mut latest = self.past.jobs.iter().rev().map(|job| &job.classes);
        match (&self.job.classes[..], latest.find(|classes| !classes.is_empty())) {
            ([], Some(classes)) => classes.iter().all(|class| self.is_all_away(class)),
            (classes, _) => classes.iter().any(|class| self.was_left_without_devices(class)),
        }
    }

    /// Whether a change only follows from the absence of devices, which is a change of its own.
    pub fn follows_from_absence(&self, change: &Change) -> bool {
        let jobs = self.past.jobs.last().into_iter().chain([&self.job]);
        let mut classes = jobs.flat_map(|job| &job.classes);
        change.kind == ChangeKind::Absent
            && change.subject.is_empty()
            && classes.any(|class| class.class == change.class && self.is_all_away(class))
    }

    fn is_all_away(&self, class: &ClassReport) -> bool {
        class.names_all_members() && class.members.iter().all(|device| self.is_away(device))
    }

    pub(super) fn was_left_without_devices(&self, class: &ClassReport) -> bool {
        let is_cut_short = class.devices.is_empty() || tests_not_run(class).is_some();
        class.state == JobState::Failed && is_cut_short && self.is_all_away(class)
    }

    fn is_in_diff(&self, class: &ClassReport, problem: &SweepProblem) -> bool {
        let kind = match problem.kind {
            ProblemKind::Failing => ChangeKind::NewFailure,
            ProblemKind::Slower => ChangeKind::Slower,
            ProblemKind::Absent => ChangeKind::Absent,
            ProblemKind::Outdated | ProblemKind::Disturbed => return false,
        };
        self.has_change(class, kind, &problem.subject)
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
            problem.kind == new.kind
                && is_same_subject(&problem.subject, &new.subject)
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
                causes: Vec::from_iter(now.cause.clone()),
                twin: now.twin.clone().filter(|_| kind == ProblemKind::Failing),
                ..self.about(line.class, kind, Some(&now.device))
            };
            let known = self.known_as(line, &new);
            let is_old = is_news.is_some_and(|change| !self.has_change(line.class, change, name));
            if known.is_none() && is_old && !self.may_be_newly_skipped(line, name, now)? {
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

    /// Once the night before is deleted, a test that has ever passed may have passed then.
    fn may_be_newly_skipped(&self, line: &Line, name: &str, now: &TrialStatus) -> Result<bool, E> {
        let is_lost = self.past.jobs.last().is_some_and(|job| job.pruned || job.classes.is_empty());
        if !is_lost || now.status != Status::Skip {
            return Ok(false);
        }
        let results = self.past.results(&line.earlier, name);
        results.process_results(|mut results| results.any(|(_, old)| old.status == Status::Pass))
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
        let causes = known.causes.clone();
        let detail = detail.trim_end_matches(": ").into();
        let new = SweepProblem { detail, status, device, twin, causes, ..new };
        Some(self.continuing(Some(known), new))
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
        let unrun = tests_not_run(class);
        let not_run = || self.statuses.of(class).filter(|(_, test)| test.status == Status::NotRun);
        let is_away =
            class.devices.is_empty() && class.members.iter().any(|device| self.is_away(device));
        let has_run_all_tests = class.tests().is_some() && class.total == Some(class.trials());
        let (kind, detail) = match unrun {
            _ if class.skipped => (ProblemKind::Absent, class.note.to_string()),
            _ if class.state != JobState::Failed || self.was_left_without_devices(class) => {
                return None;
            }
            Some(unrun) => {
                let first = not_run().min_by_key(|(_, test)| test.trial);
                let why = first.map_or(class.note.to_string(), |(_, test)| test.detail.clone());
                (ProblemKind::Absent, format!("{} did not run: {why}", count(unrun, "test")))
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
        // A configuration that has never passed is no problem by itself, so its cause counts here.
        let configurations = self.statuses.of(class).filter(|(_, own)| own.verdict.is_none());
        let causes = configurations.filter_map(|(_, own)| own.cause.clone());
        let causes = causes.chain([class.note.cause().digest()]);
        let new = SweepProblem {
            detail: format!("{detail:.300}"),
            device: places.into_iter().exactly_one().ok().cloned().unwrap_or_default(),
            tests_not_run: unrun.unwrap_or(0),
            causes: causes.filter(|_| kind == ProblemKind::Failing).sorted().dedup().collect(),
            ..self.about(class, kind, None)
        };
        let known = self.known_as(line, &new);
        let has_always_been_skipped =
            class.skipped && known.is_none() && !self.has_change(class, ChangeKind::Absent, "");
        (!has_always_been_skipped).then(|| self.continuing(known, new))
    }

    fn of_speeds(&self, line: &Line<'a>) -> Vec<SweepProblem> {
        let followed = Timed::followed(self.job, line.class, &self.past.jobs);
        let has_problem = |timed: &Timed| {
            let subject = timed.subject();
            self.known.iter().any(|known| is_same_subject(&known.subject, &subject))
                && followed.iter().all(|other| other.subject() != subject)
        };
        let others = Timed::all(self.job, line.class).filter(has_problem);
        let all = followed.iter().copied().chain(others);
        all.filter_map(|timed| self.of_speed(line, timed)).collect()
    }

    fn of_speed(&self, line: &Line, timed: Timed<'a>) -> Option<SweepProblem> {
        let timing = &timed.ranked.timing;
        let about = |kind| SweepProblem {
            subject: timed.subject(),
            ..self.about(line.class, kind, timed.device())
        };
        let known = self.known_as(line, &about(ProblemKind::Slower));
        let trend = timed.trend(&self.past.jobs);
        // The step may lie further back than the series reaches.
        let is_same_work = || !self.is_redefined || trend.has_past();
        let before_ms = known
            .and_then(|problem| problem.before_ms)
            .filter(|ms| is_same_work() && trend.is_above(*ms));
        let (kind, step) = match before_ms {
            _ if !trend.counts_latest() => (ProblemKind::Disturbed, trend.doubtful_slowdown()?),
            Some(from_ms) => {
                let job = self.nights.len();
                (ProblemKind::Slower, Step { job, from_ms, to_ms: trend.level_ms()? })
            }
            None => {
                let step = trend.lasting_slowdown().or(trend.new_step.filter(Step::is_slower));
                (ProblemKind::Slower, step?)
            }
        };
        let known = self.known_as(line, &about(kind));
        if known.is_none() && !timed.tells_of(&step, &self.past.jobs) {
            return None;
        }
        let mut new = SweepProblem {
            detail: describe_step(&step),
            since: self.nights.get(step.job).copied().unwrap_or(self.run.number),
            before_ms: Some(step.from_ms),
            time_ms: Some(step.to_ms),
            least_time_ms: trend.least_level_ms(),
            ..about(kind)
        };
        if timing.is_disturbed() {
            let step = Step { to_ms: timing.median_ms, ..step };
            let how = if kind == ProblemKind::Slower { "which is far beyond" } else { "but with" };
            new.detail =
                format!("{}, {how} a disturbance: {}", describe_step(&step), timing.disturbed);
            new.time_ms = Some(timing.median_ms);
            new.least_time_ms = Some(timing.median_ms / DISTURBED_MARGIN);
        }
        Some(self.continuing(known, new))
    }
}

fn tests_not_run(class: &ClassReport) -> Option<u64> {
    class.tests()?.verdicts.get(&Verdict::Missing.to_string()).copied()
}
