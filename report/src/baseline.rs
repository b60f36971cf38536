//! A conformance job's results as the text of a new baseline.

use std::collections::BTreeMap;

use farm_workload::baseline::{Baseline, Known, entry_name, parse_entry};
use farm_workload::model::{ClassReport, Status, Verdict};

use crate::error::Error;
use crate::stored::StoredJob;

/// The status of every test and subtest that ran on a class, and is not on a list of skips or flakes.
pub struct Observed(BTreeMap<String, Status>);

impl Observed {
    pub fn of(stored: &StoredJob, class: &ClassReport) -> Result<Self, Error> {
        let (lists, mut statuses) = (stored.baseline(class)?, BTreeMap::new());
        let is_listed = |name: &str| lists.skipped_by(name).is_some() || lists.is_flaky(name);
        for result in stored.tests(class) {
            let (name, outcome) = (&result.trial.key, &result.outcome);
            if outcome.status != Status::NotRun && !is_listed(name) {
                statuses.insert(name.to_string(), outcome.status);
                let subtests = outcome.subtests().iter();
                statuses.extend(subtests.map(|sub| (format!("{name}@{}", sub.name), sub.status)));
            }
        }
        statuses.retain(|name, _| !is_listed(name));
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
        let (mut unlisted, mut new) = (statuses.clone(), String::new());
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
