//! The changes from earlier jobs to a later one.

use std::collections::BTreeSet;

use farm_model::text::count;
use farm_model::{
    Change, ChangeKind, CircumstanceKind, ClassReport, Job, JobState, Status, Verdict,
};
use itertools::Itertools;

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
}

/// Each test is held against its own last result on that hardware, however long ago that was.
pub fn compare<E>(
    name: &str,
    past: &Past<E>,
    (job, statuses): (&Job, &JobStatuses),
    relation: Relation,
) -> Result<Comparison, E> {
    let about = |class: &ClassReport| Change {
        name: name.into(),
        device: class.label(),
        class: class.class.clone(),
        job: job.id.clone(),
        ..Change::default()
    };
    let before = past.jobs.last().map_or(&[][..], |job| &job.classes);
    let expects_the_same = relation != Relation::OtherRequest;
    let mut found = Comparison::default();
    let is_gone = |old: &&ClassReport| old.has_run() && !lineage::lives_on(old, before, job);
    for gone in before.iter().filter(|old| expects_the_same && is_gone(old)) {
        let detail = "it ran before, and not now".into();
        found.changes.push(Change { kind: ChangeKind::Absent, detail, ..about(gone) });
    }
    for class in &job.classes {
        let earlier = lineage::follow(job, class, None, &past.jobs);
        let former = earlier.iter().rev().flatten().find(|old| old.has_run());
        let context = former.map_or(Vec::new(), |former| context(former, class));
        let blank = Change { context, ..about(class) };
        let mut note = |kind, detail| found.changes.push(Change { kind, detail, ..blank.clone() });

        let is_cancelled = class.state == JobState::Cancelled;
        found.unfinished.extend(is_cancelled.then(|| format!("{name} on {}", class.label())));
        let expected = earlier.last().copied().flatten();
        let expected = expected.filter(|old| expects_the_same && !is_cancelled && old.has_run());
        if !class.has_run() {
            // A broken reference is a failure, though it leaves every trial not run.
            let is_failure = class.note.has(CircumstanceKind::ReferenceFailed);
            let kind = if is_failure { ChangeKind::NewFailure } else { ChangeKind::Absent };
            expected.inspect(|_| note(kind, format!("nothing ran: {}", class.note)));
            continue;
        }
        let is_other = |old: &ClassReport| {
            old.info.has_other_driver_than(&class.info) || old.info.label() != class.info.label()
        };
        let has_joined = |old: &ClassReport| is_other(old) && lineage::share_a_device(old, class);
        let driver = format!("driver {}", class.info.driver_label());
        match former {
            // It is the job that is new.
            None if past.jobs.is_empty() => {}
            None => note(ChangeKind::NewDevice, driver),
            Some(old) if is_other(old) || before.iter().any(has_joined) => {
                note(ChangeKind::NewDriver, driver)
            }
            Some(_) => {}
        }
        // A search is free to try other configurations, but a test that is gone is news.
        if let Some(old) = expected.filter(|_| class.tests().is_some()) {
            let was = past.statuses(past.jobs.len() - 1)?.of(old);
            let had_result =
                was.filter(|(_, old)| old.parent.is_none() && old.status != Status::NotRun);
            let is_lost = |test: &str| {
                statuses.get(class, test).is_none_or(|new| new.status == Status::NotRun)
            };
            let lost: BTreeSet<_> =
                had_result.map(|(test, _)| &**test).filter(|test| is_lost(test)).collect();
            if let Some(first) = lost.first() {
                let tests = count(lost.len() as u64, "test");
                let such_as = if lost.len() > 1 { "such as " } else { "" };
                note(ChangeKind::Absent, format!("{tests} with no result now: {such_as}{first}"));
            }
        }
        for (test, new) in statuses.of(class) {
            let change_in =
                |name: &str, new| status_change(past, (job, class), &earlier, name, new);
            let Some((kind, old)) = change_in(test, new)? else { continue };
            // A subtest is news only where its test has not said the same already.
            let parent =
                new.parent.as_ref().and_then(|name| Some((name, statuses.get(class, name)?)));
            let of_parent = parent.map(|(name, parent)| change_in(name, parent)).transpose()?;
            if of_parent.flatten().is_none_or(|(said, _)| said != kind) {
                let old = old.map_or("no result".into(), |old| old.to_string());
                let detail =
                    format!("{old} → {}: {}", new.status, new.detail).trim_end_matches(": ").into();
                let subject = test.clone();
                let trial = Some(new.trial);
                found.changes.push(Change { kind, subject, detail, trial, ..blank.clone() });
            }
        }
        let timed = Timed::all(job, class).filter(Timed::is_watched);
        let changes = timed.filter_map(|timed| speed_change(timed, &past.jobs, relation, &blank));
        found.changes.extend(changes);
    }
    Ok(found)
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
        ("kernel source", source(before), source(after)),
        ("host", hosts(before), hosts(after)),
    ];
    let changed =
        facts.into_iter().filter(|(_, old, new)| old != new && !old.is_empty() && !new.is_empty());
    changed.map(|(what, old, new)| format!("{what} {old} → {new}")).collect()
}

