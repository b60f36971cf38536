//! What a campaign gives, and what shrinking makes of it.

use farm_generate::{
    CASES_IN_BATCH, Campaign, Case, Feature, Scalar, Shrinker, Support, Traits, program,
};
use itertools::Itertools;

fn cases(campaign: &Campaign, batches: u64) -> impl Iterator<Item = Case> {
    (0..batches).flat_map(|number| campaign.batch(number))
}

fn traits(names: &[&str]) -> Traits {
    names.iter().map(|name| (*name).into()).collect()
}

/// Shrinks the first case that a driver would get wrong. Gives what is left, and the first.
fn shrunk(is_wrong: impl Fn(&Case) -> bool) -> (Case, Case) {
    let first = cases(&Campaign::default(), 100).find(&is_wrong).expect("the generator covers it");
    let mut shrinker = Shrinker::new(first.clone());
    loop {
        let candidates = shrinker.candidates(12);
        assert!(candidates.iter().map(Case::options).all_equal());
        if candidates.is_empty() {
            return (shrinker.failed().last().unwrap().clone(), first);
        }
        shrinker.learn(candidates.iter().position(&is_wrong));
    }
}

/// A change to the generator changes this digest. A change of host or compiler must not.
#[test]
fn a_seed_gives_the_same_kernels_and_answers_on_every_host() {
    let digest = |seed| {
        let mut hasher = blake3::Hasher::new();
        for case in cases(&Campaign { seed, ..Campaign::default() }, 8) {
            hasher.update(format!("{}{:?}", program(&[&case]), case.arguments()).as_bytes());
        }
        hasher.finalize().to_hex()[..12].to_owned()
    };
    assert_eq!(digest(1), "19ce2dc11bcd");
    assert_ne!(digest(2), digest(1));
}

#[test]
fn a_few_batches_cover_the_language() {
    let seen: Traits = cases(&Campaign::default(), 40).flat_map(|case| case.traits()).collect();
    let wanted = "array atomic atomic-result barrier-in-branch barrier-in-loop call constant-memory dimensions \
        divergent-branch divergent-loop early-return global-offset goto local-memory mad_sat opt-disable pointer \
        real-multiply record-copy rounded-integer-to-real shuffle struct switch swizzle-store union vload vstore_half";
    let missing = wanted.split_whitespace().filter(|name| !seen.contains(*name)).collect_vec();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn kernels_keep_within_what_the_device_supports() {
    let without = vec![Feature::Doubles, Feature::LongIntegers, Feature::Atomics];
    let support =
        Support { without, version: (1, 1), most_group_items: 6, most_local_sizes: [4, 2, 1] };
    for case in cases(&Campaign { support, ..Campaign::default() }, 20) {
        let [x, y, z] = case.shape().local;
        assert!(x <= 4 && y <= 2 && z == 1 && x * y <= 6);
        let is_beyond =
            [Scalar::Double, Scalar::Long, Scalar::Ulong].into_iter().any(|own| case.uses(own))
                || case.traits().contains("atomic")
                || case.least_version().is_some();
        assert!(!is_beyond, "{}", program(&[&case]));
    }
}

#[test]
fn only_kernels_with_all_the_traits_of_a_known_bug_are_avoided() {
    let known = traits(&["loop", "barrier"]);
    let campaign = Campaign { avoided: vec![known.clone()], ..Campaign::default() };
    let all = cases(&campaign, 12).map(|case| case.traits()).collect_vec();
    assert_eq!(all.len(), 12 * CASES_IN_BATCH);
    assert!(all.iter().all(|own| !known.is_subset(own)));
    assert!(known.iter().all(|name| all.iter().any(|own| own.contains(name))));
    assert!(Campaign { avoided: vec![Traits::new()], ..campaign }.batch(0).is_empty());
}

#[test]
fn a_bug_in_a_built_in_function_shrinks_to_one_call_of_it() {
    for name in ["mad_sat", "fmod", "shuffle2"] {
        let (small, first) = shrunk(|case| case.traits().contains(name));
        assert!(small.lines() <= 6, "{}", program(&[&small]));
        assert_eq!(
            &small.signature(&first) - &traits(&["groups-of-one"]),
            traits(&[name]),
            "{}",
            program(&[&small])
        );
    }
}

#[test]
fn a_bug_in_control_flow_shrinks_to_that_control_flow() {
    let needed = traits(&["barrier-in-loop", "divergent-branch"]);
    let (small, first) = shrunk(|case| needed.is_subset(&case.traits()));
    assert!(small.lines() <= 14 && small.shape().items() <= 4, "{}", program(&[&small]));
    let implied = traits(&["barrier", "branch", "loop"]);
    assert_eq!(&small.signature(&first) - &implied, needed, "{}", program(&[&small]));
}

#[test]
fn shrinking_ends_whichever_candidates_fail_and_each_has_an_answer() {
    let count = std::env::var("BATCHES").map_or(3, |count| count.parse().unwrap());
    for number in 0..count {
        let mut shrinker = Shrinker::new(Campaign::default().batch(number).remove(0));
        // A driver that fails one candidate in eight leaves much for the later edits.
        let fails = |case: &Case| blake3::hash(program(&[case]).as_bytes()).as_bytes()[0] < 32;
        while let candidates @ [_, ..] = &shrinker.candidates(12)[..] {
            assert!(
                candidates
                    .iter()
                    .all(|case| case.arguments().iter().any(|own| own.expected.is_some()))
            );
            shrinker.learn(candidates.iter().position(fails));
        }
        assert!(shrinker.failed().len() > 1);
    }
}
