//! The changes from earlier jobs to a later one.

use std::collections::BTreeSet;

use farm_model::text::count;
use farm_model::{
    Change, ChangeKind, CircumstanceKind, ClassReport, Coverage, DeviceId, Job, JobState,
    OmissionCause, Status, Verdict,
};
use itertools::Itertools;

use super::coverage::{ClassCoverage, Side, Unit};
use super::statuses::{JobStatuses, Past, TrialStatus};
use crate::lineage;
use crate::speed::{Timed, describe_step};

/// What the latest earlier job is to the later one.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    /// The same job of a sweep. Times are judged from the whole series.
    EarlierNight,
    /// It should have had the same tests and devices.
    EarlierJob,
    /// It asked for other tests or devices, so what the later job lacks is no news.
    OtherRequest,
}

#[derive(Default)]
pub struct Comparison {
    pub changes: Vec<Change>,
    /// What was cancelled before it could be compared.
    pub unfinished: Vec<String>,
    pub coverage: Coverage,
}

impl Comparison {
    pub fn extend(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.unfinished.extend(other.unfinished);
        self.coverage.extend(other.coverage);
    }
}

/// Each test is held against its own last result on that hardware, however long ago that was.
pub fn compare<E>(
    name: &str,
    past: &Past<E>,
    (job, statuses): (&Job, &JobStatuses),
    relation: Relation,
) -> Result<Comparison, E> {
    let mut found = Comparison::default();
    let before = past.jobs.last().map_or(&[][..], |job| &job.classes);
    for gone in before.iter().filter(|old| old.has_run() && !lineage::lives_on(old, before, job)) {
        if relation == Relation::OtherRequest {
            let mut coverage = ClassCoverage { all: &mut found.coverage, name, class: gone };
            let detail = "the later job was not for this device".into();
            coverage.omit_class(OmissionCause::NoLaterResult, detail);
        } else {
            let detail = "it ran before, and not now".into();
            let blank = about(name, job, gone);
            found.changes.push(Change { kind: ChangeKind::Absent, detail, ..blank });
        }
    }
    for side in past.jobs.last().copied().into_iter().chain([job]) {
        let running = side.classes.iter().filter(|class| !class.state.is_finished());
        found.coverage.running.extend(running.map(|class| {
            format!("job {} is still {} on {}", side.id.short(), side.state, class.label())
        }));
    }
    for class in &job.classes {
        if class.state == JobState::Cancelled {
            found.unfinished.push(format!("{name} on {}", class.label()));
        }
        let earlier = lineage::follow(job, class, None, &past.jobs);
        let former = former(&past.jobs, &earlier);
        let context = former.map_or(Vec::new(), |(_, former)| context(former, class));
        let comparer = ClassComparer {
            past,
            job,
            class,
            statuses,
            relation,
            earlier,
            blank: Change { context, ..about(name, job, class) },
            changes: &mut found.changes,
            coverage: ClassCoverage { all: &mut found.coverage, name, class },
        };
        comparer.run()?;
    }
    Ok(found)
}

fn about(name: &str, job: &Job, class: &ClassReport) -> Change {
    Change {
        name: name.into(),
        device: class.label(),
        class: class.class.clone(),
        job: job.id.clone(),
        ..Change::default()
    }
}

