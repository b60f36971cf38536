//! Follows the same hardware back through earlier jobs, across changes of its driver.
//!
//! Labs upgrade one twin at a time, so two classes may well have the same past.

use farm_model::{ClassReport, DeviceId, Job};

/// For each of the `earlier` jobs, oldest first, the class that this one of `job` was then. Where
/// its devices were in several classes, `device` says which to follow.
pub fn follow<'a>(
    job: &Job,
    class: &ClassReport,
    device: Option<&DeviceId>,
    earlier: &[&'a Job],
) -> Vec<Option<&'a ClassReport>> {
    let mut found = vec![None; earlier.len()];
    let mut later = (job, class);
    let mut end = earlier.len();
    loop {
        let latest = |rank: &dyn Fn(&ClassReport) -> Option<usize>| {
            (0..end).rev().find_map(|at| {
                let ranked = earlier[at].classes.iter().filter_map(|old| Some((rank(old)?, old)));
                Some((at, ranked.min_by_key(|(rank, _)| *rank)?.1))
            })
        };
        let by_identity = |old: &ClassReport| match device.filter(|device| old.has_device(device)) {
            Some(_) => Some(0),
            None => distance(later.1, old),
        };
        let by_model = |old: &ClassReport| may_have_become(old, later).then_some(0);
        let Some((at, old)) = latest(&by_identity).or_else(|| latest(&by_model)) else {
            return found;
        };
        (found[at], later, end) = (Some(old), (earlier[at], old), at);
    }
}

/// Whether any class of `job` is this earlier one, or has taken its place. One that was already
/// there `beside` it has not.
pub fn lives_on(old: &ClassReport, beside: &[ClassReport], job: &Job) -> bool {
    job.classes.iter().any(|new| {
        let is_newcomer = beside.iter().all(|other| distance(new, other).is_none());
        distance(new, old).is_some() || is_newcomer && may_have_become(old, (job, new))
    })
}

/// An edited kernel keeps its name, and a renamed spec its source. Tests go by their own names, so
/// any two suites pass.
pub fn is_same_kernel(
    (one_job, one): (&Job, &ClassReport),
    (other_job, other): (&Job, &ClassReport),
) -> bool {
    let are_suites = one.tuning().is_none() && other.tuning().is_none();
    are_suites || one_job.name == other_job.name || one.kernel_hash == other.kernel_hash
}

pub fn share_a_device(one: &ClassReport, other: &ClassReport) -> bool {
    one.members.iter().chain(&one.devices).any(|device| other.has_device(device))
}

fn is_same_model(one: &ClassReport, other: &ClassReport) -> bool {
    let model = |class: &ClassReport| (class.info.label(), class.info.limits.compute_units);
    model(one) == model(other)
}

/// How much doubt there is that both are the same hardware, if their ids say so at all.
fn distance(new: &ClassReport, old: &ClassReport) -> Option<usize> {
    if new.class == old.class {
        return Some(1);
    }
    let is_part_of = |part: &ClassReport, whole: &ClassReport| {
        !whole.class.is_for_one() && part.class.may_serve(&whole.class)
    };
    match share_a_device(new, old) {
        true => Some(if is_same_model(new, old) { 2 } else { 3 }),
        false => (is_part_of(new, old) || is_part_of(old, new)).then_some(4),
    }
}

/// With no id in common, the model must do. It does not if the old class is still there, whole.
fn may_have_become(old: &ClassReport, (job, new): (&Job, &ClassReport)) -> bool {
    let is_still_there = || job.classes.iter().any(|other| distance(other, old).is_some());
    is_same_model(new, old) && !(old.names_all_members() && is_still_there())
}
