//! Sessions: jobs that run what their caller proposes, for as long as it stays.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use farm_model::{ClassId, Job, JobId, JobState, Proposal, TokenName, TrialKey, TrialResult};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Storage;
use crate::engine::Command;
use crate::error::{RequestError, refuse};
use crate::runtime::{Board, EngineHandle};
use crate::store::{RESULTS_PER_READ, Store, StoreError};

type Answer = Result<TrialResult, RequestError>;

#[derive(Clone)]
pub struct Sessions {
    engine: EngineHandle,
    storage: Storage,
    board: Arc<Board>,
    /// How long a session waits for its caller.
    patience: Duration,
    /// When each one's caller was last there.
    heard: Arc<Mutex<HashMap<JobId, Instant>>>,
}

fn require_session(job: &Job) -> Result<(), RequestError> {
    if job.is_session() { Ok(()) } else { refuse!(Invalid, "job {} is no session", job.id.short()) }
}

impl Sessions {
    pub fn new(
        engine: EngineHandle,
        storage: Storage,
        board: Arc<Board>,
        patience: Duration,
    ) -> Self {
        Self { engine, storage, board, patience, heard: Arc::default() }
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
            refuse!(Invalid, "a call has at most {} proposals", Proposal::MOST_IN_A_CALL);
        }
        let checked = proposals.iter().try_for_each(Proposal::check);
        checked.map_err(|limit| RequestError::Invalid(limit.into()))?;
        self.heard.lock().insert(job.id.clone(), Instant::now());
        let (sender, answers) = mpsc::channel(RESULTS_PER_READ);
        let mut open = HashSet::new();
        for report in &job.classes {
            open.extend(proposals.iter().map(|own| (report.class.clone(), own.key.clone())));
        }
        if !open.is_empty() {
            self.keep_sources(by, &proposals).await?;
            self.engine.commit(vec![Command::Propose(job.id.clone(), proposals)]).await?;
            let this = self.clone();
            tokio::spawn(async move {
                let relayed = tokio::select! {
                    () = sender.closed() => Ok(()),
                    relayed = this.relay(&job, open, after, &sender) => relayed,
                };
                this.heard.lock().entry(job.id.clone()).and_modify(|heard| *heard = Instant::now());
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
        let sources = proposals.iter().map(|proposal| proposal.asked.source.clone());
        let sources: HashSet<_> = sources.filter(|source| !source.is_empty()).collect();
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
        let mut commits = self.storage.0.has_new_results.subscribe();
        let mut job_changes = self.board.state_changes();
        let number = job.number;
        while !open.is_empty() {
            self.heard.lock().insert(job.id.clone(), Instant::now());
            // Looked at first: a class is shown as ended only once all of its results are stored.
            let latest =
                self.board.current(&job.id).await.filter(|job| job.state == JobState::Running);
            commits.mark_unchanged();
            let page =
                self.storage.with(move |store| store.page_of_results(number, after, true)).await?;
            if page.is_empty() {
                let classes = latest.iter().flat_map(|job| &job.classes);
                let running = classes.filter(|report| report.state == JobState::Running);
                open.retain(|(class, _)| running.clone().any(|report| report.class == *class));
                if !open.is_empty() {
                    tokio::select! {
                        _ = commits.changed() => {}
                        _ = job_changes.changed() => {}
                        // A caller who waits for a long trial is still there.
                        () = tokio::time::sleep(self.patience / 3) => {}
                    }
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

    /// Cancels each session whose caller has been away for too long.
    pub async fn end_abandoned(&self) -> Infallible {
        let mut job_changes = self.board.state_changes();
        let cancel = |id| Command::EndSession(id, JobState::Cancelled, "its caller is gone");
        loop {
            let abandoned: Vec<_> = self.take_abandoned().into_iter().map(cancel).collect();
            if !abandoned.is_empty() {
                drop(self.engine.commit(abandoned).await);
            }
            let longest_silence = self.heard.lock().values().map(Instant::elapsed).max();
            let left = longest_silence.map(|silence| self.patience.saturating_sub(silence));
            drop(tokio::time::timeout(left.unwrap_or(Duration::MAX), job_changes.changed()).await);
        }
    }

    /// Also starts the wait for sessions that have begun to run, and ends it for those that stopped.
    fn take_abandoned(&self) -> Vec<JobId> {
        let mut heard = self.heard.lock();
        let running = self.board.find_all(|job| job.is_session().then(|| job.id.clone()));
        let last_heard = |id: &JobId| heard.get(id).copied().unwrap_or_else(Instant::now);
        *heard = running.iter().map(|id| (id.clone(), last_heard(id))).collect();
        heard.extract_if(|_, time| time.elapsed() >= self.patience).map(|(id, _)| id).collect()
    }
}
