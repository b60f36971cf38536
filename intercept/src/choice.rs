//! Which of a kernel's launches become cases. That must be decided before a launch runs, and so
//! before its time is known.
//!
//! Launches with the same sizes have one *shape*, and with the same scalars too they are one *variant*.

use std::collections::HashMap;

use crate::launch::Launch;
use crate::ledger::{ALL_VARIANTS, Ledger, Tally};

const FIRST_CASES: u32 = 3;
const FIRST_CASES_OF_A_SHAPE: u32 = 2;
/// Past these, launches share a tally: a shape's further variants, and all further shapes.
const VARIANTS_OF_A_SHAPE: u32 = 8;
const SHAPES: usize = 64;
const FURTHER_SHAPES: u64 = 1;
/// How often a variant is recorded if each time it changes nothing, and so shows little.
const TRIES: u32 = 3;
/// Timing a launch costs 20 µs on NVIDIA's driver. So of a variant's many launches only one in up to
/// this many is timed, and stands for those before it. Those after the last are a small share.
const LONGEST_STRIDE: u64 = 64;
const LAUNCHES_FOR_A_STRIDE: u64 = 16;

pub struct History {
    pub whole: Tally,
    shapes: HashMap<u64, Shape>,
    variants: HashMap<u64, Variant>,
    cases: u32,
    most_work_items: u64,
    /// The kernel's time so far, when a variant was last recorded for its share of that.
    time_at_last_heavy: u64,
}

#[derive(Default)]
struct Shape {
    variants: u32,
    cases: u32,
}

struct Variant {
    tally: Tally,
    tries: u32,
    /// The count of its launches from which it is to be recorded again.
    next_try: Option<u64>,
    /// Its launches since the last one that was timed.
    untimed: u64,
}

pub struct Choice {
    /// `None` once the ledger is full.
    pub tally: Option<Tally>,
    pub is_case: bool,
    /// How many launches its time stands for. Zero if it is not to be timed.
    pub weight: u64,
}

impl History {
    pub fn new(ledger: &Ledger, kernel: u64) -> Option<Self> {
        Some(Self {
            whole: ledger.tally(kernel, ALL_VARIANTS)?,
            shapes: HashMap::new(),
            variants: HashMap::new(),
            cases: 0,
            most_work_items: 0,
            time_at_last_heavy: 0,
        })
    }

    /// The first few variants are cases, and then each that is much larger than all before it, or
    /// that has come to take a good share of the kernel's time.
    pub fn choose(&mut self, ledger: &Ledger, launch: &Launch, must_be_timed: bool) -> Choice {
        let (mut shape_key, mut key) = launch.shape_and_variant();
        if self.shapes.len() >= SHAPES && !self.shapes.contains_key(&shape_key) {
            shape_key = FURTHER_SHAPES;
        }
        let shape = self.shapes.entry(shape_key).or_default();
        if shape.variants >= VARIANTS_OF_A_SHAPE && !self.variants.contains_key(&key) {
            key = shape_key;
        }
        let is_larger = launch.work_items() / 2 >= self.most_work_items;
        if !self.variants.contains_key(&key)
            && let Some(tally) = ledger.tally(launch.kernel, key)
        {
            shape.variants += 1;
            self.variants.insert(key, Variant { tally, tries: 0, next_try: None, untimed: 0 });
        }
        let Some(variant) = self.variants.get_mut(&key) else {
            self.most_work_items = self.most_work_items.max(launch.work_items());
            return Choice { tally: None, is_case: is_larger, weight: 1 };
        };
        let time = self.whole.nanoseconds();
        let is_new = variant.tries == 0;
        let is_early = self.cases < FIRST_CASES && shape.cases < FIRST_CASES_OF_A_SHAPE;
        let is_heavy = variant.tally.nanoseconds() > time / 4 && time / 2 > self.time_at_last_heavy;
        let is_due = variant.next_try.is_some_and(|count| variant.tally.launches() >= count);
        let is_case = is_due || is_larger || is_new && (is_early || is_heavy);
        if is_case {
            variant.tries += 1;
            variant.next_try = None;
            shape.cases += 1;
            self.cases += 1;
            self.most_work_items = self.most_work_items.max(launch.work_items()).max(1);
            if is_heavy {
                self.time_at_last_heavy = time;
            }
        }
        variant.untimed += 1;
        let stride = (variant.tally.launches() / LAUNCHES_FOR_A_STRIDE).min(LONGEST_STRIDE);
        let is_timed = must_be_timed || is_case || variant.untimed >= stride;
        let weight = if is_timed { std::mem::take(&mut variant.untimed) } else { 0 };
        Choice { tally: Some(variant.tally), is_case, weight }
    }

    /// A recorded launch of this variant has left its memory as it was.
    pub fn try_again(&mut self, key: u64) {
        if let Some(variant) = self.variants.get_mut(&key).filter(|own| own.tries < TRIES) {
            variant.next_try = Some(variant.tally.launches() * u64::from(variant.tries.pow(2)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;
    use crate::launch::Argument;
    use crate::ledger::WORDS;

    /// Each launch is its size, its scalar and its time. Returns the indices of the cases.
    fn cases(launches: impl Iterator<Item = [u64; 3]>) -> Vec<usize> {
        let ledger = Ledger::new(Vec::from_iter((0..WORDS).map(|_| AtomicU64::new(0))).leak());
        let mut history = History::new(&ledger, 1).unwrap();
        let mut exact = 0;
        let mut is_case = |[size, scalar, time]: [u64; 3]| {
            let launch = Launch {
                number: 1,
                kernel: 1,
                global: vec![size],
                local: Vec::new(),
                offset: Vec::new(),
                arguments: vec![Argument::Value { bytes: scalar.to_le_bytes().into() }],
            };
            let Choice { tally, is_case, weight } = history.choose(&ledger, &launch, false);
            for tally in tally.into_iter().chain([history.whole]) {
                tally.count_launch();
                tally.add_time(weight * time);
            }
            exact += time;
            assert!(history.whole.nanoseconds() as f64 >= 0.9 * exact as f64);
            is_case
        };
        launches.enumerate().filter(|(_, launch)| is_case(*launch)).map(|(at, _)| at).collect()
    }

    #[test]
    fn many_launches_give_a_few_cases() {
        assert_eq!(cases((0..20_000).map(|_| [64, 0, 10])), [0]);
        assert_eq!(cases((0..20_000).map(|step| [64, step, 10])).len(), 3);
        assert!(cases((1..20_000).map(|size| [size, 0, size])).len() < 20);
    }

    #[test]
    fn a_late_launch_is_a_case_if_it_is_larger_or_takes_the_time() {
        let early = || (0..6).map(|step| [64 + step, 0, 10]);
        assert_eq!(cases(early().chain([[4096, 0, 10]])).last(), Some(&6));
        assert_eq!(cases(early().chain([[64, 7, 5000]; 9])).last(), Some(&7));
        assert_eq!(cases(early().chain([[64, 7, 1]; 9])).last(), Some(&2));
    }
}
