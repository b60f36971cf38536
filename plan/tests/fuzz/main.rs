//! A short, repeatable run of the fuzz targets. `scripts/fuzz` runs them guided by coverage.

mod seeds;
mod targets;

use std::panic::catch_unwind;
use std::sync::LazyLock;

use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::bytes::Regex;

use self::targets::TARGETS;

const MUTANTS_PER_TARGET: usize = 150;
const EDGES: &str = "0 -1 0.5 65535 65536 4294967296 281474976710655 9223372036854775807 \
                     -9223372036854775808 18446744073709551616 1e308 5e-324 nan inf";
const AWKWARD: &str = "** ( ) [ ] { } \" ' \\ # , . = * / \n \r \0 é İ \u{feff}";

/// The syntax stays whole, so the mutant reaches what comes after parsing.
fn replace_number(input: &mut Vec<u8>, rng: &mut impl Rng) {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\b[0-9][0-9.]*").unwrap());
    if let Some(place) = NUMBER.find_iter(input).map(|number| number.range()).choose(rng) {
        input.splice(place, EDGES.split(' ').choose(rng).unwrap().bytes());
    }
}

fn replace_piece(input: &mut Vec<u8>, other: &[u8], rng: &mut impl Rng) {
    let mut piece = |length: usize| {
        let start = rng.random_range(0..=length);
        start..length.min(start + rng.random_range(0..12))
    };
    let (place, borrowed) = (piece(input.len()), &other[piece(other.len())]);
    let replacement = match rng.random_range(0..5) {
        0 => Vec::new(),
        1 => input[place.clone()].iter().map(|byte| byte ^ (1 << rng.random_range(0..8))).collect(),
        2 => input[place.clone()].repeat(rng.random_range(2..100)),
        3 => borrowed.to_vec(),
        _ => AWKWARD.split(' ').choose(rng).unwrap().as_bytes().to_vec(),
    };
    input.splice(place, replacement);
}

#[test]
fn mutated_inputs_are_accepted_or_refused_without_a_panic() {
    for target in TARGETS {
        let (seeds, mut rng) = ((target.seeds)(), ChaCha8Rng::seed_from_u64(7));
        let mut accepted = 0;
        for _ in 0..MUTANTS_PER_TARGET {
            let mut input = seeds.choose(&mut rng).unwrap().clone();
            for _ in 0..rng.random_range(1..=2) {
                match rng.random() {
                    true => replace_number(&mut input, &mut rng),
                    false => replace_piece(&mut input, seeds.choose(&mut rng).unwrap(), &mut rng),
                }
            }
            let outcome = catch_unwind(|| (target.accepts)(&input));
            assert!(outcome.is_ok(), "{}: {}", target.name, input.escape_ascii());
            accepted += usize::from(outcome.unwrap());
        }
        // With none accepted, the seeds have gone stale and only the first check is exercised.
        assert!((1..MUTANTS_PER_TARGET).contains(&accepted), "{}: {accepted}", target.name);
    }
}
