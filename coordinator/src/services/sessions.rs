//! Sessions: jobs that run what their caller proposes, for as long as it stays.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use farm_model::{ClassId, Job, JobId, JobState, Proposal, TokenName, TrialKey, TrialResult};
use tokio::sync::mpsc;

use super::Storage;
use crate::engine::Command;
use crate::error::RequestError;
use crate::runtime::{Board, EngineHandle};
use crate::store::{RESULTS_PER_READ, Store, StoreError};

const LOOK_EVERY: Duration = Duration::from_millis(500);

type Answer = Result<TrialResult, RequestError>;

#[derive(Clone)]
pub struct Sessions {
    engine: EngineHandle,
    storage: Storage,
    board: Arc<Board>,
    /// When each one's caller was last there.
    heard: Arc<Mutex<HashMap<JobId, Instant>>>,
}

fn require_session(job: &Job) -> Result<(), RequestError> {
    job.is_session()
        .then_some(())
        .ok_or_else(|| RequestError::Invalid(format!("job {} is no session", job.id.short())))
}

impl Sessions {
    pub fn new(engine: EngineHandle, storage: Storage, board: Arc<Board>) -> Self {
        Self { engine, storage, board, heard: Arc::default() }
    }

    fn heard(&self) -> MutexGuard<'_, HashMap<JobId, Instant>> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the proposals' results that are numbered above `after`, as they come.
    pub async fn measure(
        &self,
        job: Job,
        by: TokenName,
        proposals: Vec<Proposal>,
        after: u64,
    ) -> Result<mpsc::Receiver<Answer>, RequestError> {
        require_session(&job)?;
        if proposals.len() > Proposal::MOST_IN_A_CALL {
            return Err(RequestError::Invalid(format!(
                "a call has at most {} proposals",
                Proposal::MOST_IN_A_CALL
            )));
        }
        proposals
            .iter()
            .try_for_each(Proposal::check)
            .map_err(|limit| RequestError::Invalid(limit.into()))?;
        self.heard().insert(job.id.clone(), Instant::now());
        let (sender, answers) = mpsc::channel(RESULTS_PER_READ);
        let for_class = |class: &ClassId| {
            proposals.iter().map(|it| (class.clone(), it.key.clone())).collect::<Vec<_>>()
        };
        let open: HashSet<_> = job.classes.iter().flat_map(|it| for_class(&it.class)).collect();
        if !open.is_empty() {
            self.keep_sources(by, &proposals).await?;
            self.engine.commit(vec![Command::Propose(job.id.clone(), proposals)]).await?;
            let this = self.clone();
            tokio::spawn(async move {
                let relayed = tokio::select! {
                    () = sender.closed() => Ok(()),
                    relayed = this.relay(&job, open, after, &sender) => relayed,
                };
                if let Err(error) = relayed {
                    drop(sender.send(Err(error)).await);
                }
            });
        }
        Ok(answers)
    }

    /// Puts the proposals' own sources where agents can fetch them.
    async fn keep_sources(
        &self,
        by: TokenName,
        proposals: &[Proposal],
    ) -> Result<(), RequestError> {
        let sources: HashSet<_> = proposals
            .iter()
            .map(|it| it.asked.source.clone())
            .filter(|it| !it.is_empty())
            .collect();
        self.storage.refuse_if_full()?;
        let _kept = self.storage.keep_blobs().await;
        let keep = move |store: &Store| {
            for source in sources {
                store.claim_blob(&by, &store.blobs.put(source.as_bytes())?);
            }
            Ok::<_, StoreError>(())
        };
        self.storage.with(keep).await
    }

    async fn relay(
        &self,
        job: &Job,
        mut open: HashSet<(ClassId, TrialKey)>,
        mut after: u64,
        sender: &mpsc::Sender<Answer>,
    ) -> Result<(), RequestError> {
        let (mut commits, number) = (self.storage.0.has_new_results.subscribe(), job.number);
        while !open.is_empty() {
            self.heard().insert(job.id.clone(), Instant::now());
            // Looked at first: a class is shown as ended only once all of its results are stored.
            let latest =
                self.board.current(&job.id).await.filter(|job| job.state == JobState::Running);
            commits.mark_unchanged();
            let page =
                self.storage.with(move |store| store.page_of_results(number, after, true)).await?;
            if page.is_empty() {
                let running: Vec<_> = latest
                    .iter()
                    .flat_map(|job| &job.classes)
                    .filter(|it| it.state == JobState::Running)
                    .collect();
                open.retain(|(class, _)| running.iter().any(|it| it.class == *class));
                if !open.is_empty() {
                    drop(tokio::time::timeout(LOOK_EVERY, commits.changed()).await);
                }
            }
            for result in page {
                after = result.number;
                if open.remove(&(result.class.clone(), result.trial.key.clone())) {
                    drop(sender.send(Ok(result)).await);
                }
            }
        }
        Ok(())
    }

    pub async fn end(&self, job: &Job) -> Result<(), RequestError> {
        require_session(job)?;
        self.engine.commit(vec![Command::EndSession(job.id.clone(), JobState::Succeeded, "")]).await
    }

    /// Cancels each session whose caller has been away for `patience`.
    pub async fn end_abandoned(&self, patience: Duration) -> Infallible {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let running = self
                .board
                .look_at_all(Job::is_session)
                .into_iter()
                .filter(|(_, is_one)| *is_one == Some(true));
            let mut gone = Vec::new();
            {
                let mut heard = self.heard();
                *heard = running
                    .map(|(id, _)| {
                        (id.clone(), heard.get(&id).copied().unwrap_or_else(Instant::now))
                    })
                    .collect();
                let silent = heard.iter().filter(|(_, at)| at.elapsed() > patience);
                gone.extend(silent.map(|(id, _)| {
                    Command::EndSession(id.clone(), JobState::Cancelled, "its caller is gone")
                }));
            }
            if !gone.is_empty() {
                drop(self.engine.commit(gone).await);
            }
        }
    }
}
