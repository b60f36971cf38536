//! What Oclgrind runs of a configuration. It is a simulator, so that must be small.

use std::cmp::Reverse;

use farm_expr::{Bindings, Value};
use farm_spec::SpecError;
use farm_spec::launch::{Command, Dispatch, Launch};
use farm_spec::work::Scope;

use super::TunePlan;
use super::orders::other_problems;

/// The largest of the job's problems within this size runs whole. Bytes count beyond the smallest
/// problem's, which are scratch space as a rule, and cost no time.
const QUICK: Size = Size { bytes: 64 << 10, work_items: 1 << 12 };
const QUICK_IF_REQUIRED: Size = Size { bytes: 256 << 10, work_items: 1 << 16 };
/// Failing that, the smallest does if it is within this size.
const MOST: Size = Size { bytes: 16 << 20, work_items: 1 << 13 };
const MOST_IF_REQUIRED: Size = Size { bytes: 64 << 20, work_items: 1 << 22 };
/// A derived problem shrinks until it is within this size.
const DERIVED: Size = Size { bytes: 64 << 10, work_items: 1 << 9 };
/// Limits a problem of which only the first work-groups run: its inputs, and what is kept of them.
const MOST_BYTES_MADE: usize = 1 << 30;
const MOST_BYTES_KEPT: usize = 32 << 20;

pub struct Simulation {
    pub problem: Bindings,
    pub launch: Launch,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    bytes: usize,
    work_items: usize,
}

#[derive(Clone)]
struct Candidate {
    problem: Bindings,
    launch: Launch,
    size: Size,
    /// Those of its widest launch.
    groups: usize,
    has_whole_groups: bool,
}

impl Size {
    fn is_within(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.work_items <= limit.work_items
    }

    /// Whether a tenth has gone of what was too large for a derived problem. Less than that comes
    /// from a value such as a filter's width, without which neighbours would have nothing to share.
    fn is_progress_from(self, before: Self) -> bool {
        let has_shrunk = |now: usize, then: usize, most| then > most && now <= then - then / 10;
        self.is_within(before)
            && (has_shrunk(self.bytes, before.bytes, DERIVED.bytes)
                || has_shrunk(self.work_items, before.work_items, DERIVED.work_items))
    }
}

impl Candidate {
    fn new(problem: Bindings, launch: Launch) -> Self {
        let expansion = launch.commands.expand(&launch.data).unwrap_or_default();
        let mut size = Size { bytes: launch.data.bytes(), work_items: 0 };
        let mut groups = 0;
        let mut has_whole_groups = !expansion.operations.is_empty();
        for operation in &expansion.operations {
            let Command::Launch(Dispatch { global, local, .. }) = &operation.command else {
                continue;
            };
            let count = |sides: &[usize]| sides.iter().copied().fold(1, usize::saturating_mul);
            size.work_items = size.work_items.saturating_add(count(global));
            groups = groups.max(count(global) / count(local).max(1));
            has_whole_groups &= global.iter().zip(local).all(|(all, own)| all.is_multiple_of(*own));
        }
        Self { problem, launch, size, groups, has_whole_groups }
    }

    fn can_run_in_part(&self) -> bool {
        let data = &self.launch.data;
        let longest = Scope::FirstGroups.longest_buffer(data).unwrap_or(usize::MAX);
        let kept = data.buffers.iter().map(|buffer| match buffer.image {
            Some(_) => buffer.bytes(),
            None => buffer.bytes().min(longest),
        });
        self.size.bytes <= MOST_BYTES_MADE && kept.sum::<usize>() <= MOST_BYTES_KEPT
    }

    fn with_scope(&self, scope: Scope) -> Simulation {
        let launch = self.launch.clone().for_sanitizer();
        Simulation { problem: self.problem.clone(), launch, scope }
    }
}

impl TunePlan {
    /// A small problem, and then the first work-groups of the job's smallest. Those settle what
    /// the first leaves open, because it is derived or takes too long. The tuned problem comes last,
    /// for races that a small one's loops have too few rounds for.
    pub(super) fn simulations(
        &self,
        shape: usize,
        parameters: &Bindings,
    ) -> Result<Vec<Simulation>, SpecError> {
        let own = &self.shapes[shape];
        let candidate = |problem: Bindings| {
            let launch = self.spec.launch(&problem, parameters, &own.first_allowed)?;
            Ok(Candidate::new(problem, launch))
        };
        let is_allowed = |problem: &Bindings| self.spec.allows(problem, parameters);
        let shapes = self.shapes.iter().map(|other| other.problem.clone()).filter(is_allowed);
        let problems = shapes.chain(other_problems(&self.spec, own, parameters));
        let mut candidates = problems.map(candidate).collect::<Result<Vec<_>, SpecError>>()?;
        candidates.sort_by_key(|candidate| candidate.size);
        let smallest = candidates.first().ok_or_else(too_large)?;

        let (quick, most) = match self.requires_sanitizer {
            true => (QUICK_IF_REQUIRED, MOST_IF_REQUIRED),
            false => (QUICK, MOST),
        };
        let quick = Size { bytes: (smallest.size.bytes + quick.bytes).min(most.bytes), ..quick };
        let whole = candidates.iter().rfind(|candidate| candidate.size.is_within(quick));
        let whole = whole.or(candidates.iter().find(|candidate| candidate.size.is_within(most)));
        let small = whole.map(|whole| whole.with_scope(Scope::Whole)).or_else(|| {
            let derived =
                shrink(smallest, |problem| candidate(Some(problem).filter(is_allowed)?).ok());
            derived.size.is_within(most).then(|| derived.with_scope(Scope::Derived))
        });
        let mut all = Vec::from_iter(small);
        if smallest.can_run_in_part() {
            let is_tuned = |candidate: &&Candidate| candidate.problem == own.problem;
            let tuned = candidates.iter().find(is_tuned).filter(|tuned| tuned.can_run_in_part());
            all.push(smallest.with_scope(Scope::FirstGroups));
            all.extend(
                [Scope::FirstRounds, Scope::Races]
                    .map(|scope| tuned.unwrap_or(smallest).with_scope(scope)),
            );
        }
        if all.is_empty() { Err(too_large()) } else { Ok(all) }
    }
}

fn too_large() -> SpecError {
    let cause =
        "Oclgrind needs a smaller problem; add one to the spec, as in checks = [{ N = 4096 }]";
    SpecError::new("--sanitize", cause)
}

/// Halves the problem's largest value for as long as that makes the launch smaller, and leaves it
/// work-groups that could race with each other.
fn shrink(start: &Candidate, candidate: impl Fn(Bindings) -> Option<Candidate>) -> Candidate {
    let mut best = start.clone();
    while !best.size.is_within(DERIVED) {
        let values = best.problem.iter().filter_map(|(name, value)| match value {
            Value::Int(number @ 2..) => Some((name, *number)),
            _ => None,
        });
        let mut values: Vec<_> = values.collect();
        values.sort_by_key(|(_, number)| Reverse(*number));
        // A power of two is the likeliest to divide into work-groups.
        let changes = values.into_iter().flat_map(|(name, number)| {
            [number / 2, 1 << (number / 2).ilog2()].map(|less| (name.clone(), Value::Int(less)))
        });
        let problems =
            changes.map(|change| best.problem.clone().into_iter().chain([change]).collect());
        let smaller = problems.filter_map(&candidate).find(|next| {
            next.size.is_progress_from(best.size)
                && next.has_whole_groups
                && next.groups >= best.groups.min(2)
        });
        let Some(smaller) = smaller else { break };
        best = smaller;
    }
    best
}