/// The latest of a class's earlier selves that has run, with its job.
fn former<'a>(
    jobs: &[&'a Job],
    classes: &[Option<&'a ClassReport>],
) -> Option<(&'a Job, &'a ClassReport)> {
    let mut newest_first = jobs.iter().zip(classes).rev();
    newest_first.find_map(|(job, class)| Some((*job, class.filter(|class| class.has_run())?)))
}

/// Holds one class of the later job against its past.
struct ClassComparer<'a, 'p, E> {
    past: &'a Past<'p, E>,
    job: &'a Job,
    class: &'a ClassReport,
    statuses: &'a JobStatuses,
    relation: Relation,
    /// What the class was in each earlier job.
    earlier: Vec<Option<&'a ClassReport>>,
    /// What all of its changes have in common.
    blank: Change,
    changes: &'a mut Vec<Change>,
    coverage: ClassCoverage<'a>,
}

impl<'a, E> ClassComparer<'a, '_, E> {
    fn run(mut self) -> Result<(), E> {
        let former = former(&self.past.jobs, &self.earlier);
        let latest = self.earlier.last().copied().flatten().filter(|old| old.has_run());
        if !self.class.has_run() {
            self.note_that_nothing_ran(latest.is_some());
            return Ok(());
        }
        self.compare_drivers(former.map(|(_, old)| old));
        let own = (self.job, self.class);
        if let Some((other, _)) = former.filter(|old| !lineage::is_same_kernel(*old, own)) {
            let detail = format!("`{}` and `{}` are different kernels", other.name, self.job.name);
            self.coverage.omit_class(OmissionCause::OtherKernel, detail);
            return Ok(());
        }
        if let Some(old) = latest {
            self.find_lost_tests(old)?;
            self.coverage.omit_lost_times(self.job, old);
        }
        self.compare_statuses()?;
        self.compare_times();
        Ok(())
    }

    fn note(&mut self, kind: ChangeKind, detail: String) {
        self.changes.push(Change { kind, detail, ..self.blank.clone() });
    }

    /// Whether it should have every result that the latest earlier job has.
    fn should_be_whole(&self) -> bool {
        let has_run_to_its_end = matches!(self.class.state, JobState::Succeeded | JobState::Failed);
        has_run_to_its_end && self.relation != Relation::OtherRequest
    }

    fn note_that_nothing_ran(&mut self, has_run_before: bool) {
        let note = &self.class.note;
        let detail = format!("nothing ran: {note}");
        if has_run_before && self.should_be_whole() {
            // A broken reference is a failure, though it leaves every trial not run.
            let is_failure = note.has(CircumstanceKind::ReferenceFailed);
            self.note(if is_failure { ChangeKind::NewFailure } else { ChangeKind::Absent }, detail);
        } else {
            let detail = detail.trim_end_matches(": ").into();
            self.coverage.omit_class(OmissionCause::NoLaterResult, detail);
        }
    }

    fn compare_drivers(&mut self, former: Option<&ClassReport>) {
        let class = self.class;
        let before = self.past.jobs.last().map_or(&[][..], |job| &job.classes);
        let is_other = |old: &ClassReport| {
            old.info.has_other_driver_than(&class.info) || old.info.label() != class.info.label()
        };
        let has_joined = |old: &ClassReport| is_other(old) && lineage::share_a_device(old, class);
        let kind = match former {
            // It is the job that is new.
            None if self.past.jobs.is_empty() => return,
            None => ChangeKind::NewDevice,
            Some(old) if is_other(old) || before.iter().any(has_joined) => ChangeKind::NewDriver,
            Some(_) => return,
        };
        self.note(kind, format!("driver {}", class.info.driver_label()));
    }

    /// A search is free to try other configurations, but a test that is gone is news.
    fn find_lost_tests(&mut self, old: &ClassReport) -> Result<(), E> {
        if self.class.tests().is_none() {
            return Ok(());
        }
        let was = self.past.statuses(self.past.jobs.len() - 1)?.of(old);
        let had_result =
            was.filter(|(_, old)| old.parent.is_none() && old.status != Status::NotRun);
        let is_lost = |test: &&str| {
            self.statuses.get(self.class, test).is_none_or(|new| new.status == Status::NotRun)
        };
        let lost: BTreeSet<_> = had_result.map(|(test, _)| &**test).filter(is_lost).collect();
        match lost.first() {
            // Fuzzing lets go of a finding that has long been fixed.
            Some(first) if self.should_be_whole() && self.class.fuzzing().is_none() => {
                let tests = count(lost.len() as u64, "test");
                let such_as = if lost.len() > 1 { "such as " } else { "" };
                let detail = format!("{tests} with no result now: {such_as}{first}");
                self.note(ChangeKind::Absent, detail);
            }
            _ => self.coverage.omit_results(Unit::Test, lost, Side::Later),
        }
        Ok(())
    }

    fn compare_statuses(&mut self) -> Result<(), E> {
        let unit = if self.class.tests().is_some() { Unit::Test } else { Unit::Configuration };
        let [mut without_past, mut no_longer_run] = [BTreeSet::new(), BTreeSet::new()];
        for (test, new) in self.statuses.of(self.class) {
            let last = self.last_result(test, new)?;
            match last {
                _ if new.parent.is_some() || new.status == Status::NotRun => {}
                // A skip says nothing of the answer. After a pass, it is a change of its own.
                Some((_, old)) if new.status == Status::Skip && old.status != Status::Pass => {
                    no_longer_run.extend(old.status.is_failure().then_some(&**test));
                }
                Some((at, _)) => self.coverage.compared(unit, at + 1 < self.earlier.len()),
                None => _ = without_past.insert(&**test),
            }
            let old = last.map(|(_, old)| old);
            let Some(kind) = self.status_change(test, old, new)? else { continue };
            // A subtest is news only where its test has not said the same already.
            if self.change_of_parent(new)? != Some(kind) {
                let old = old.map_or("no result".into(), |old| old.status.to_string());
                let detail =
                    format!("{old} → {}: {}", new.status, new.detail).trim_end_matches(": ").into();
                let subject = test.clone();
                let trial = Some(new.trial);
                self.changes.push(Change { kind, subject, detail, trial, ..self.blank.clone() });
            }
        }
        self.coverage.omit_results(unit, without_past, Side::Earlier);
        self.coverage.omit_results(unit, no_longer_run, Side::Later);
        Ok(())
    }

    /// With the index of its job.
    fn last_result(
        &self,
        name: &str,
        new: &TrialStatus,
    ) -> Result<Option<(usize, &'a TrialStatus)>, E> {
        // Searches and subtests come and go, so only a fault in one is worth reading further back.
        let is_whole_test = new.verdict.is_some() && new.parent.is_none();
        let classes = &self.earlier;
        let latest = classes.iter().rposition(|class| class.is_some_and(ClassReport::has_run));
        let only_latest = latest.filter(|_| !is_whole_test && !new.status.is_failure());
        let only_latest = only_latest.map(|at| [vec![None; at], vec![classes[at]]].concat());
        self.past.results(only_latest.as_deref().unwrap_or(classes), name).next().transpose()
    }

    fn change_of_parent(&self, subtest: &TrialStatus) -> Result<Option<ChangeKind>, E> {
        let Some(name) = &subtest.parent else { return Ok(None) };
        let Some(parent) = self.statuses.get(self.class, name) else { return Ok(None) };
        self.status_change(name, self.last_result(name, parent)?.map(|(_, old)| old), parent)
    }

    fn status_change(
        &self,
        name: &str,
        old: Option<&TrialStatus>,
        new: &TrialStatus,
    ) -> Result<Option<ChangeKind>, E> {
        let has_passed_where_it_failed = |old: &TrialStatus| {
            new.devices().any(|device| old.is_from(device))
                && old.devices().all(|device| new.is_from(device) || !self.class.has_device(device))
        };
        Ok(match (old, new.status) {
            (old, Status::Flake) if old.is_none_or(|old| old.status != Status::Flake) => {
                Some(ChangeKind::Flake)
            }
            (Some(old), now) if now.is_failure() && !old.status.is_failure() => {
                (!self.has_been_failing(name, &new.device)?).then_some(ChangeKind::NewFailure)
            }
            (None, now) if now.is_failure() && new.verdict == Some(Verdict::Regression) => {
                Some(ChangeKind::NewFailure)
            }
            (Some(old), Status::Pass) if old.status.is_failure() => {
                has_passed_where_it_failed(old).then_some(ChangeKind::Fixed)
            }
            (Some(old), Status::Skip) if old.status == Status::Pass => Some(ChangeKind::Absent),
            _ => None,
        })
    }

    /// Neither a twin's pass nor a flake has ended a failure.
    fn has_been_failing(&self, name: &str, device: &DeviceId) -> Result<bool, E> {
        let own_classes = lineage::follow(self.job, self.class, Some(device), &self.past.jobs);
        for found in self.past.results(&own_classes, name) {
            let (_, old) = found?;
            if old.is_from(device) && old.status != Status::Flake {
                return Ok(old.status.is_failure());
            }
        }
        Ok(false)
    }

    fn compare_times(&mut self) {
        let mut followed = Timed::followed(self.job, self.class, &self.past.jobs);
        // Two single searches may have had other budgets.
        followed.retain(|timed| self.relation == Relation::EarlierNight || !timed.is_best_time);
        for timed in followed {
            match speed_change(timed, &self.past.jobs, self.relation, &self.blank) {
                Some(change) => {
                    self.changes.push(change);
                    self.coverage.compared(Unit::Time, false);
                }
                // Its configuration is counted.
                None if timed.is_best_time => {}
                None => self.coverage.unchanged_time(timed, &self.past.jobs),
            }
        }
    }
}

