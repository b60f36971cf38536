//! One test's results held against its baseline.

use std::collections::BTreeMap;

use farm_model::{CircumstanceKind, Outcome, Status, Verdict};
use serde::{Deserialize, Serialize};

/// What a baseline says of a test or subtest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum Known {
    #[default]
    Pass,
    Fail,
    Crash,
    Timeout,
    /// It fails in some way. deqp-runner's results say no more of a failure that was expected.
    ExpectedFail,
    Flake,
}

impl Known {
    /// The entry that expects this status.
    pub fn of(status: Status) -> Self {
        match status {
            Status::Pass | Status::Skip | Status::NotRun => Self::Pass,
            Status::Fail | Status::BuildError | Status::LaunchError => Self::Fail,
            Status::Crash => Self::Crash,
            Status::Timeout => Self::Timeout,
            Status::Flake => Self::Flake,
        }
    }

    pub fn verdict(self, status: Status) -> Verdict {
        match (self, Self::of(status)) {
            _ if status == Status::NotRun => Verdict::Missing,
            (Self::Pass | Self::Flake, _) if status == Status::Skip => Verdict::Skip,
            (Self::Pass | Self::Flake, Self::Pass) => Verdict::Pass,
            (Self::Flake, _) => Verdict::KnownFlake,
            (_, Self::Flake) => Verdict::Flake,
            (_, Self::Pass) | (Self::Crash | Self::Timeout, Self::Fail) => Verdict::Improvement,
            (known, now) if known == now || known == Self::ExpectedFail => Verdict::ExpectedFail,
            _ => Verdict::Regression,
        }
    }
}

/// What an agent needs of the baseline to tell whether a test must run again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub test: Known,
    pub subtests: BTreeMap<String, Known>,
    /// It is on a skip list and is being rechecked, so only a pass is news.
    pub is_skipped: bool,
}

impl Expected {
    pub fn subtest(&self, name: &str) -> Known {
        self.subtests.get(name).copied().unwrap_or_default()
    }

    pub fn is_met_by(&self, outcome: &Outcome) -> bool {
        if self.is_skipped {
            return outcome.status != Status::Pass;
        }
        let is_met = |known: Known, status| known.verdict(status) <= Verdict::ExpectedFail;
        is_met(self.test, outcome.status)
            && outcome.subtests().iter().all(|sub| is_met(self.subtest(&sub.name), sub.status))
    }

    /// What two runs of a test add up to. Failing in two unexpected ways is no flake, but a failure.
    pub fn reconcile(&self, first: Outcome, mut second: Outcome) -> Outcome {
        let is_flake = |known: Known, one: Status, other: Status| {
            let is_excused = |status| known.verdict(status) != Verdict::Regression;
            let has_passed = one == Status::Pass || other == Status::Pass;
            one != other
                && (has_passed || Known::of(one) != Known::of(other))
                && (is_excused(one) || is_excused(other))
        };
        let before: BTreeMap<_, _> = first.subtests().iter().map(|s| (&s.name, s.status)).collect();
        for subtest in &mut second.test_mut().subtests {
            let known = self.subtest(&subtest.name);
            if before.get(&subtest.name).is_some_and(|was| is_flake(known, *was, subtest.status)) {
                subtest.status = Status::Flake;
            }
        }
        if first.status != second.status {
            let tell = |run: &Outcome| match run.detail.is_empty() {
                true => run.status.to_string(),
                false => format!("{} ({})", run.status, run.detail),
            };
            let words = format!("first {}, then {}", tell(&first), tell(&second));
            let failed = if second.status.is_failure() { &second } else { &first };
            second.detail = failed.detail.clone().with(CircumstanceKind::Rerun, words);
            if is_flake(self.test, first.status, second.status) {
                second.status = Status::Flake;
            }
        }
        second
    }
}
