//! Submitting, finding and steering jobs.

use farm_proto::v1 as api;
use farm_workload::model::{Job, JobId, JobRequest, JobState, TokenName, TrialResult};
use farm_workload::wire::Wire;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tonic::Status;
use uuid::Uuid;

use super::Replies;
use crate::access::Caller;
use crate::store::StoreError;
use crate::{Coordinator, admission};

const RESULTS_PER_READ: usize = 512;

impl Coordinator {
    pub(crate) async fn find_job(&self, name: &str) -> Result<Job, Status> {
        let name = name.trim().to_lowercase();
        let found = self.with_store(move |store| {
            if name == "last" {
                return store
                    .jobs_before(u64::MAX, 1)?
                    .pop()
                    .ok_or(Status::not_found("there are no jobs yet"));
            }
            match store.jobs_with_prefix(&name)?[..] {
                [number] if !name.is_empty() => Ok(store.job(number)?),
                [_, _] => {
                    Err(Status::invalid_argument(format!("several jobs start with `{name}`")))
                }
                _ => Err(Status::not_found(format!("no job `{name:.80}`; see `farm jobs`"))),
            }
        });
        Ok(self.board.freshen(found.await?))
    }

    pub(crate) async fn start_job(
        &self,
        id: &str,
        owner: TokenName,
        request: JobRequest,
        retry_of: Option<u64>,
    ) -> Result<Job, Status> {
        let id = if id.is_empty() { Ok(Uuid::new_v4()) } else { Uuid::parse_str(id) };
        let id = JobId::from(
            &id.map_err(|_| Status::invalid_argument("a job's id is a UUID"))?.to_string(),
        );
        let this = self.clone();
        // A task of its own, so that a caller who hangs up cannot leave it half done and unlocked.
        let started = tokio::spawn(async move {
            let _alone = this.steering.lock().await;
            if let Ok(submitted_before) = this.find_job(&id).await {
                return Ok(submitted_before);
            }
            this.refuse_if_disk_is_full()?;
            let limit = this.settings.max_jobs;
            if this.board.len() >= limit {
                return Err(Status::resource_exhausted(format!(
                    "the limit of {limit} running or queued jobs is reached; \
                     wait, cancel one, or raise `max_jobs` on the coordinator"
                )));
            }
            let job = Job { id: id.clone(), owner: owner.clone(), ..Job::default() };
            let hosts = this.hosts().await?;
            let new = this
                .with_store(move |store| admission::admit(store, &hosts, job, request, retry_of))
                .await?;
            this.engine
                .commit(|scheduler| scheduler.submit(new.job, new.definition, new.reused))
                .await?;
            tracing::info!(job = %id, %owner, "submitted");
            this.find_job(&id).await
        });
        started.await.map_err(|error| Status::internal(error.to_string()))?
    }

    pub(super) async fn retry(
        &self,
        name: &str,
        id: &str,
        owner: TokenName,
    ) -> Result<Job, Status> {
        let job = self.find_job(name).await?;
        if !job.state.is_finished() {
            return Err(Status::failed_precondition(format!(
                "job {} is still {}",
                job.id.short(),
                job.state
            )));
        }
        let definition = self.with_store(move |store| store.definition(job.number)).await?;
        self.start_job(id, owner, definition.request, Some(job.number)).await
    }

    pub(super) async fn steer_own(
        &self,
        caller: &Caller,
        name: &str,
        wanted: JobState,
    ) -> Result<Job, Status> {
        let job = self.find_job(name).await?;
        caller.may_steer(&job)?;
        self.steer(&job.id, wanted).await
    }

    /// Moves a job to `wanted`: running, paused or cancelled. A finished job stays as it is.
    pub(crate) async fn steer(&self, name: &str, wanted: JobState) -> Result<Job, Status> {
        self.refuse_if_disk_is_full()?;
        let _alone = self.steering.lock().await;
        // An earlier change whose caller hung up may still be on its way to the disk.
        self.engine.commit(|_| ()).await?;
        let job = self.find_job(name).await?;
        let id = job.id.clone();
        let restored = match job.state == JobState::Paused && wanted != JobState::Paused {
            true => Some(self.with_store(|store| admission::restore(store, job)).await?),
            false => None,
        };
        let own_id = id.clone();
        let steered = self.engine.commit(move |scheduler| {
            restored.into_iter().for_each(|job| scheduler.resume(job));
            match wanted {
                JobState::Paused => scheduler.pause(&own_id),
                JobState::Cancelled => scheduler.cancel(&own_id),
                _ => {}
            }
        });
        steered.await?;
        self.find_job(&id).await
    }

    pub(super) async fn watch(&self, name: &str) -> Result<Replies<api::Job>, Status> {
        let id = self.find_job(name).await?.id;
        Ok(match self.board.watch(&id) {
            Some(live) => Box::pin(WatchStream::new(live).map(|job| Ok(job.to_wire()))),
            // Read again: it may have ended between the two looks.
            None => Box::pin(tokio_stream::once(Ok(self.find_job(&id).await?.to_wire()))),
        })
    }

    pub(super) fn stream_results(
        &self,
        job: u64,
        mut after: u64,
        logs: bool,
    ) -> Replies<api::TrialResult> {
        let (sender, replies) = mpsc::channel(RESULTS_PER_READ);
        let this = self.clone();
        tokio::spawn(async move {
            loop {
                let page = this.with_store(move |store| {
                    let mut page: Vec<TrialResult> = store
                        .results(job, after)
                        .take(RESULTS_PER_READ)
                        .collect::<Result<_, _>>()?;
                    page.iter_mut()
                        .filter(|_| logs)
                        .try_for_each(|result| store.add_logs(job, result))?;
                    Ok::<_, StoreError>(page)
                });
                let page = match page.await {
                    Ok(page) if page.is_empty() => return Ok(()),
                    Ok(page) => page,
                    Err(status) => return sender.send(Err(status)).await,
                };
                for result in page {
                    after = result.number;
                    sender.send(Ok(result.to_wire())).await?;
                }
            }
        });
        Box::pin(ReceiverStream::new(replies))
    }
}