fn context(before: &ClassReport, after: &ClassReport) -> Vec<String> {
    let hosts = |class: &ClassReport| {
        class.devices.iter().filter_map(|id| id.split('/').next()).sorted().dedup().join(", ")
    };
    let source = |class: &ClassReport| format!("{:.8}", class.kernel_hash);
    let facts = [
        ("driver", before.info.driver.clone(), after.info.driver.clone()),
        ("driver build", before.info.build.clone(), after.info.build.clone()),
        ("device", before.info.label(), after.info.label()),
        (
            if after.tests().is_some() { "suite" } else { "kernel source" },
            source(before),
            source(after),
        ),
        ("host", hosts(before), hosts(after)),
    ];
    let changed =
        facts.into_iter().filter(|(_, old, new)| old != new && !old.is_empty() && !new.is_empty());
    changed.map(|(what, old, new)| format!("{what} {old} → {new}")).collect()
}

fn speed_change(
    timed: Timed,
    earlier: &[&Job],
    relation: Relation,
    blank: &Change,
) -> Option<Change> {
    let trend = timed.trend(earlier);
    let step = match relation {
        Relation::EarlierNight => trend.new_step,
        _ => trend.last_move().filter(|_| !timed.ranked.timing.is_disturbed()),
    };
    let step = step.filter(|step| timed.tells_of(step, earlier))?;
    let mut detail = describe_step(&step);
    if step.job < earlier.len() {
        detail += &format!(", over the last {} nights", earlier.len() - step.job + 1);
    }
    detail += if timed.class.is_unverified() { ", unverified" } else { "" };
    detail += if timed.ranked.timing.is_disturbed() { ", disturbed" } else { "" };
    // What came with the step is what stood between the jobs on either side of it.
    let classes = lineage::follow(timed.job, timed.class, timed.device(), earlier);
    let before = classes[..step.job].iter().rev().flatten().find(|old| old.has_run());
    Some(Change {
        kind: if step.is_slower() { ChangeKind::Slower } else { ChangeKind::Faster },
        subject: timed.subject(),
        context: before.map_or(Vec::new(), |before| context(before, timed.class)),
        detail,
        ..blank.clone()
    })
}
