//! What one job of a night shows to be wrong, and which earlier problems it shows to be over.

use farm_workload::model::{
    Change, ChangeKind, ClassReport, DeviceId, Job, JobState, Problem, ProblemKind, RunJob, Status,
    SweepRun, Verdict,
};
use farm_workload::text::count;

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
    pub known: Vec<&'a Problem>,
    /// The sweep has been added again since then, so what it does not run may be gone for good.
    pub is_redefined: bool,
}

/// A class, and what it was in each earlier job.
struct Line<'a> {
    class: &'a ClassReport,
    earlier: Vec<Option<&'a ClassReport>>,
}

impl Line<'_> {
    fn had(&self, problem: &Problem) -> bool {
        let mut classes = self.earlier.iter().flatten().chain([&self.class]);
        self.class.has_device(&problem.device) || classes.any(|it| it.class == problem.class)
    }
}

impl<'a, E> Findings<'a, E> {
    pub fn problems(&self) -> Result<Vec<Problem>, E> {
        let line = |class| Line {
            class,
            earlier: lineage::follow(self.job, class, None, &self.past.jobs),
        };
        let lines: Vec<_> = self.job.classes.iter().map(line).collect();
        let mut found = Vec::new();
        if lines.is_empty() {
            let known = self.known.iter().copied().find(|it| it.class.is_empty());
            let detail = format!("it could not start: {}", self.own.refusal);
            found.push(
                self.continuing(known, Problem { detail, ..self.blank(ProblemKind::Failing) }),
            );
        }
        for line in &lines {
            let mut own = self.of_trials(line)?;
            own.extend(self.of_class(line, own.is_empty()));
            own.extend(
                Timed::all(self.job, line.class).filter_map(|timed| self.of_speed(line, timed)),
            );
            found.extend(own);
        }
        let is_seen_again = |known: &Problem| {
            found.iter().any(|new| {
                new.id == known.id
                    && (new.device == known.device || new.kind != ProblemKind::Slower)
            })
        };
        let unseen =
            self.known.iter().filter(|known| !is_seen_again(known) && !self.is_over(known, &lines));
        let unseen: Vec<_> = unseen.map(|known| (*known).clone()).collect();
        Ok([unseen, found].concat())
    }

    fn blank(&self, kind: ProblemKind) -> Problem {
        let (name, job) = (self.own.entry.clone(), self.own.job.clone());
        Problem { kind, name, job, since: self.run.number, ..Problem::default() }
    }

    fn about(&self, class: &ClassReport, kind: ProblemKind, device: Option<&DeviceId>) -> Problem {
        let device = device.filter(|it| !it.is_empty()).or(class.members.first()).cloned();
        Problem {
            model: class.info.label(),
            class: class.class.clone(),
            device: device.unwrap_or_default(),
            ..self.blank(kind)
        }
    }

    fn continuing(&self, known: Option<&Problem>, new: Problem) -> Problem {
        super::problems::continuing(known, new, self.run.number)
    }

