//! Lines up the jobs of one test or kernel by device, and finds the first bad one.

use std::collections::{HashMap, HashSet};

use farm_expr::describe;
use farm_model::text::{date, milliseconds};
use farm_model::{
    ClassDetails, ClassId, ClassReport, DeviceId, Job, JobState, Moment, ShapeReport, Status,
    Timeline, is_same_subject,
};

use super::label;
use crate::lineage;
use crate::speed::{Step, Timed};

/// A job in which the test or kernel ran.
#[derive(Default)]
pub struct PastJob {
    pub job: Job,
    pub night: String,
    /// Its night did not take place.
    pub is_missed: bool,
    /// The devices that its night missed.
    pub absent: Vec<DeviceId>,
    /// For a test, its result on each class. `None` for a kernel.
    pub results: Option<HashMap<ClassId, PastResult>>,
}

pub struct PastResult {
    pub status: Status,
    pub trial: u64,
    pub device: DeviceId,
}

/// One timeline for each device class as it is now and, for a kernel, each problem. It reaches back
/// through the drivers that those devices had. Jobs are oldest first.
pub fn timelines(name: &str, past_jobs: &[PastJob]) -> Vec<Timeline> {
    let jobs: Vec<_> = past_jobs.iter().map(|past| &past.job).collect();
    let mut lines = Vec::<(usize, Vec<_>)>::new();
    let mut followed = HashSet::new();
    for (at, job) in jobs.iter().enumerate().rev() {
        for class in &job.classes {
            // The twin that was upgraded last has joined the other's line.
            let has_joined = |(end, line): &(usize, Vec<Option<&ClassReport>>)| {
                let mut later = line.iter().skip(at + 1).flatten();
                *end > at && later.any(|later| lineage::share_a_device(class, later))
            };
            if followed.contains(&(at, &class.class)) || lines.iter().any(has_joined) {
                continue;
            }
            let mut line = lineage::follow(job, class, None, &jobs[..at]);
            line.push(Some(class));
            let classes =
                line.iter().enumerate().filter_map(|(at, own)| Some((at, &(*own)?.class)));
            followed.extend(classes);
            lines.push((at, line));
        }
    }
    lines.sort_by_key(|(_, line)| line.iter().position(Option::is_some));
    lines.iter().flat_map(|(_, line)| timelines_of(name, past_jobs, line)).collect()
}

/// `line` has the same hardware's class in each job, up to the last that had it.
fn timelines_of(name: &str, past_jobs: &[PastJob], line: &[Option<&ClassReport>]) -> Vec<Timeline> {
    let mut own = Vec::<Timeline>::new();
    let mut latest = None;
    for (at, past) in past_jobs.iter().enumerate() {
        let job = past.job.id.clone();
        let night = past.night.clone();
        let at_time = past.job.submitted_at;
        let blank = Moment { job, night, at: at_time, missed: past.is_missed, ..Moment::default() };
        let Some(class) = line.get(at).copied().flatten() else {
            // Otherwise the job has simply selected other devices.
            let is_missed =
                |class: &ClassReport| past.absent.iter().any(|device| class.has_device(device));
            if past.job.classes.is_empty() || latest.is_some_and(is_missed) {
                own.iter_mut().for_each(|timeline| timeline.moments.push(blank.clone()));
            }
            continue;
        };
        latest = Some(class);
        for (subject, moment) in moments(name, past, class, &blank) {
            let is_excused = class.state == JobState::Cancelled || class.skipped;
            if moment.status == Status::NotRun && is_excused {
                continue;
            }
            let known =
                own.iter().position(|timeline| is_same_subject(&timeline.subject, &subject));
            own.extend(known.is_none().then(|| Timeline { subject, ..Timeline::default() }));
            let index = known.unwrap_or(own.len() - 1);
            own[index].device = class.label();
            own[index].moments.push(moment);
        }
    }
    let jobs: Vec<_> = past_jobs.iter().map(|past| &past.job).collect();
    let away =
        past_jobs.iter().rfind(|past| !past.is_missed).into_iter().flat_map(|past| &past.absent);
    let expected: Vec<_> = latest.iter().flat_map(|class| &class.members).chain(away).collect();
    let finish = |timeline: Timeline| {
        let slowdown = slowdown(&timeline.subject, &jobs, line).map(|step| (jobs[step.job], step));
        summarize(timeline, slowdown, &expected)
    };
    own.into_iter().map(finish).collect()
}

fn shape_subject(class: &ClassReport, shape: &ShapeReport) -> String {
    describe(&shape.problem) + if class.is_unverified() { " (unverified)" } else { "" }
}

/// Of the times that the timeline shows, and of no other configuration's.
fn slowdown(subject: &str, jobs: &[&Job], line: &[Option<&ClassReport>]) -> Option<Step> {
    let latest = |(at, class): (usize, &Option<&ClassReport>)| {
        let class = (*class)?;
        let shape = class
            .shapes()
            .iter()
            .find(|shape| is_same_subject(&shape_subject(class, shape), subject))?;
        Some(Timed::best(jobs[at], class, shape)?.trend(&jobs[..at]))
    };
    line.iter().enumerate().rev().find_map(latest)?.lasting_slowdown()
}

