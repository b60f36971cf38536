//! Accepting a problem, so that it no longer asks for attention.

use farm_model::{Acceptance, SweepProblem, TokenName};

use super::Sweeps;
use crate::clock::wall_clock;
use crate::error::{RequestError, refuse};
use crate::history;

const MAX_NOTE_BYTES: usize = 500;

impl Sweeps {
    /// Marks the latest night's problems, whose list the next night starts from. `acceptance` holds
    /// who accepts them and why, and `None` takes that back.
    pub async fn accept(
        &self,
        name: &str,
        names: &[String],
        acceptance: Option<(TokenName, String)>,
    ) -> Result<Vec<SweepProblem>, RequestError> {
        if acceptance.as_ref().is_some_and(|(_, note)| note.len() > MAX_NOTE_BYTES) {
            refuse!(Invalid, "a note holds up to {MAX_NOTE_BYTES} bytes");
        }
        let _alone = self.locks.lock(name).await;
        let sweep = self.storage.sweep(name).await?;
        let own = sweep.name.clone();
        let runs =
            self.storage.with(move |store| history::earlier_runs(store, &own, u64::MAX)).await?;
        let none = || RequestError::WrongState(format!("`{name}` has no finished run yet"));
        let mut run = runs.into_iter().next().ok_or_else(none)?;
        let is_unknown =
            |name: &&String| run.problems.iter().all(|problem| !problem.answers_to(name.trim()));
        if let Some(unknown) = names.iter().find(is_unknown) {
            let night = run.night();
            refuse!(
                NotFound,
                "{night} has no problem `{unknown:.200}`; see `farm sweep show {night}`"
            );
        }
        let is_meant = |problem: &SweepProblem| {
            names.is_empty() || names.iter().any(|name| problem.answers_to(name.trim()))
        };
        let mut changed = Vec::new();
        for problem in run.problems.iter_mut().filter(|problem| is_meant(problem)) {
            if problem.is_accepted() != acceptance.is_some() {
                let SweepProblem { status, time_ms, .. } = *problem;
                let extent = problem.extent();
                let at = wall_clock();
                let accepted = |(by, note)| Acceptance { by, note, at, status, time_ms, extent };
                problem.accepted = acceptance.clone().map(accepted);
                changed.push(problem.clone());
            }
        }
        self.save(&sweep, vec![run]).await.map(|()| changed)
    }
}
