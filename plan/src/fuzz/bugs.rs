//! The bugs that a job knows of, and how each fares on one class.

use std::collections::BTreeMap;

use farm_model::{Bug, FuzzFinding, Outcome, Reason, Status, Traits, TrialResult};

#[derive(Default)]
pub struct Bugs(BTreeMap<String, Known>);

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    EarlierJob,
    ThisClass,
    OtherClass,
}

struct Known {
    bug: Bug,
    origin: Origin,
    /// The signatures of other small kernels that are taken to show the same bug.
    variants: Vec<Traits>,
    hits: u64,
    tested: Option<Tested>,
}

struct Tested {
    status: Status,
    detail: Reason,
    trial: u64,
}

impl Known {
    fn has_failed(&self) -> Option<&Tested> {
        self.tested
            .as_ref()
            .filter(|tested| tested.status.is_failure() || tested.status == Status::Flake)
    }

    /// Whether the class has it, as far as is known.
    fn is_here(&self) -> bool {
        self.has_failed().is_some() || self.tested.is_none() && self.origin == Origin::ThisClass
    }

    /// A crash and a wrong answer often have one cause. A refusal has another.
    fn may_end_in(&self, status: Status) -> bool {
        let is_refusal = |status| status == Status::BuildError;
        self.is_here()
            && self
                .tested
                .as_ref()
                .is_none_or(|tested| is_refusal(tested.status) == is_refusal(status))
    }

    fn signatures(&self) -> impl Iterator<Item = &Traits> {
        [&self.bug.signature].into_iter().chain(&self.variants)
    }
}

impl Bugs {
    /// False if it is known already.
    pub fn add(&mut self, bug: Bug, origin: Origin) -> bool {
        let is_new = !self.0.contains_key(&bug.name);
        let known = Known { bug, origin, variants: Vec::new(), hits: 0, tested: None };
        self.0.entry(known.bug.name.clone()).or_insert(known).hits +=
            u64::from(origin == Origin::ThisClass);
        is_new
    }

    pub fn add_variant(&mut self, of: &str, signature: &Traits) {
        if let Some(known) = self.0.get_mut(of) {
            known.hits += 1;
            let is_covered = known.signatures().any(|own| signature.include(own));
            known.variants.extend((!is_covered).then(|| signature.clone()));
        }
    }

    pub fn get(&self, name: &str) -> Option<&Bug> {
        self.0.get(name).map(|known| &known.bug)
    }

    pub fn record(&mut self, TrialResult { trial, outcome, number, .. }: &TrialResult) {
        if let Some(known) = self.0.get_mut(&*trial.key) {
            let detail = outcome.detail.abridged();
            known.tested = Some(Tested { status: outcome.status, detail, trial: *number });
        }
    }

    /// Until then, the class cannot know what to steer away from.
    pub fn are_earlier_ones_tested(&self) -> bool {
        self.0.values().all(|known| known.origin != Origin::EarlierJob || known.tested.is_some())
    }

    pub fn avoided(&self) -> Vec<Traits> {
        self.0
            .values()
            .filter(|known| known.is_here())
            .flat_map(Known::signatures)
            .cloned()
            .collect()
    }

    /// Lays a kernel's fault on a known bug, if it has all the traits of one.
    pub fn explain(&mut self, traits: &Traits, status: Status) -> bool {
        let explains = |known: &&mut Known| {
            known.may_end_in(status) && known.signatures().any(|own| traits.include(own))
        };
        self.0.values_mut().find(explains).map(|known| known.hits += 1).is_some()
    }

    /// The known bug that a small kernel with this signature and outcome shows, if there is one.
    pub fn same_as(&self, signature: &Traits, outcome: &Outcome) -> Option<String> {
        let is_same = |known: &&Known| {
            let tested = known.tested.as_ref();
            let ends_alike = tested.is_none_or(|tested| tested.status == outcome.status);
            // All wrong answers look the same, but one signal or error code in one phase says more.
            let stops_alike = outcome.status != Status::Fail
                && tested.is_some_and(|tested| tested.detail.cause() == outcome.detail.cause());
            known.signatures().any(|own| {
                signature.include(own)
                    || ends_alike && are_alike(own, signature)
                    || stops_alike && own.0.intersection(&signature.0).count() >= 3
            })
        };
        let mut possible = self.0.values().filter(|known| known.may_end_in(outcome.status));
        possible.find(is_same).map(|known| known.bug.name.clone())
    }

    pub fn findings(&self) -> Vec<FuzzFinding> {
        let finding = |known: &Known| {
            let Tested { status, detail, trial } = known.has_failed()?;
            Some(FuzzFinding {
                bug: known.bug.clone(),
                status: *status,
                detail: detail.clone(),
                trial: *trial,
                hits: known.hits,
                known: known.origin == Origin::EarlierJob,
            })
        };
        self.0.values().filter_map(finding).collect()
    }

    pub fn passed(&self) -> Vec<String> {
        let has_passed = |known: &&Known| {
            known.tested.as_ref().is_some_and(|tested| tested.status == Status::Pass)
        };
        self.0.values().filter(has_passed).map(|known| known.bug.name.clone()).collect()
    }
}

/// Shrinking ends in some local minimum, which may keep a trait or two that the bug does not need.
/// So signatures are alike if they share most of their traits.
fn are_alike(known: &Traits, new: &Traits) -> bool {
    let shared = known.0.intersection(&new.0).count();
    let all = known.0.union(&new.0).count();
    2 * shared > all || 2 * shared == all && known.include(new)
}
