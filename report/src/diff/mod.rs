//! What changed from one job or night to another.

mod compare;
mod statuses;

use std::collections::BTreeMap;

use farm_model::text::count;
use farm_model::{Change, ChangeKind, Diff};

pub use self::compare::{Comparison, Relation, compare};
pub(crate) use self::statuses::TrialStatus;
pub use self::statuses::{JobStatuses, Past};

const CHANGES_KEPT: usize = 500;

/// Counts all the changes, and keeps the gravest.
pub fn summarize(before: String, after: String, comparison: Comparison) -> Diff {
    let Comparison { mut changes, unfinished } = comparison;
    let mut counts = BTreeMap::new();
    changes.iter().for_each(|change| *counts.entry(change.kind.to_string()).or_default() += 1);
    changes.sort_by(|a, b| (a.kind, &a.name, &a.subject).cmp(&(b.kind, &b.name, &b.subject)));
    changes.truncate(CHANGES_KEPT);
    Diff { before, after, counts, changes, unfinished }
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
}

impl<'a> DiffReport<'a> {
    pub fn of(diff: &'a Diff) -> Self {
        let Diff { before, after, counts, changes, unfinished } = diff;
        let unlisted = counts.values().sum::<u64>().saturating_sub(changes.len() as u64);
        let counts = counts.iter().filter_map(|(kind, n)| Some((kind.parse().ok()?, *n))).collect();
        Self { before, after, counts, changes, unlisted, unfinished }
    }

    /// The same, listing only its gravest changes.
    pub fn limited(&self, limit: usize) -> Self {
        let (changes, rest) = self.changes.split_at(limit.min(self.changes.len()));
        Self { changes, unlisted: self.unlisted + rest.len() as u64, ..self.clone() }
    }

    /// Whether something got worse, or could have unseen.
    pub fn has_alarms(&self) -> bool {
        self.counts.keys().any(|kind| *kind <= ChangeKind::Absent) || !self.unfinished.is_empty()
    }

    pub fn summary(&self) -> String {
        use ChangeKind::*;
        let part = |(&kind, &n): (&ChangeKind, &u64)| match kind {
            NewFailure | Flake | NewDriver | NewDevice => count(n, &kind_in_words(kind)),
            Slower | Absent | Fixed | Faster => format!("{n} {kind}"),
        };
        let unfinished =
            self.unfinished.first().map(|_| format!("{} unfinished", self.unfinished.len()));
        let parts: Vec<_> = self.counts.iter().map(part).chain(unfinished).collect();
        if parts.is_empty() { "no changes".into() } else { parts.join(", ") }
    }
}

pub fn kind_in_words(kind: ChangeKind) -> String {
    kind.to_string().replace('-', " ")
}