/// With the status that it has changed from.
fn status_change<E>(
    past: &Past<E>,
    (job, class): (&Job, &ClassReport),
    classes: &[Option<&ClassReport>],
    name: &str,
    new: &TrialStatus,
) -> Result<Option<(ChangeKind, Option<Status>)>, E> {
    // Searches and subtests come and go, so only a fault in one is worth reading further back.
    let is_whole_test = new.verdict.is_some() && new.parent.is_none();
    let latest = classes.iter().rposition(|class| class.is_some_and(ClassReport::has_run));
    let only_latest = latest.filter(|_| !is_whole_test && !new.status.is_failure());
    let only_latest = only_latest.map(|at| [vec![None; at], vec![classes[at]]].concat());
    let classes = only_latest.as_deref().unwrap_or(classes);
    let old = past.results(classes, name).next().transpose()?.map(|(_, old)| old);
    // Neither a twin's pass nor a flake has ended a failure.
    let has_been_failing = || {
        let own_classes = lineage::follow(job, class, Some(&new.device), &past.jobs);
        for found in past.results(&own_classes, name) {
            let (_, old) = found?;
            if old.is_from(&new.device) && old.status != Status::Flake {
                return Ok(old.status.is_failure());
            }
        }
        Ok(false)
    };
    let has_passed_where_it_failed = |old: &TrialStatus| {
        new.devices().any(|device| old.is_from(device))
            && old.devices().all(|device| new.is_from(device) || !class.has_device(device))
    };
    let kind = match (old, new.status) {
        (old, Status::Flake) if old.is_none_or(|old| old.status != Status::Flake) => {
            ChangeKind::Flake
        }
        (Some(old), now) if now.is_failure() && !old.status.is_failure() => {
            if has_been_failing()? {
                return Ok(None);
            }
            ChangeKind::NewFailure
        }
        (None, now) if now.is_failure() && new.verdict == Some(Verdict::Regression) => {
            ChangeKind::NewFailure
        }
        (Some(old), Status::Pass) if old.status.is_failure() && has_passed_where_it_failed(old) => {
            ChangeKind::Fixed
        }
        (Some(old), Status::Skip) if old.status == Status::Pass => ChangeKind::Absent,
        _ => return Ok(None),
    };
    Ok(Some((kind, old.map(|old| old.status))))
}

fn speed_change(
    timed: Timed,
    earlier: &[&Job],
    relation: Relation,
    blank: &Change,
) -> Option<Change> {
    let trend = (!timed.ranked.timing.is_disturbed()).then(|| timed.trend(earlier))?;
    let step = if relation == Relation::EarlierNight { trend.new_step } else { trend.last_move() }?;
    let mut detail = describe_step(&step);
    if step.job < earlier.len() {
        detail += &format!(", over the last {} nights", earlier.len() - step.job + 1);
    }
    detail += if timed.class.is_unverified() { ", unverified" } else { "" };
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
