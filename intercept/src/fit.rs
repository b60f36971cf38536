//! Whether a winner may stand in for one launch, and with which sizes.

use crate::launch::{Argument, Memory};
use crate::winners::{Kernel, Outcome, Winner};

/// Winners count their places in an `int`.
const LARGEST_SIZE: usize = 1 << 30;
const ALIGNMENT: u64 = 16;
/// About what keeps one compute unit busy.
const LANES_OF_A_GPU: u64 = 1024;
const GROUPS_OF_A_CPU: u64 = 4;
/// How much more of a launch may be padding than was when the winner was timed.
const MORE_PADDING: f64 = 1.5;

/// The original's, as the program has given them.
#[derive(Clone, Copy)]
pub struct Sizes<'a> {
    pub global: &'a [usize],
    pub local: &'a [usize],
    pub offset: &'a [usize],
}

/// What the driver would hold the original's local size against.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub most_in_group: usize,
    pub longest_sides: [usize; 3],
    pub has_required_group: bool,
}

impl Sizes<'_> {
    fn work_items(&self) -> f64 {
        self.global.iter().map(|size| *size as f64).product()
    }
}

impl Kernel {
    /// How unlike its own these sizes are.
    pub(crate) fn distance_to(&self, sizes: Sizes) -> f64 {
        let ratio =
            sizes.work_items() / self.global.iter().map(|size| *size as f64).product::<f64>();
        let mismatches = [!is_same(sizes.global, &self.global), !is_same(sizes.local, &self.local)];
        let tie_break = mismatches.into_iter().filter(|differs| *differs).count() as f64 / 100.0;
        if sizes.global.len() == self.global.len() {
            ratio.max(1.0 / ratio) + tie_break
        } else {
            f64::INFINITY
        }
    }

    /// A launch that the driver might refuse goes to it unchanged, so that the program gets that error.
    pub(crate) fn check_sizes(&self, sizes: Sizes, limits: &Limits) -> Result<(), Outcome> {
        let Sizes { global, local, offset } = sizes;
        let is_within_limits = || {
            !limits.has_required_group
                && local.iter().zip(limits.longest_sides).all(|(side, most)| *side <= most)
                && local.iter().product::<usize>() <= limits.most_in_group
        };
        let holds = global.len() == self.global.len()
            && global.iter().all(|size| (1..=LARGEST_SIZE).contains(size))
            && global.iter().zip(local).all(|(all, own)| all.is_multiple_of(*own))
            && offset.iter().all(|first| *first == 0 || self.has_offset && *first <= LARGEST_SIZE)
            && (is_same(local, &self.local) || is_within_limits());
        holds.then_some(()).ok_or(Outcome::OtherSizes)
    }

    /// The error says which assumption does not hold. `host_address` says where memory lies that is the program's own.
    pub(crate) fn check<'a>(
        &self,
        winner: &Winner,
        sizes: Sizes,
        arguments: impl Iterator<Item = &'a Argument> + Clone,
        host_address: impl Fn(&Memory) -> Option<u64>,
    ) -> Result<(), Outcome> {
        let nth = |index: u64| arguments.clone().nth(index as usize);
        let is_unknown =
            |own: &Argument| matches!(own, Argument::Unset | Argument::SvmPointer | Argument::Pipe);
        let is_memory = |index: &u64| matches!(nth(*index), Some(Argument::Memory { .. }));
        if arguments.clone().any(is_unknown) || !winner.memories.iter().all(is_memory) {
            return Err(Outcome::UnknownArgument);
        }
        let mut constants = winner.constants.iter();
        if !constants.all(|own| matches!(nth(own.argument), Some(Argument::Value { bytes }) if *bytes == own.bytes)) {
            return Err(Outcome::OtherConstants);
        }
        // All of the program's own memory counts as one root.
        let places = arguments.clone().filter_map(|argument| match argument {
            Argument::Memory { memory } => {
                let (root, start) = host_address(memory)
                    .map_or((memory.root, memory.offset), |address| (0, address));
                Some((root, start, start + memory.bytes))
            }
            _ => None,
        });
        let mut places = Vec::from_iter(places);
        places.sort_unstable();
        if !winner.may_overlap
            && places.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[1].1 < pair[0].2)
        {
            return Err(Outcome::Overlap);
        }
        if winner.needs_alignment && places.iter().any(|(_, start, _)| start % ALIGNMENT != 0) {
            return Err(Outcome::Misaligned);
        }
        if winner.needs_local && !is_same(sizes.local, &self.local) {
            return Err(Outcome::OtherSizes);
        }
        self.check_speed(winner, sizes)
    }

    /// A winner is right at any size, but was only timed at one. It may leave most of the device idle
    /// on a much smaller launch, or most of each group on a narrow one.
    fn check_speed(&self, winner: &Winner, sizes: Sizes) -> Result<(), Outcome> {
        if winner.group.is_empty() {
            return Ok(());
        }
        let mut timed = [1; 3];
        timed.iter_mut().zip(&self.global).for_each(|(size, own)| *size = *own as usize);
        let timed = Sizes { global: &timed[..self.global.len()], ..sizes };
        let lanes = |sizes: Sizes| {
            winner.global_for(sizes.global).iter().map(|size| *size as f64).product::<f64>()
        };
        let per_unit = if self.is_on_cpu {
            GROUPS_OF_A_CPU * winner.group.iter().product::<u64>()
        } else {
            LANES_OF_A_GPU
        };
        let enough = lanes(timed).min((per_unit * self.compute_units) as f64) / 2.0;
        let is_padded =
            lanes(sizes) / sizes.work_items() > MORE_PADDING * lanes(timed) / timed.work_items();
        if lanes(sizes) < enough || is_padded { Err(Outcome::TooSmall) } else { Ok(()) }
    }
}

fn is_same(sizes: &[usize], recorded: &[u64]) -> bool {
    sizes.iter().map(|size| *size as u64).eq(recorded.iter().copied())
}

impl Winner {
    /// For a winner with groups of its own. Further dimensions have the size 1.
    pub(crate) fn global_for(&self, original: &[usize]) -> [usize; 3] {
        let mut global = [1; 3];
        global[..original.len()].copy_from_slice(original);
        if self.is_swapped {
            global.swap(0, 1);
        }
        for ((size, group), items) in global.iter_mut().zip(&self.group).zip(&self.items) {
            *size = size.div_ceil(*items as usize).next_multiple_of(*group as usize);
        }
        global
    }
}
