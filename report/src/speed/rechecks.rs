//! Which further jobs a night runs for the times that leave doubt, and what their results add up to.

use farm_model::{Job, Ranked, Recheck, Timing};

use super::doubt::next_round;
use super::repeats::combine;
use super::timed::Timed;

/// The next round, for a job that has the times of those that are `done`. Each is yet to get its job.
/// Times that seem to have slowed down come first.
pub fn next_rechecks(job: &Job, earlier: &[&Job], done: &[Recheck]) -> Vec<Recheck> {
    let followed = job.classes.iter().flat_map(|class| Timed::followed(job, class, earlier));
    let mut trends: Vec<_> = followed.map(|timed| (timed, timed.trend(earlier))).collect();
    trends.sort_by_key(|(_, trend)| !trend.new_step.is_some_and(|step| step.is_slower()));
    let mut round = Vec::<Recheck>::new();
    let has_failed =
        |recheck: &Recheck| done.iter().any(|old| is_alike(old, recheck) && old.timing.is_none());
    // A best time and its configuration may ask for the same.
    let mut ask = |recheck: Recheck, count: u32| {
        let asked = round.iter().filter(|other| is_alike(other, &recheck)).count();
        let count = if has_failed(&recheck) { 0 } else { (count as usize).saturating_sub(asked) };
        round.extend(std::iter::repeat_n(recheck, count));
    };
    for (timed, trend) in trends {
        let Some(own) = recheck_of(timed) else { continue };
        let old_winner = timed.previous(earlier).filter(|old| {
            Timed::all(job, timed.class).all(|now| !now.is_same_configuration(old))
                && !timed.shape.dropped.iter().any(|out| out.parameters == old.ranked.parameters)
        });
        if let Some(old) = old_winner {
            ask(Recheck { parameters: old.ranked.parameters.clone(), ..own.clone() }, 1);
        }
        let control = trend.control_job().and_then(|at| control_of(timed, &earlier[..=at]));
        let control = control.map(|old| Recheck {
            control: old.job.id.clone(),
            upload: old.class.upload.clone(),
            ..own.clone()
        });
        let control = control.filter(|control| !has_failed(control));
        let wanted = next_round(&trend, control.is_some());
        ask(own, wanted.own);
        control.into_iter().for_each(|control| ask(control, wanted.of_control));
    }
    round
}

/// The same in the last of these jobs, if only its driver's build was another. The farm still has
/// such a build, as it does not have a driver that was installed.
fn control_of<'a>(timed: Timed<'a>, earlier: &[&'a Job]) -> Option<Timed<'a>> {
    timed.previous(earlier).filter(|old| {
        !timed.is_best_time
            && !old.class.upload.is_empty()
            && old.class.upload != timed.class.upload
            && old.class.kernel_hash == timed.class.kernel_hash
    })
}

fn recheck_of(timed: Timed) -> Option<Recheck> {
    let shape = timed.class.shapes().iter().position(|shape| std::ptr::eq(shape, timed.shape))?;
    Some(Recheck {
        class: timed.class.class.clone(),
        device: timed.device()?.clone(),
        shape: shape as u32,
        parameters: timed.ranked.parameters.clone(),
        problem: timed.shape.problem.clone(),
        upload: timed.class.upload.clone(),
        ..Recheck::default()
    })
}

fn has_same_subject(one: &Recheck, other: &Recheck) -> bool {
    one.class == other.class && one.shape == other.shape && one.parameters == other.parameters
}

fn is_alike(one: &Recheck, other: &Recheck) -> bool {
    has_same_subject(one, other) && one.control.is_empty() == other.control.is_empty()
}

/// What a recheck's own job has measured.
pub fn timing_in(job: &Job, recheck: &Recheck) -> Option<Timing> {
    let class = job.classes.iter().find(|class| {
        class
            .only_device()
            .is_some_and(|own| own.across_builds(&class.info.build) == recheck.device)
    })?;
    let timing = &class.shapes().first()?.start.as_ref()?.timing;
    Some(Timing { steps: Vec::new(), ..timing.clone() })
}

/// The job with each time that was measured again in place of the first. An old winner that was no
/// finalist becomes one.
pub fn with_rechecks(mut job: Job, rechecks: &[Recheck]) -> Job {
    for (at, recheck) in rechecks.iter().enumerate() {
        if rechecks[..at].iter().any(|before| has_same_subject(before, recheck)) {
            continue;
        }
        let class = job.classes.iter_mut().find(|class| class.class == recheck.class);
        let shape = class.and_then(|class| class.shapes_mut().get_mut(recheck.shape as usize));
        let Some(shape) = shape else { continue };
        let all = shape.start.iter_mut().chain(&mut shape.winner).chain(&mut shape.finalists);
        let firsts: Vec<_> = all.filter(|first| first.parameters == recheck.parameters).collect();
        let timings = |are_controls: bool| {
            let same = rechecks.iter().filter(move |other| {
                has_same_subject(other, recheck) && other.control.is_empty() != are_controls
            });
            same.filter_map(|other| other.timing.as_ref())
        };
        let own = firsts.first().map(|first| &first.timing).into_iter().chain(timings(false));
        let Some(timing) = combine(&Vec::from_iter(own), &Vec::from_iter(timings(true))) else {
            continue;
        };
        let is_finalist = !firsts.is_empty();
        for first in firsts {
            first.gflops = first.gflops.map(|own| own * first.timing.median_ms / timing.median_ms);
            // A recheck measures only the time.
            let Timing { median_ms, spread_ms, host_clock, disturbed, repeats, .. } =
                timing.clone();
            first.timing = Timing {
                median_ms,
                spread_ms,
                host_clock,
                disturbed,
                repeats,
                ..first.timing.clone()
            };
        }
        if !is_finalist {
            let parameters = recheck.parameters.clone();
            shape.finalists.push(Ranked { parameters, timing, ..Ranked::default() });
        }
    }
    job
}
