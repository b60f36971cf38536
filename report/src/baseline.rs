//! A conformance job's results as the text of a new baseline.

use std::collections::BTreeMap;

use farm_model::{ClassReport, Status, Verdict};
use farm_spec::baseline::{Baseline, Known, entry_name, parse_entry};

use crate::error::Error;
use crate::stored::StoredJob;

/// The status of every test and subtest that ran on a class, and is not on a list of skips or flakes.
pub struct Observed(BTreeMap<String, Status>);

impl Observed {
    /// `classes` share a baseline, which must expect a failure that any of them has.
    pub fn of(stored: &StoredJob, classes: &[&ClassReport]) -> Result<Self, Error> {
        let mut statuses = BTreeMap::<String, Status>::new();
        for class in classes {
            let lists = stored.baseline(class)?;
            let is_listed = |name: &str| lists.skipped_by(name).is_some() || lists.is_flaky(name);
            for result in stored.tests(class) {
                let name = &result.trial.key;
                let outcome = &result.outcome;
                if outcome.status == Status::NotRun || is_listed(name) {
                    continue;
                }
                let subtests = outcome.subtests().iter();
                let subtests = subtests.map(|sub| (format!("{name}@{}", sub.name), sub.status));
                for (name, status) in subtests.chain([(name.to_string(), outcome.status)]) {
                    if !is_listed(&name)
                        && statuses.get(&name).is_none_or(|known| !known.is_failure())
                    {
                        statuses.insert(name, status);
                    }
                }
            }
        }
        Ok(Self(statuses))
    }

    /// Takes the flakes out, and returns the lines that a list of flakes needs for them.
    /// `inherited` is what holds already.
    pub fn take_new_flakes(&mut self, inherited: &Baseline) -> String {
        self.0.retain(|name, _| !inherited.is_flaky(name));
        let flaky = self.0.iter().filter(|(_, status)| **status == Status::Flake);
        let patterns = flaky.map(|(name, _)| format!("^{}$\n", regex::escape(name))).collect();
        self.0.retain(|_, status| *status != Status::Flake);
        patterns
    }

    /// A list of failures with only those lines of `old` changed that the results contradict.
    /// `inherited` is what holds without this list.
    pub fn updated_failures(&self, old: &str, inherited: &Baseline) -> String {
        let statuses: BTreeMap<_, _> =
            self.0.iter().map(|(name, status)| (entry_name(name), *status)).collect();
        let mut unlisted = statuses.clone();
        let mut new = String::new();
        let holds = |known: Known, status| known.verdict(status) < Verdict::Flake;
        for line in old.lines() {
            let entry = parse_entry(line).ok().flatten();
            match entry.and_then(|(name, known)| Some((*statuses.get(&name)?, name, known))) {
                Some((status, _, known)) if !holds(known, status) => continue,
                Some((_, name, _)) => drop(unlisted.remove(&name)),
                None => {}
            }
            new += &format!("{line}\n");
        }
        for (name, status) in unlisted {
            if !holds(inherited.known(&name), status) {
                new += &format!("{name},{}\n", Known::of(status));
            }
        }
        new
    }
}
