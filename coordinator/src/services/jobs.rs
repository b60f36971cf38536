//! Submitting, finding and steering jobs.

use std::sync::Arc;

use farm_model::{Job, JobId, JobRequest, JobState, RunState, TokenName};
use futures_util::stream::{self, BoxStream};
use tokio::sync::{Semaphore, oneshot};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;
use uuid::Uuid;

use super::{Devices, DriverBuilds, Limits, NamedLocks, Storage};
use crate::access::Caller;
use crate::admission;
use crate::engine::Command;
use crate::error::{RequestError, refuse};
use crate::history::reviewed;
use crate::runtime::{Board, EngineHandle, spawn_planning_thread};
use crate::store::Store;

pub struct Submitter {
    pub owner: TokenName,
    pub limits: Limits,
    pub may_bring_drivers: bool,
}

impl Submitter {
    /// The farm's limits bind everyone but its admins.
    pub fn of(caller: Caller, limits: Limits) -> Self {
        Self {
            limits: if caller.has_admins_token() { Limits::default() } else { limits },
            may_bring_drivers: caller.token.may_bring_drivers(),
            owner: caller.token.name,
        }
    }
}

#[derive(Clone)]
pub struct Jobs {
    engine: EngineHandle,
    storage: Storage,
    devices: Devices,
    pub board: Arc<Board>,
    pub driver_builds: DriverBuilds,
    /// How many may be running or queued.
    limit: usize,
    /// A job's is held while it is submitted or steered, which reads before it writes.
    locks: NamedLocks,
    /// One of these `limit` permits is out for each job that is being admitted.
    admissions: Arc<Semaphore>,
}

