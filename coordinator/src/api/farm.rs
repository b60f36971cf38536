//! The `Farm` service: each call, unwrapped and handed on.

use farm_proto::v1::farm_server::Farm;
use farm_proto::v1::*;
use farm_workload::model::JobState;
use farm_workload::wire::Wire;
use tonic::{Request, Response, Streaming};

use super::{Replies, Reply, caller, parse, reply};
use crate::Coordinator;

const MAX_JOBS_LISTED: u32 = 1000;

#[tonic::async_trait]
impl Farm for Coordinator {
    type GetBlobStream = Replies<Chunk>;
    type BackupStream = Replies<Chunk>;
    type WatchJobStream = Replies<Job>;
    type ListResultsStream = Replies<TrialResult>;

    async fn list_hosts(&self, _: Request<ListHostsRequest>) -> Reply<ListHostsResponse> {
        Ok(Response::new(ListHostsResponse { hosts: self.hosts().await?.to_wire() }))
    }

    async fn control_device(
        &self,
        request: Request<ControlDeviceRequest>,
    ) -> Reply<ControlDeviceResponse> {
        let request = request.into_inner();
        let devices = self.control(&request.device, parse(request.action)?).await?;
        Ok(Response::new(ControlDeviceResponse { devices: devices.to_wire() }))
    }

    async fn put_blob(&self, request: Request<Streaming<Chunk>>) -> Reply<Blob> {
        Ok(Response::new(Blob { digest: self.receive_blob(request.into_inner()).await?.to_wire() }))
    }

    async fn get_blob(&self, request: Request<Blob>) -> Reply<Self::GetBlobStream> {
        self.send_blob(&parse(request.into_inner().digest)?).map(Response::new)
    }

    async fn submit(&self, request: Request<SubmitRequest>) -> Reply<Job> {
        let owner = caller(&request)?.token.name;
        let SubmitRequest { id, request } = request.into_inner();
        reply(self.start_job(&id, owner, parse(request)?, None).await?)
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Reply<ListJobsResponse> {
        let ListJobsRequest { limit, before } = request.into_inner();
        let limit = if limit == 0 { MAX_JOBS_LISTED } else { limit.min(MAX_JOBS_LISTED) };
        let stored = self
            .with_store(move |store| store.jobs_before(before.unwrap_or(u64::MAX), limit as usize));
        let jobs = stored.await?.into_iter().map(|job| self.board.freshen(job).to_wire()).collect();
        Ok(Response::new(ListJobsResponse { jobs }))
    }

    async fn get_job(&self, request: Request<JobName>) -> Reply<Job> {
        reply(self.find_job(&request.get_ref().job).await?)
    }

    async fn get_definition(&self, request: Request<JobName>) -> Reply<JobDefinition> {
        let number = self.find_job(&request.get_ref().job).await?.number;
        reply(self.with_store(move |store| store.definition(number)).await?)
    }

    async fn watch_job(&self, request: Request<JobName>) -> Reply<Self::WatchJobStream> {
        self.watch(&request.get_ref().job).await.map(Response::new)
    }

    async fn cancel_job(&self, request: Request<JobName>) -> Reply<Job> {
        reply(
            self.steer_own(&caller(&request)?, &request.get_ref().job, JobState::Cancelled).await?,
        )
    }

    async fn pause_job(&self, request: Request<JobName>) -> Reply<Job> {
        reply(self.steer_own(&caller(&request)?, &request.get_ref().job, JobState::Paused).await?)
    }

    async fn resume_job(&self, request: Request<JobName>) -> Reply<Job> {
        reply(self.steer_own(&caller(&request)?, &request.get_ref().job, JobState::Running).await?)
    }

    async fn retry_job(&self, request: Request<RetryRequest>) -> Reply<Job> {
        let RetryRequest { job, id } = request.get_ref();
        reply(self.retry(job, id, caller(&request)?.token.name).await?)
    }

    async fn backup(&self, request: Request<BackupRequest>) -> Reply<Self::BackupStream> {
        tracing::info!(by = %caller(&request)?.token.name, "backing up");
        Ok(Response::new(self.send_backup()))
    }

    async fn list_results(
        &self,
        request: Request<ListResultsRequest>,
    ) -> Reply<Self::ListResultsStream> {
        let ListResultsRequest { job, after, logs } = request.into_inner();
        Ok(Response::new(self.stream_results(self.find_job(&job).await?.number, after, logs)))
    }
}
