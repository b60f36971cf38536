//! The changes from one job to another.

use std::collections::{BTreeSet, HashMap};

use farm_workload::model::{
    Change, ChangeKind, ClassId, ClassReport, Job, Ranked, ShapeReport, Status, TestStep,
    TrialKind, TrialResult, TuningStep, Verdict,
};
use farm_workload::text::{count, milliseconds};
use farm_workload::value::{Bindings, describe};

use crate::noise;
use crate::pairing::pair_classes;

/// A job, and what became of each of its tests or configurations.
pub struct JobStatuses {
    pub job: Job,
    by_class: HashMap<ClassId, HashMap<String, TrialStatus>>,
}

#[derive(Clone)]
struct TrialStatus {
    status: Status,
    /// The baseline does not expect it.
    is_regression: bool,
    trial: u64,
    detail: String,
    /// The test that this is a subtest of.
    parent: Option<String>,
}

impl JobStatuses {
    pub fn new(job: Job) -> Self {
        Self { job, by_class: HashMap::new() }
    }

    /// Takes over, from the latest of the `earlier` jobs that has them, classes that ran in `after`
    /// and not here. A device that was away for a night is then compared with its last night.
    pub fn add_returning_classes<E>(
        &mut self,
        after: &Job,
        earlier: &[Job],
        load: impl Fn(Job) -> Result<Self, E>,
    ) -> Result<(), E> {
        self.job.classes.retain(has_run);
        for job in earlier.iter().rev() {
            let present: Vec<_> = after.classes.iter().filter(|class| has_run(class)).collect();
            let pairs = pair_classes(&self.job.classes.iter().collect::<Vec<_>>(), &present);
            let returned: Vec<_> = present
                .into_iter()
                .zip(pairs)
                .filter(|(_, pair)| pair.is_none())
                .map(|(class, _)| class)
                .collect();
            let is_unclaimed = |old: &&ClassReport| {
                has_run(old) && self.job.classes.iter().all(|own| own.class != old.class)
            };
            let candidates: Vec<_> = job.classes.iter().filter(is_unclaimed).collect();
            for class in pair_classes(&candidates, &returned)
                .into_iter()
                .flatten()
                .map(|index| candidates[index])
            {
                self.by_class.extend(load(job.clone())?.by_class.remove_entry(&class.class));
                self.job.classes.push(class.clone());
            }
        }
        Ok(())
    }

    pub fn add(&mut self, result: TrialResult) {
        let name = match &result.trial.kind {
            TrialKind::Conformance(TestStep::Test) => result.trial.key.to_string(),
            TrialKind::Conformance(TestStep::List | TestStep::Sample) => return,
            TrialKind::Tuning(trial) => match (&trial.step, result.rejects()) {
                // A rejection replaces that configuration's pass in the search.
                (TuningStep::Search(parameters), _) | (_, Some(parameters)) => {
                    subject(&trial.problem, parameters)
                }
                (_, None) => return,
            },
        };
        let TrialResult { outcome, number, class, .. } = result;
        let is_regression = outcome.verdict() == Some(Verdict::Regression);
        let whole = TrialStatus {
            status: outcome.status,
            is_regression,
            trial: number,
            detail: outcome.detail.clone(),
            parent: None,
        };
        let statuses = self.by_class.entry(class).or_default();
        for subtest in outcome.subtests() {
            let (status, is_regression) = (subtest.status, subtest.verdict == Verdict::Regression);
            let own = TrialStatus {
                status,
                is_regression,
                trial: number,
                detail: String::new(),
                parent: Some(name.clone()),
            };
            statuses.insert(format!("{name}@{}", subtest.name), own);
        }
        statuses.insert(name, whole);
    }
}

/// `earlier` holds the same job's runs up to and including `before`, oldest first. It shows how
/// much its times usually move.
pub fn compare(
    name: &str,
    before: &JobStatuses,
    after: &JobStatuses,
    earlier: &[Job],
) -> Vec<Change> {
    let (old, new): (Vec<_>, Vec<_>) =
        (before.job.classes.iter().collect(), after.job.classes.iter().collect());
    let pairs = pair_classes(&old, &new);
    let about = |class: &ClassReport, kind, detail: String| Change {
        kind,
        name: name.into(),
        device: class.info.label(),
        class: class.class.clone(),
        job: after.job.id.clone(),
        detail,
        ..Change::default()
    };
    let gone = old
        .iter()
        .enumerate()
        .filter(|(index, class)| has_run(class) && !pairs.contains(&Some(*index)));
    let mut changes: Vec<_> = gone
        .map(|(_, class)| about(class, ChangeKind::Absent, "it ran before, and not now".into()))
        .collect();

    let none = HashMap::new();
    for (class, pair) in new.iter().zip(&pairs) {
        let former = pair.map(|index| old[index]).filter(|former| has_run(former));
        let blank = Change {
            context: former.map_or(Vec::new(), |former| context(former, class)),
            ..about(class, ChangeKind::Absent, String::new())
        };
        let whole = |kind, detail| Change { kind, detail, ..blank.clone() };
        match former {
            _ if !has_run(class) => {
                // A broken reference is a failure, though it leaves every trial not run.
                let kind = if class.note.starts_with("the reference") {
                    ChangeKind::NewFailure
                } else {
                    ChangeKind::Absent
                };
                changes.extend(former.map(|_| whole(kind, format!("nothing ran: {}", class.note))));
                continue;
            }
            None => {
                changes.push(whole(ChangeKind::NewDevice, format!("driver {}", class.info.driver)))
            }
            Some(former) if former.class != class.class => {
                changes.push(whole(ChangeKind::NewDriver, format!("driver {}", class.info.driver)));
            }
            Some(_) => {}
        }
        let was = former.and_then(|former| before.by_class.get(&former.class)).unwrap_or(&none);
        let is = after.by_class.get(&class.class).unwrap_or(&none);
        changes.extend(status_changes(was, is, &blank));
        let lost = was.iter().filter(|(test, old)| {
            let is_unrun = |status: Status| matches!(status, Status::NotRun);
            old.parent.is_none()
                && !is_unrun(old.status)
                && is.get(*test).is_none_or(|new| is_unrun(new.status))
        });
        // A search is free to try other configurations, but a test that is gone is news.
        if let (Some(_), lost @ 1..) = (class.tests(), lost.count()) {
            changes.push(whole(
                ChangeKind::Absent,
                format!("{} with no result now", count(lost as u64, "test")),
            ));
        }
        changes.extend(
            former.into_iter().flat_map(|former| speed_changes(former, class, earlier, &blank)),
        );
    }
    changes
}

