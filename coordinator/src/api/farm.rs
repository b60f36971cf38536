//! The `Farm` service: each call, unwrapped and handed on.

use farm_model::JobState;
use farm_model::wire::Wire;
use farm_proto::v1::farm_server::Farm;
use farm_proto::v1::*;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, Reply, blobs, caller, export, parse, reply, results};
use crate::services::Submitter;
use crate::state::FarmState;

const MAX_JOBS_LISTED: u32 = 1000;

impl FarmState {
    fn submitter<T>(&self, request: &Request<T>) -> Result<Submitter, Status> {
        Ok(Submitter::of(caller(request)?, self.settings.limits))
    }

    async fn steer(&self, request: Request<JobName>, wanted: JobState) -> Reply<Job> {
        let job = self.jobs.find(&request.get_ref().job).await?;
        caller(&request)?.may_steer(&job)?;
        reply(self.jobs.steer(&job.id, wanted).await?)
    }
}

#[tonic::async_trait]
impl Farm for FarmState {
    type GetBlobStream = Replies<Chunk>;
    type BackupStream = Replies<Chunk>;
    type ExportStream = Replies<ExportResponse>;
    type MeasureStream = Replies<TrialResult>;
    type WatchJobStream = Replies<Job>;
    type ListResultsStream = Replies<TrialResult>;

    async fn list_hosts(&self, _: Request<ListHostsRequest>) -> Reply<ListHostsResponse> {
        Ok(Response::new(ListHostsResponse { hosts: self.devices.hosts().await?.to_wire() }))
    }

    async fn control_device(
        &self,
        request: Request<ControlDeviceRequest>,
    ) -> Reply<ControlDeviceResponse> {
        let request = request.into_inner();
        let devices = self.devices.control(&request.device, parse(request.action)?).await?;
        Ok(Response::new(ControlDeviceResponse { devices: devices.to_wire() }))
    }

    async fn put_blob(&self, request: Request<Streaming<Chunk>>) -> Reply<Blob> {
        let Submitter { owner, limits, .. } = self.submitter(&request)?;
        let chunks = request.into_inner().map(|chunk| chunk.map(|chunk| chunk.data));
        let digest = self.uploads.receive::<Status>(owner, limits.upload_bytes, chunks).await?;
        Ok(Response::new(Blob { digest: digest.to_wire() }))
    }

    async fn find_missing_blobs(&self, request: Request<Blobs>) -> Reply<Blobs> {
        let owner = caller(&request)?.token.name;
        let missing = self.uploads.missing(owner, parse(request.into_inner().digests)?).await?;
        Ok(Response::new(Blobs { digests: missing.to_wire() }))
    }

    async fn get_blob(&self, request: Request<Blob>) -> Reply<Self::GetBlobStream> {
        let digest = parse(request.into_inner().digest)?;
        blobs::send_blob(&self.storage, digest).await.map(Response::new)
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<Job> {
        let submitter = self.submitter(&request)?;
        let SubmitRequest { id, request, drop_uploads_if_refused } = request.into_inner();
        let request: farm_model::JobRequest = parse(request)?;
        let owner = submitter.owner.clone();
        let arrays = request.arrays();
        let submitted = self.jobs.submit(&id, submitter, request, None).await;
        if submitted.is_ok() || drop_uploads_if_refused {
            self.storage.0.end_waiting(&owner, &arrays);
        }
        if submitted.is_err() && !arrays.is_empty() {
            self.storage.free_space().await;
        }
        reply(submitted?)
    }

    async fn delete_job(&self, request: Request<JobName>) -> Reply<Job> {
        let job = self.jobs.find(&request.get_ref().job).await?;
        caller(&request)?.may_steer(&job)?;
        self.jobs.delete(&job).await?;
        reply(job)
    }

    async fn check_store(&self, _: Request<CheckStoreRequest>) -> Reply<StoreCheck> {
        reply(self.storage.with(|store| store.check()).await?)
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<ListJobsResponse> {
        let ListJobsRequest { limit, before } = request.into_inner();
        let limit = if limit == 0 { MAX_JOBS_LISTED } else { limit.min(MAX_JOBS_LISTED) };
        let jobs = self.jobs.list(before, limit as usize).await?.to_wire();
        Ok(Response::new(ListJobsResponse { jobs }))
    }

    async fn get_job(&self, request: Request<JobName>) -> Reply<Job> {
        reply(self.jobs.find(&request.get_ref().job).await?)
    }

    async fn get_definition(&self, request: Request<JobName>) -> Reply<JobDefinition> {
        let number = self.jobs.find(&request.get_ref().job).await?.number;
        reply(self.storage.with(move |store| store.definition(number)).await?)
    }

    async fn watch_job(&self, request: Request<JobName>) -> Reply<Self::WatchJobStream> {
        let states = self.jobs.watch(&request.get_ref().job).await?;
        Ok(Response::new(Box::pin(states.map(|job| Ok(job.to_wire())))))
    }

    async fn cancel_job(&self, request: Request<JobName>) -> Reply<Job> {
        self.steer(request, JobState::Cancelled).await
    }

    async fn pause_job(&self, request: Request<JobName>) -> Reply<Job> {
        self.steer(request, JobState::Paused).await
    }

    async fn resume_job(&self, request: Request<JobName>) -> Reply<Job> {
        self.steer(request, JobState::Running).await
    }

    async fn retry_job(&self, request: Request<RetryRequest>) -> Reply<Job> {
        let RetryRequest { job, id } = request.get_ref();
        reply(self.jobs.retry(job, id, self.submitter(&request)?).await?)
    }

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let ExportRequest { job, format } = request.into_inner();
        let made = self.exports.make(self.jobs.find(&job).await?, parse(format)?).await?;
        Ok(Response::new(export::stream(made)))
    }

    async fn measure(&self, request: Request<MeasureRequest>) -> Reply<Self::MeasureStream> {
        let by = caller(&request)?;
        let MeasureRequest { job, proposals, after } = request.into_inner();
        let job = self.jobs.find(&job).await?;
        by.may_steer(&job)?;
        let answers = self.sessions.measure(job, by.token.name, parse(proposals)?, after).await?;
        let answers = ReceiverStream::new(answers).map(|answer| Ok(answer?.to_wire()));
        Ok(Response::new(Box::pin(answers)))
    }

    async fn end_session(&self, request: Request<JobName>) -> Reply<Job> {
        let job = self.jobs.find(&request.get_ref().job).await?;
        caller(&request)?.may_steer(&job)?;
        self.sessions.end(&job).await?;
        reply(self.jobs.find(&job.id).await?)
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Reply<Self::BackupStream> {
        tracing::info!(by = %caller(&request)?.token.name, "backing up");
        Ok(Response::new(blobs::send_backup(&self.storage)))
    }

    async fn list_results(
        &self,
        request: Request<ListResultsRequest>,
    ) -> Reply<Self::ListResultsStream> {
        let ListResultsRequest { job, after, logs } = request.into_inner();
        let number = self.jobs.find(&job).await?.number;
        Ok(Response::new(results::stream(self.storage.clone(), number, after, logs)))
    }
}
