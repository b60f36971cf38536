//! A search's failures, grouped by cause.

use farm_expr::Bindings;
use farm_model::{Cause, FailureGroup, Outcome, Status};
use indexmap::IndexMap;

const GROUPS_KEPT: usize = 64;
const GROUPS_SHOWN: usize = 5;

#[derive(Default)]
pub struct Failures(IndexMap<(Status, usize, Cause), FailureGroup>);

impl Failures {
    pub fn record(
        &mut self,
        (shape, problem): (usize, &Bindings),
        parameters: &Bindings,
        outcome: &Outcome,
    ) {
        let status = outcome.status;
        let key = (status, shape, outcome.detail.cause());
        if status == Status::Pass || self.0.len() == GROUPS_KEPT && !self.0.contains_key(&key) {
            return;
        }
        let first = || FailureGroup {
            status,
            count: 0,
            detail: outcome.detail.abridged(),
            problem: problem.clone(),
            parameters: parameters.clone(),
        };
        self.0.entry(key).or_insert_with(first).count += 1;
    }

    /// Each status's commonest cause comes before any second one, so that many like build errors
    /// cannot hide one crash.
    pub fn commonest(&self) -> Vec<FailureGroup> {
        let mut groups: Vec<_> = self.0.values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        let mut statuses = std::collections::HashSet::new();
        let (first, further): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|group| statuses.insert(group.status));
        let shown = GROUPS_SHOWN.max(first.len());
        first.into_iter().chain(further).take(shown).cloned().collect()
    }
}
