//! Lines up the jobs of one test or kernel by device, and finds the first bad one.

use std::collections::HashMap;

use farm_workload::model::{
    ClassDetails, ClassId, ClassReport, Job, JobState, Moment, ShapeReport, Status, Timeline,
};
use farm_workload::text::date;
use farm_workload::value::describe;

use super::label;
use crate::noise;
use crate::pairing::pair_classes;
use crate::winner::unverified_suffix;

/// A job in which the test or kernel ran.
pub struct PastJob {
    pub job: Job,
    pub night: String,
    /// For a test, its status and trial number on each class. `None` for a kernel.
    pub results: Option<HashMap<ClassId, (Status, u64)>>,
}

/// One timeline for each device model and, for a kernel, each problem. Jobs are oldest first.
pub fn timelines(name: &str, past_jobs: &[PastJob]) -> Vec<Timeline> {
    // For each model, its latest class and its timelines.
    let mut models: Vec<(&ClassReport, Vec<Timeline>)> = Vec::new();
    for past in past_jobs {
        let classes: Vec<_> = past.job.classes.iter().collect();
        let pairs =
            pair_classes(&models.iter().map(|(class, _)| *class).collect::<Vec<_>>(), &classes);
        let blank = Moment {
            job: past.job.id.clone(),
            night: past.night.clone(),
            at: past.job.submitted_at,
            ..Moment::default()
        };
        // A job outside a sweep may simply have selected other devices.
        for (_, (_, own)) in models
            .iter_mut()
            .enumerate()
            .filter(|(model, _)| !past.night.is_empty() && !pairs.contains(&Some(*model)))
        {
            own.iter_mut().for_each(|timeline| timeline.moments.push(blank.clone()));
        }
        for (class, pair) in classes.into_iter().zip(pairs) {
            let model = pair.unwrap_or_else(|| {
                models.push((class, Vec::new()));
                models.len() - 1
            });
            let (latest, own) = &mut models[model];
            *latest = class;
            for (subject, moment) in moments(name, past, class, &blank) {
                let position = own
                    .iter()
                    .position(|timeline| timeline.subject == subject)
                    .unwrap_or_else(|| {
                        own.push(Timeline { subject, ..Timeline::default() });
                        own.len() - 1
                    });
                own[position].device = class.info.label();
                own[position].moments.push(moment);
            }
        }
    }
    models.into_iter().flat_map(|(_, own)| own).map(summarize).collect()
}

fn moments(
    name: &str,
    past: &PastJob,
    class: &ClassReport,
    blank: &Moment,
) -> Vec<(String, Moment)> {
    let blank = Moment {
        driver: class.info.driver.clone(),
        kernel_hash: class.kernel_hash.clone(),
        ..blank.clone()
    };
    if let Some(results) = &past.results {
        let found = results.get(&class.class);
        let status = found.map_or(Status::NotRun, |(status, _)| *status);
        return vec![(
            name.into(),
            Moment { status, trial: found.map(|(_, trial)| *trial), ..blank },
        )];
    }
    let failed =
        class.counts.iter().filter(|(status, _)| status.parse().is_ok_and(Status::is_failure));
    let failures: u64 = failed.map(|(_, count)| count).sum();
    let tuning = match &class.details {
        ClassDetails::Unplanned => return Vec::new(),
        ClassDetails::Tuning(tuning) => tuning,
        ClassDetails::Conformance(_) => {
            let status = match class.state {
                _ if class.devices.is_empty() => Status::NotRun,
                JobState::Succeeded => Status::Pass,
                _ => Status::Fail,
            };
            return vec![(
                name.into(),
                Moment {
                    status,
                    failures: Some(failures).filter(|_| status != Status::NotRun),
                    ..blank
                },
            )];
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

        (
            describe(&shape.problem) + unverified_suffix(tuning.unverified),
            Moment {
                status,
                timing: shape.winner.as_ref().map(|w| w.timing.clone()),
                ..blank.clone()
            },
        )
    };
    tuning.shapes.iter().map(moment).collect()
}

fn summarize(mut timeline: Timeline) -> Timeline {
    let ran = timeline
        .moments
        .iter()
        .enumerate()
        .filter(|(_, moment)| !matches!(moment.status, Status::NotRun | Status::Skip));
    let ran: Vec<_> = ran.collect();
    let failing = ran.iter().rev().take_while(|(_, moment)| moment.status.is_failure()).count();
    let first_bad = match failing {
        0 => {
            slowdown(&ran).map(|(at, ratio)| (at, format!("{:.0}% slower", (ratio - 1.0) * 100.0)))
        }
        _ => Some((ran.len() - failing, "failing".to_owned())),
    };
    let is_absent = timeline.moments.last().is_some_and(|moment| moment.status == Status::NotRun);
    timeline.summary = match (&first_bad, ran.last()) {
        (Some((at, what)), _) => {
            let (bad, good) = (ran[*at].1, at.checked_sub(1).map(|before| ran[before].1));
            let cause = match good {
                None => ", the first on record".into(),
                Some(good) if good.driver != bad.driver => {
                    format!(", which replaced {}", good.driver)
                }
                Some(good) if good.kernel_hash != bad.kernel_hash => {
                    " as before, and a changed kernel source".into()
                }
                Some(_) => " as before".into(),
            };
            format!(
                "{what} since {} ({:.10}), with driver {}{cause}",
                label(bad),
                date(bad.at),
                bad.driver
            )
        }
        (None, Some((_, last))) if !is_absent => format!("{} in {}", last.status, label(last)),
        _ => "no result".into(),
    };
    if is_absent {
        timeline.summary =
            format!("absent from the latest run; {}", timeline.summary).replace("; no result", "");
    }
    timeline.first_bad = first_bad.map(|(at, _)| ran[at].0 as u32);
    timeline
}

/// The earliest step up in time from which it has never come back, and the latest time's ratio.
fn slowdown(ran: &[(usize, &Moment)]) -> Option<(usize, f64)> {
    let timed: Vec<_> = ran
        .iter()
        .enumerate()
        .filter_map(|(at, (_, moment))| Some((at, moment.timing.as_ref()?)))
        .collect();
    let history: Vec<_> = timed.iter().map(|(_, timing)| timing.median_ms).collect();
    (1..timed.len()).find_map(|step| {
        let ratio = |later: &(usize, _)| {
            noise::real_change(timed[step - 1].1, later.1, &history[..step])
                .filter(|ratio| *ratio > 1.0)
        };
        let ratios: Vec<_> = timed[step..].iter().map(ratio).collect::<Option<_>>()?;
        Some((timed[step].0, *ratios.last()?))
    })
}