    /// The device's own, before a twin's.
    fn known_as(&self, line: &Line, new: &Problem) -> Option<&'a Problem> {
        let alike = self
            .known
            .iter()
            .filter(|it| (it.kind, &it.subject) == (new.kind, &new.subject) && line.had(it));
        alike.min_by_key(|it| it.device != new.device).copied()
    }

    fn has_change(&self, class: &ClassReport, kind: ChangeKind, subject: &str) -> bool {
        self.changes
            .iter()
            .any(|it| it.kind == kind && it.class == class.class && it.subject == subject)
    }

    fn of_trials(&self, line: &Line) -> Result<Vec<Problem>, E> {
        let mut found = Vec::new();
        for (name, now) in self.statuses.of(line.class) {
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
                (_, Status::Skip) if !now.detail.starts_with("listed in ") => {
                    (ProblemKind::Absent, Some(ChangeKind::Absent))
                }
                _ => continue,
            };
            let detail = match kind {
                ProblemKind::Outdated => {
                    "it does better than the baseline says; run `farm baseline`".into()
                }
                _ => format!("{}: {}", now.status, now.detail).trim_end_matches(": ").into(),
            };
            let (subject, trial, status) = (name.clone(), Some(now.trial), now.status);
            let mut new = Problem {
                subject,
                detail,
                trial,
                status,
                ..self.about(line.class, kind, Some(&now.device))
            };
            let known = self.known_as(line, &new);
            if known.is_none()
                && is_news.is_some_and(|change| !self.has_change(line.class, change, name))
            {
                continue;
            }
            if known.is_none() && now.verdict == Some(Verdict::Regression) {
                new.since = self.failing_since(line, name, now)?;
            }
            found.push(self.continuing(known, new));
        }
        Ok(found)
    }

    /// It may have failed before a baseline stopped expecting that, or before problems were kept.
    fn failing_since(&self, line: &Line, name: &str, now: &TrialStatus) -> Result<u64, E> {
        let mut since = self.run.number;
        for found in self.past.results(&line.earlier, name) {
            match found? {
                (at, old) if old.status.is_failure() => since = self.nights[at],
                (_, old) if old.device == now.device || old.device.is_empty() => break,
                _ => {}
            }
        }
        Ok(since)
    }

    /// Every cause of a class's failure must be a problem, or accepting the others would hide it.
    fn of_class(&self, line: &Line, has_no_other: bool) -> Option<Problem> {
        let class = line.class;
        let unrun =
            class.tests().and_then(|tests| tests.verdicts.get(&Verdict::Missing.to_string()));
        let (kind, detail) = match unrun {
            _ if class.skipped => (ProblemKind::Absent, class.note.clone()),
            _ if class.state != JobState::Failed => return None,
            Some(unrun) => {
                let first = self
                    .statuses
                    .of(class)
                    .filter(|(_, it)| it.status == Status::NotRun)
                    .min_by_key(|(_, it)| it.trial);
                let why = first.map_or(&class.note, |(_, it)| &it.detail);
                (ProblemKind::Absent, format!("{} did not run: {why}", count(*unrun, "test")))
            }
            None if class.tests().is_some()
                && class.total == Some(class.trials())
                && !has_no_other =>
            {
                return None;
            }
            None => (ProblemKind::Failing, class.note.clone()),
        };
        let new = Problem { detail: format!("{detail:.300}"), ..self.about(class, kind, None) };
        let known = self.known_as(line, &new);
        let has_always_been_skipped =
            class.skipped && known.is_none() && !self.has_change(class, ChangeKind::Absent, "");
        (!has_always_been_skipped).then(|| self.continuing(known, new))
    }

    fn of_speed(&self, line: &Line, timed: Timed) -> Option<Problem> {
        let about = |kind| Problem {
            subject: timed.subject(),
            ..self.about(line.class, kind, timed.device())
        };
        let known = self.known_as(line, &about(ProblemKind::Slower));
        let trend =
            (timed.is_watched() || known.is_some()).then(|| timed.trend(&self.past.jobs))?;
        if timed.ranked.timing.is_disturbed() {
            let step = trend.new_step.filter(Step::is_slower)?;
            let detail = format!("{}, but {}", describe_step(&step), timed.ranked.timing.disturbed);
            let new = Problem { detail, ..about(ProblemKind::Disturbed) };
            return Some(self.continuing(self.known_as(line, &new), new));
        }
        // The step may lie further back than the series reaches.
        let is_same_work = || !self.is_redefined || trend.has_past();
        let before_ms =
            known.and_then(|it| it.before_ms).filter(|ms| is_same_work() && trend.is_above(*ms));
        let step = match (before_ms, trend.lasting_slowdown()) {
            (Some(from_ms), _) => {
                Step { job: self.nights.len(), from_ms, to_ms: trend.level_ms()? }
            }
            (None, lasting) => lasting?,
        };
        let new = Problem {
            detail: describe_step(&step),
            since: self.nights.get(step.job).copied().unwrap_or(self.run.number),
            before_ms: Some(step.from_ms),
            time_ms: Some(step.to_ms),
            ..about(ProblemKind::Slower)
        };
        Some(self.continuing(known, new))
    }

    /// For a problem that tonight's results do not show. It is over only if they could have.
    fn is_over(&self, known: &Problem, lines: &[Line]) -> bool {
        let is_away = self.run.absent.iter().any(|absence| absence.device == known.device);
        let home = lines.iter().find(|line| line.class.has_device(&known.device));
        let Some(Line { class, .. }) = home.or_else(|| lines.iter().find(|line| line.had(known)))
        else {
            return !is_away && !lines.is_empty();
        };
        if !class.has_run() && !class.skipped {
            return false;
        }
        let is_whole = class.state != JobState::Cancelled;
        let ran_elsewhere = |device: Option<&DeviceId>| {
            device.is_some_and(|it| *it != known.device)
                && (is_away || home.is_some() && class.class == known.class)
        };
        match known.kind {
            _ if known.subject.is_empty() => is_whole,
            ProblemKind::Slower | ProblemKind::Disturbed => {
                match Timed::all(self.job, class).find(|timed| timed.subject() == known.subject) {
                    Some(_) if known.kind == ProblemKind::Disturbed => true,
                    Some(timed) => {
                        !timed.ranked.timing.is_disturbed() && !ran_elsewhere(timed.device())
                    }
                    None => self.is_redefined && is_whole || known.kind == ProblemKind::Disturbed,
                }
            }
            ProblemKind::Failing | ProblemKind::Absent | ProblemKind::Outdated => match self
                .statuses
                .get(class, &known.subject)
            {
                None => {
                    // A test that crashes has no subtests to tell of.
                    let parent = known
                        .subject
                        .rsplit_once('@')
                        .and_then(|(test, _)| self.statuses.get(class, test));
                    let is_hidden = parent.is_some_and(|it| {
                        !matches!(it.status, Status::Pass | Status::Fail | Status::Skip)
                    });
                    is_whole && !is_hidden && (class.tests().is_some() || self.is_redefined)
                }
                Some(now)
                    if now.status == Status::NotRun || now.verdict == Some(Verdict::Flake) =>
                {
                    false
                }
                Some(now) if now.verdict.is_none() && now.status == Status::Flake => false,
                Some(now) if now.status == Status::Pass && known.kind == ProblemKind::Failing => {
                    now.device == known.device || !is_away && home.is_none()
                }
                Some(_) => true,
            },
        }
    }
}