impl Jobs {
    pub fn new(
        engine: EngineHandle,
        storage: Storage,
        devices: Devices,
        board: Arc<Board>,
        limit: usize,
    ) -> Self {
        let admissions = Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS)));
        let driver_builds = DriverBuilds::new(storage.clone(), devices.clone(), board.clone());
        let locks = NamedLocks::default();
        Self { engine, storage, devices, board, driver_builds, limit, admissions, locks }
    }

    /// Newest first.
    pub async fn list(&self, before: Option<u64>, limit: usize) -> Result<Vec<Job>, RequestError> {
        let before = before.unwrap_or(u64::MAX);
        let stored = self
            .storage
            .with(move |store| reviewed(store, store.jobs_before(before, limit)?))
            .await?;
        Ok(stored.into_iter().map(|job| self.board.current_now(job)).collect())
    }

    /// `name` is a unique prefix of a job's id, or `last`.
    pub async fn find(&self, name: &str) -> Result<Job, RequestError> {
        let name = name.trim().to_lowercase();
        let found = self.storage.with(move |store| {
            if name == "last" {
                let none = || RequestError::NotFound("there are no jobs yet".into());
                return store.jobs_before(u64::MAX, 1)?.pop().ok_or_else(none);
            }
            match store.jobs_with_prefix(&name)?[..] {
                [number] if !name.is_empty() => Ok(store.job(number)?),
                [_, _] => Err(RequestError::Invalid(format!("several jobs start with `{name}`"))),
                _ => Err(RequestError::NotFound(format!("no job `{name:.80}`; see `farm jobs`"))),
            }
        });
        let stored = found.await?;
        match self.board.current(&stored.id).await {
            Some(live) => Ok(live),
            None if stored.state != JobState::Running => {
                Ok(self.storage.with(|store| reviewed(store, vec![stored])).await?.remove(0))
            }
            // It has stopped since it was read, and a running job's record has old counts.
            None => self.storage.with(move |store| store.job(stored.number)).await,
        }
    }

    /// The job as it changes, until it stops running.
    pub async fn watch(&self, name: &str) -> Result<BoxStream<'static, Job>, RequestError> {
        let id = self.find(name).await?.id;
        Ok(match self.board.watch(&id) {
            Some(live) => Box::pin(WatchStream::new(live).filter_map(|job| job)),
            // Read again: it may have ended between the two looks.
            None => Box::pin(stream::iter([self.find(&id).await?])),
        })
    }

    /// An empty `id` asks for a new one. A retry keeps what job `retry_of` passed.
    pub async fn submit(
        &self,
        id: &str,
        Submitter { owner, limits, may_bring_drivers }: Submitter,
        request: JobRequest,
        retry_of: Option<u64>,
    ) -> Result<Job, RequestError> {
        let id = if id.is_empty() { Ok(Uuid::new_v4()) } else { Uuid::parse_str(id) };
        let id = id.or(Err(RequestError::Invalid("a job's id is a UUID".into())))?;
        if !may_bring_drivers && !request.drivers.is_empty() {
            let advice = "an admin makes one that may with `farm token create --drivers`";
            refuse!(Forbidden, "the token `{owner}` may not bring drivers; {advice}");
        }
        let job = Job { id: JobId::from(&id.to_string()), owner, ..Job::default() };
        let drivers = self.driver_builds.wait_for_devices(&job.id, &request).await?;
        let admitted = self.clone().admit(job, limits, request, retry_of);
        // A task of its own, so that a caller who hangs up cannot leave it half done and unlocked.
        tokio::spawn(async move { admitted.await.inspect(|_| drop(drivers)) }).await?
    }

    async fn admit(
        self,
        job: Job,
        limits: Limits,
        request: JobRequest,
        retry_of: Option<u64>,
    ) -> Result<Job, RequestError> {
        let id = job.id.clone();
        let owner = job.owner.clone();
        let _alone = self.locks.lock(&id).await;
        if let Ok(submitted_before) = self.find(&id).await {
            return Ok(submitted_before);
        }
        self.storage.refuse_if_full()?;
        let permit = self.admissions.try_acquire();
        let limit = self.limit;
        if permit.is_err() || self.board.running_jobs() > self.admissions.available_permits() {
            refuse!(
                LimitReached,
                "the limit of {limit} running or queued jobs is reached; \
                 wait, cancel one, or raise `max_jobs` on the coordinator"
            );
        }
        let hosts = self.devices.hosts_with_uploads().await?;
        let store = self.storage.0.clone();
        let _kept = self.storage.keep_blobs().await;
        let (reply, admitted) = oneshot::channel();
        let admit =
            move || drop(reply.send(admission::admit(&store, &hosts, job, request, retry_of)));
        let failed =
            |cause: String| RequestError::Internal(format!("cannot plan the job: {cause}"));
        spawn_planning_thread(admit).map_err(|error| failed(error.to_string()))?;
        let (mut new, timeout_ms) =
            admitted.await.map_err(|_| failed("see the coordinator's log".into()))??;
        limits.check_job(new.job.priority, timeout_ms)?;
        new.limit_timeouts(limits.timeout_ms);
        self.engine.commit(vec![Command::Submit(new.into())]).await?;
        drop(permit);
        tracing::info!(job = %id, %owner, "submitted");
        self.find(&id).await
    }

    pub async fn retry(&self, name: &str, id: &str, by: Submitter) -> Result<Job, RequestError> {
        let job = self.find(name).await?;
        if !job.state.is_finished() {
            refuse!(WrongState, "job {} is still {}", job.id.short(), job.state);
        }
        if job.is_session() {
            refuse!(WrongState, "job {} was a session; run its program again", job.id.short());
        }
        let mut request =
            self.storage.with(move |store| store.definition(job.number)).await?.request;
        // Its night is over.
        request.end_of_spare_time().into_iter().for_each(|end| *end = None);
        self.submit(id, by, request, Some(job.number)).await
    }

    pub async fn delete(&self, job: &Job) -> Result<(), RequestError> {
        let id = job.id.clone();
        let number = job.number;
        if !job.state.is_finished() {
            refuse!(WrongState, "job {} is still {}; cancel it first", id.short(), job.state);
        }
        let delete = move |store: &Store| {
            // Its night would submit it again.
            match store.run_of(&id)?.filter(|run| run.state == RunState::Running) {
                Some(run) => refuse!(WrongState, "its night {} is still running", run.night()),
                None => Ok(store.delete_job(number)?),
            }
        };
        self.storage.with(delete).await?;
        tracing::info!(job = %job.id, "deleted");
        self.storage.free_space().await;
        Ok(())
    }

    /// Moves a job to `wanted`: running, paused or cancelled. A finished job stays as it is.
    pub async fn steer(&self, id: &JobId, wanted: JobState) -> Result<Job, RequestError> {
        self.storage.refuse_if_full()?;
        // A task of its own, as for a submit.
        tokio::spawn(self.clone().change_state(id.clone(), wanted)).await?
    }

    async fn change_state(self, id: JobId, wanted: JobState) -> Result<Job, RequestError> {
        let _alone = self.locks.lock(&id).await;
        let job = self.find(&id).await?;
        let mut commands = Vec::new();
        if job.state == JobState::Paused && wanted != JobState::Paused {
            let selector =
                self.storage.with(move |store| admission::selector_of(store, job.number));
            commands.push(Command::Resume(job.into(), selector.await?));
            self.board.mark_resuming(&id);
            self.devices.mark_wanted();
        }
        match wanted {
            JobState::Paused => commands.push(Command::Pause(id.clone())),
            JobState::Cancelled => commands.push(Command::Cancel(id.clone())),
            JobState::Running | JobState::Succeeded | JobState::Failed => {}
        }
        self.engine.commit(commands).await?;
        self.find(&id).await
    }
}
