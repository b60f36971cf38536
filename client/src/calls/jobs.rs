//! Jobs and their results. A job's name is a unique prefix of its id, or `last`.

use farm_model::wire::Wire;
use farm_model::{Job, JobDefinition, JobId, JobState, SearchOptions, TrialResult};
use farm_proto::v1::{
    ListJobsRequest, ListResultsRequest, MeasureRequest, RetryRequest, SubmitRequest,
};
use farm_report::StoredJob;
use tokio_stream::{Stream, StreamExt};

use super::{decode, job_name};
use crate::client::Client;
use crate::error::Error;
use crate::gather::PreparedJob;
use crate::notice::Notice;

const JOBS_PER_CALL: u32 = 100;

impl Client {
    pub async fn stored_job(&self, name: &str, with_logs: bool) -> Result<StoredJob, Error> {
        let job = self.job(name).await?;
        let results = self.results(&job, with_logs).await?.collect::<Result<_, _>>().await?;
        Ok(StoredJob { definition: self.definition(&job.id).await?, results, job })
    }

    /// Uploads the job's arrays, and returns once the job is on the coordinator's disk.
    pub async fn submit(&self, job: PreparedJob) -> Result<Job, Error> {
        self.wait_for_embedded_devices().await?;
        let SearchOptions { objective, energy, session, .. } = &job.request.search;
        if !objective.is_empty() || *energy || session.is_some() || !job.request.drivers.is_empty()
        {
            self.require_sessions().await?;
        }
        // The id is chosen here, so that sending it again after a lost answer makes no second job.
        let id = uuid::Uuid::new_v4().to_string();
        let request =
            SubmitRequest { id, request: job.request.to_wire(), drop_uploads_if_refused: true };
        self.with_reconnect(|| async {
            self.upload(&job.arrays, &job.files).await?;
            decode(self.farm_api().submit(request.clone()).await?)
        })
        .await
    }

    /// A coordinator from before sessions would ignore the fields that came with them, and run another job.
    async fn require_sessions(&self) -> Result<(), Error> {
        match self.farm_api().measure(MeasureRequest::default()).await.map_err(Error::from) {
            Err(Error::UnknownCall) => Err(Error::UnknownCall),
            _ => Ok(()),
        }
    }

    /// Newest first.
    pub async fn jobs(&self, limit: u32) -> Result<Vec<Job>, Error> {
        let mut jobs: Vec<Job> = Vec::new();
        while let Some(missing @ 1..) = limit.checked_sub(jobs.len() as u32) {
            let before = jobs.last().map(|job| job.number);
            let request = ListJobsRequest { limit: missing.min(JOBS_PER_CALL), before };
            let page: Vec<Job> =
                decode(self.farm_api().list_jobs(request).await?.map(|answer| answer.jobs))?;
            if page.is_empty() {
                break;
            }
            jobs.extend(page);
        }
        Ok(jobs)
    }

    pub async fn job(&self, name: &str) -> Result<Job, Error> {
        decode(self.farm_api().get_job(job_name(name)).await?)
    }

    pub async fn definition(&self, job: &JobId) -> Result<JobDefinition, Error> {
        decode(self.farm_api().get_definition(job_name(job)).await?)
    }

    /// In the order in which they were recorded.
    pub async fn results(
        &self,
        job: &Job,
        with_logs: bool,
    ) -> Result<impl Stream<Item = Result<TrialResult, Error>> + use<>, Error> {
        if job.pruned {
            (self.on_notice)(Notice::TrialsRemoved);
        }
        let request = ListResultsRequest { job: job.id.to_string(), after: 0, logs: with_logs };
        let results = self.farm_api().list_results(request).await?.into_inner();
        Ok(results.map(|result| Ok(TrialResult::from_wire(result?)?)))
    }

    pub async fn cancel_job(&self, name: &str) -> Result<Job, Error> {
        decode(self.farm_api().cancel_job(job_name(name)).await?)
    }

    pub async fn delete_job(&self, name: &str) -> Result<Job, Error> {
        decode(self.farm_api().delete_job(job_name(name)).await?)
    }

    pub async fn pause_job(&self, name: &str) -> Result<Job, Error> {
        decode(self.farm_api().pause_job(job_name(name)).await?)
    }

    pub async fn resume_job(&self, name: &str) -> Result<Job, Error> {
        decode(self.farm_api().resume_job(job_name(name)).await?)
    }

    /// Resumes a paused job. For a finished one, starts a new job that keeps what passed.
    pub async fn retry_job(&self, job: &Job) -> Result<Job, Error> {
        self.wait_for_embedded_devices().await?;
        if job.state == JobState::Paused {
            return self.resume_job(&job.id).await;
        }
        let request = RetryRequest { job: job.id.to_string(), id: String::new() };
        decode(self.farm_api().retry_job(request).await?)
    }
}
