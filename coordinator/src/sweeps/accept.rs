//! Accepting a problem, so that it no longer asks for attention.

use farm_model::{Acceptance, SweepProblem, TokenName};

use super::Sweeps;
use crate::clock::wall_clock;
use crate::error::{RequestError, refuse};
use crate::history;

const MAX_NOTE_BYTES: usize = 500;

impl Sweeps {
    /// Notes it on the latest night's problems, whose list the next night starts from. That night's own
    /// verdict stays. `note` says why they are accepted, and `None` takes that back.
    pub async fn accept(
        &self,
        name: &str,
        names: &[String],
        by: TokenName,
        note: Option<String>,
    ) -> Result<Vec<SweepProblem>, RequestError> {
        if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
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
            if problem.for_next_night().is_accepted() != note.is_some() {
                let own =
                    problem.acceptance(by.clone(), note.clone().unwrap_or_default(), wall_clock());
                problem.later = Some(Acceptance { is_taken_back: note.is_none(), ..own });
                changed.push(problem.for_next_night());
            }
        }
        self.save(&sweep, vec![run]).await.map(|()| changed)
    }
}