fn has_run(class: &ClassReport) -> bool {
    class.counts.keys().any(|status| *status != Status::NotRun.to_string())
}

fn context(before: &ClassReport, after: &ClassReport) -> Vec<String> {
    let hosts = |class: &ClassReport| {
        let hosts: BTreeSet<_> =
            class.devices.iter().filter_map(|id| id.split('/').next()).collect();
        hosts.into_iter().collect::<Vec<_>>().join(", ")
    };
    let source = |class: &ClassReport| format!("{:.8}", class.kernel_hash);
    let facts = [
        ("driver", before.info.driver.clone(), after.info.driver.clone()),
        ("device", before.info.label(), after.info.label()),
        ("kernel source", source(before), source(after)),
        ("host", hosts(before), hosts(after)),
    ];
    let changed =
        facts.into_iter().filter(|(_, old, new)| old != new && !old.is_empty() && !new.is_empty());
    changed.map(|(what, old, new)| format!("{what} {old} → {new}")).collect()
}

fn status_changes(
    was: &HashMap<String, TrialStatus>,
    is: &HashMap<String, TrialStatus>,
    blank: &Change,
) -> Vec<Change> {
    let kind_of = |name: &String| {
        let (old, new) = (
            was.get(name).map(|old| old.status).filter(|old| *old != Status::NotRun),
            is.get(name)?,
        );
        match (old, new.status) {
            (old, Status::Flake) if old != Some(Status::Flake) => Some(ChangeKind::Flake),
            (Some(old), now) if now.is_failure() && !old.is_failure() => {
                Some(ChangeKind::NewFailure)
            }
            (None, now) if now.is_failure() && new.is_regression => Some(ChangeKind::NewFailure),
            (Some(old), Status::Pass) if old.is_failure() => Some(ChangeKind::Fixed),
            (Some(Status::Pass), Status::Skip) => Some(ChangeKind::Absent),
            _ => None,
        }
    };
    let change = |(name, new): (&String, &TrialStatus)| {
        // A subtest is news only where its test has not said the same already.
        let kind = kind_of(name)
            .filter(|kind| new.parent.as_ref().is_none_or(|test| kind_of(test) != Some(*kind)))?;
        let old = was.get(name).map_or("no result".into(), |old| old.status.to_string());
        let detail =
            format!("{old} → {}: {:.300}", new.status, new.detail).trim_end_matches(": ").into();
        Some(Change {
            kind,
            subject: name.clone(),
            detail,
            trial: Some(new.trial),
            ..blank.clone()
        })
    };
    is.iter().filter_map(change).collect()
}

fn speed_changes(
    before: &ClassReport,
    after: &ClassReport,
    earlier: &[Job],
    blank: &Change,
) -> Vec<Change> {
    let timing = |class: &ClassReport, name: &str| {
        let mut followed = class.shapes().iter().flat_map(followed_configurations);
        followed.find(|(other, _)| other == name).map(|(_, ranked)| ranked.timing.clone())
    };
    let change = |(name, now): (String, &Ranked)| {
        let classes =
            earlier.iter().flat_map(|job| &job.classes).filter(|class| class.class == before.class);
        let history: Vec<_> =
            classes.filter_map(|class| Some(timing(class, &name)?.median_ms)).collect();
        let then = timing(before, &name)?;
        let ratio = noise::real_change(&then, &now.timing, &history)?;
        let (from, to) = (milliseconds(then.median_ms), milliseconds(now.timing.median_ms));
        Some(Change {
            kind: if ratio > 1.0 { ChangeKind::Slower } else { ChangeKind::Faster },
            detail: format!(
                "{from} → {to} ({:+.0}%){}",
                (ratio - 1.0) * 100.0,
                if after.is_unverified() { ", unverified" } else { "" }
            ),
            subject: name,
            ..blank.clone()
        })
    };
    after.shapes().iter().flat_map(followed_configurations).filter_map(change).collect()
}

/// The configurations whose speed is followed from job to job, each with a name that holds its
/// problem and values. Two searches find different winners, so only like is compared with like.
fn followed_configurations(shape: &ShapeReport) -> impl Iterator<Item = (String, &Ranked)> {
    let start = shape.start.as_ref();
    let winner = shape
        .winner
        .iter()
        .filter(move |winner| start.is_none_or(|start| start.parameters != winner.parameters));
    start
        .into_iter()
        .chain(winner)
        .map(|ranked| (subject(&shape.problem, &ranked.parameters), ranked))
}

fn subject(problem: &Bindings, parameters: &Bindings) -> String {
    format!("{}: {}", describe(problem), describe(parameters)).trim_start_matches(": ").into()
}