fn moments(
    name: &str,
    past: &PastJob,
    class: &ClassReport,
    blank: &Moment,
) -> Vec<(String, Moment)> {
    let blank = Moment {
        driver: class.info.driver.clone(),
        build: class.info.build.clone(),
        kernel_hash: class.kernel_hash.clone(),
        ..blank.clone()
    };
    if let Some(results) = &past.results {
        let moment = match results.get(&class.class) {
            Some(PastResult { status, trial, device }) => {
                Moment { status: *status, trial: Some(*trial), device: device.clone(), ..blank }
            }
            None => blank,
        };
        return vec![(name.into(), moment)];
    }
    let failed =
        class.counts.iter().filter(|(status, _)| status.parse().is_ok_and(Status::is_failure));
    let failures: u64 = failed.map(|(_, count)| count).sum();
    let tuning = match &class.details {
        ClassDetails::Unplanned => return Vec::new(),
        ClassDetails::Tuning(tuning) => tuning,
        ClassDetails::Conformance(_) | ClassDetails::Fuzzing(_, _) => {
            let status = match class.state {
                _ if class.devices.is_empty() => Status::NotRun,
                JobState::Cancelled => Status::NotRun,
                JobState::Succeeded => Status::Pass,
                _ => Status::Fail,
            };
            let failures = Some(failures).filter(|_| status != Status::NotRun);
            return vec![(name.into(), Moment { status, failures, ..blank })];
        }
    };
    let moment = |shape: &ShapeReport| {
        let status = match &shape.winner {
            Some(_) => Status::Pass,
            None if class.state == JobState::Failed && (failures > 0 || shape.leader.is_some()) => {
                Status::Fail
            }
            None => Status::NotRun,
        };
        let best = Timed::best(&past.job, class, shape).map(|best| best.ranked);
        let moment = Moment {
            status,
            device: shape.device.clone(),
            timing: best.map(|best| best.timing.clone()),
            parameters: best.map(|best| best.parameters.clone()).unwrap_or_default(),
            work: shape.work.clone(),
            ..blank.clone()
        };
        (shape_subject(class, shape), moment)
    };
    tuning.shapes.iter().map(moment).collect()
}

/// Where the failures began that still last, as an index into `ran`. A pass on a twin ends none
/// on a device that is still `expected`.
fn first_failure(ran: &[(usize, &Moment)], expected: &[&DeviceId]) -> Option<usize> {
    let mut passed_on = HashSet::new();
    let mut first = None::<usize>;
    for (at, (_, moment)) in ran.iter().enumerate().rev() {
        let Moment { status, device, .. } = moment;
        let is_unmended = expected.contains(&device) && !passed_on.contains(device);
        let is_where_it_failed = |first: usize| {
            let failed_on = &ran[first].1.device;
            failed_on == device || failed_on.is_empty()
        };
        match status.is_failure() {
            true if passed_on.is_empty() || is_unmended => first = Some(at),
            true => {}
            false if first.is_some_and(is_where_it_failed) => break,
            false => drop(passed_on.insert(device)),
        }
    }
    first
}

fn summarize(
    mut timeline: Timeline,
    slowdown: Option<(&Job, Step)>,
    expected: &[&DeviceId],
) -> Timeline {
    let mut ran: Vec<_> = timeline.moments.iter().enumerate().collect();
    ran.retain(|(_, moment)| !matches!(moment.status, Status::NotRun | Status::Skip));
    let failing = first_failure(&ran, expected).map(|at| {
        let has_passed_elsewhere = ran[at..].iter().any(|(_, run)| !run.status.is_failure());
        let place =
            if has_passed_elsewhere { format!(" on {}", ran[at].1.device) } else { String::new() };
        (at, format!("failing{place}"))
    });
    let first_bad = failing.or_else(|| {
        let (job, step) = slowdown?;
        let at = ran.iter().position(|(_, run)| run.job == job.id)?;
        Some((at, format!("{:.0}% slower", step.percent())))
    });
    let latest = timeline.moments.iter().rfind(|moment| !moment.missed);
    let is_absent = latest.is_some_and(|moment| moment.status == Status::NotRun);
    timeline.summary = match (&first_bad, ran.last()) {
        (Some((at, what)), _) => {
            let (bad, good) = (ran[*at].1, at.checked_sub(1).map(|before| ran[before].1));
            let cause = match good {
                None => ", the first on record".into(),
                Some(good) if good.has_other_driver_than(bad) => {
                    format!(", which replaced {}", good.driver_beside(bad))
                }
                Some(good) if good.kernel_hash != bad.kernel_hash => {
                    " as before, and a changed kernel source".into()
                }
                Some(_) => " as before".into(),
            };
            let driver = good.map_or(bad.driver_label(), |good| bad.driver_beside(good));
            let day = date(bad.at);
            format!("{what} since {} ({day:.10}), with driver {driver}{cause}", label(bad))
        }
        (None, Some((_, last))) if !is_absent => {
            let time = last.timing.as_ref().map(|timing| {
                let doubt = if timing.is_disturbed() { ", a disturbed time" } else { "" };
                format!(", at {}{doubt}", milliseconds(timing.median_ms))
            });
            format!("{} in {}{}", last.status, label(last), time.unwrap_or_default())
        }
        _ => "no result".into(),
    };
    if is_absent {
        timeline.summary =
            format!("absent from the latest run; {}", timeline.summary).replace("; no result", "");
    }
    if let Some(missed) = timeline.moments.last().filter(|moment| moment.missed) {
        timeline.summary = format!("{} was missed; {}", missed.night, timeline.summary);
    }
    timeline.first_bad = first_bad.map(|(at, _)| ran[at].0 as u32);
    timeline
}
