//! What changed from one job or night to another.

mod compare;
mod coverage;
mod statuses;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use farm_model::text::count;
use farm_model::{Change, ChangeKind, Coverage, Diff, Omission};
use itertools::Itertools;

pub use self::compare::{Comparison, Relation, compare};
pub(crate) use self::statuses::TrialStatus;
pub use self::statuses::{JobStatuses, Past};

const CHANGES_KEPT: usize = 500;
const OMISSIONS_KEPT: usize = 100;

/// Counts all the changes, and keeps the gravest.
pub fn summarize(before: String, after: String, comparison: Comparison) -> Diff {
    let Comparison { mut changes, unfinished, mut coverage } = comparison;
    let mut counts = BTreeMap::new();
    changes.iter().for_each(|change| *counts.entry(change.kind.to_string()).or_default() += 1);
    changes.sort_by(|a, b| (a.kind, &a.name, &a.subject).cmp(&(b.kind, &b.name, &b.subject)));
    changes.truncate(CHANGES_KEPT);
    coverage.omissions.sort_by_key(|omission| omission.cause);
    coverage.omissions.truncate(OMISSIONS_KEPT);
    Diff { before, after, counts, changes, unfinished, coverage: Some(coverage) }
}

#[derive(Clone)]
pub struct DiffReport<'a> {
    pub before: &'a str,
    pub after: &'a str,
    /// How many changes of each kind there are, gravest first.
    pub counts: BTreeMap<ChangeKind, u64>,
    /// Gravest first.
    pub changes: &'a [Change],
    /// How many changes are counted but not listed.
    pub unlisted: u64,
    /// What was cancelled before it could be compared.
    pub unfinished: &'a [String],
    /// `None` for a night that an earlier release has judged.
    pub coverage: Option<&'a Coverage>,
}

impl<'a> DiffReport<'a> {
    pub fn of(diff: &'a Diff) -> Self {
        let Diff { before, after, counts, changes, unfinished, coverage } = diff;
        let unlisted = counts.values().sum::<u64>().saturating_sub(changes.len() as u64);
        let counts = counts.iter().filter_map(|(kind, n)| Some((kind.parse().ok()?, *n))).collect();
        Self { before, after, counts, changes, unlisted, unfinished, coverage: coverage.as_ref() }
    }

    /// The same, listing only its gravest changes.
    pub fn limited(&self, limit: usize) -> Self {
        let (changes, rest) = self.changes.split_at(limit.min(self.changes.len()));
        Self { changes, unlisted: self.unlisted + rest.len() as u64, ..self.clone() }
    }

    /// Whether something got worse, or could have unseen.
    pub fn has_alarms(&self) -> bool {
        self.counts.keys().any(|kind| *kind <= ChangeKind::Absent)
            || !self.unfinished_parts().is_empty()
    }

    /// The changes in one line.
    pub fn summary(&self) -> String {
        let has_compared = self.coverage.is_none_or(|coverage| !coverage.compared.is_empty());
        let otherwise = if has_compared { "no changes" } else { "nothing compared" };
        self.findings().unwrap_or(otherwise.into())
    }

    /// The same, with how much it leaves out. It says "no changes" only if that is nothing.
    pub fn headline(&self) -> String {
        let Some(coverage) = self.coverage.filter(|coverage| !coverage.not_compared.is_empty())
        else {
            return self.summary();
        };
        let rest = amounts(&coverage.not_compared);
        match self.findings() {
            Some(findings) => format!("{findings}; {rest} not compared"),
            None if coverage.compared.is_empty() => self.summary(),
            None => format!("{} unchanged; {rest} not compared", amounts(&coverage.compared)),
        }
    }

    /// What was compared, as a sentence.
    pub fn extent(&self) -> Option<String> {
        let coverage = self.coverage.filter(|coverage| !coverage.compared.is_empty())?;
        let older = match coverage.with_older_jobs {
            0 => String::new(),
            some => format!(", {some} of them with results from before {}", self.before),
        };
        Some(format!("Compared {}{older}.", amounts(&coverage.compared)))
    }

    pub fn omissions(&self) -> &'a [Omission] {
        self.coverage.map_or(&[], |coverage| &coverage.omissions)
    }

    /// A sentence for each part that was cancelled, or has not ended.
    pub fn unfinished_parts(&self) -> Vec<String> {
        let cancelled = self.unfinished.iter().map(|part| format!("{part} was cancelled"));
        let running = self.coverage.into_iter().flat_map(|coverage| coverage.running.clone());
        cancelled.chain(running).collect()
    }

    fn findings(&self) -> Option<String> {
        use ChangeKind::*;
        let part = |(&kind, &n): (&ChangeKind, &u64)| match kind {
            NewFailure | Flake | NewDriver | NewDevice => count(n, &kind_in_words(kind)),
            Slower | Absent | Fixed | Faster => format!("{n} {kind}"),
        };
        let unfinished = self.unfinished_parts().len();
        let unfinished = (unfinished > 0).then(|| format!("{unfinished} unfinished"));
        let parts = self.counts.iter().map(part).chain(unfinished).join(", ");
        (!parts.is_empty()).then_some(parts)
    }
}

/// "3 configurations and 1 time".
fn amounts(counts: &BTreeMap<String, u64>) -> String {
    counts.iter().map(|(noun, n)| count(*n, noun)).join(" and ")
}

pub fn kind_in_words(kind: ChangeKind) -> String {
    kind.to_string().replace('-', " ")
}
