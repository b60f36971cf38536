//! `farm jobs`, `status`, `wait`, `cancel` and `retry`.

use std::path::PathBuf;

use farm_proto::v1::{ListJobsRequest, RetryRequest};
use farm_workload::model::{Job, JobState};
use farm_workload::wire::Wire;

use crate::args::Follow;
use crate::client::{Client, job_name};
use crate::error::{Error, Exit};
use crate::follow::{self, ResultsFile};
use crate::show;

pub async fn list(client: &Client<'_>, limit: u32) -> Result<Exit, Error> {
    let mut jobs: Vec<Job> = Vec::new();
    while let Some(limit @ 1..) = limit.checked_sub(jobs.len() as u32) {
        let request =
            ListJobsRequest { limit: limit.min(100), before: jobs.last().map(|job| job.number) };
        let page: Vec<Job> =
            Wire::from_wire(client.api().list_jobs(request).await?.into_inner().jobs)?;
        if page.is_empty() {
            break;
        }
        jobs.extend(page);
    }
    let row = |job: &Job| {
        let trials: u64 = job.classes.iter().map(|class| class.trials()).sum();
        let remark = if job.classes.iter().any(|class| class.is_unverified()) {
            " (unverified)"
        } else {
            ""
        };
        vec![
            job.id.short().to_owned(),
            job.name.clone(),
            job.owner.to_string(),
            format!("{}{remark}", job.state),
            job.classes.len().to_string(),
            trials.to_string(),
            job.priority.to_string(),
            show::date(job.submitted_at),
        ]
    };
    let header = ["JOB", "NAME", "OWNER", "STATE", "CLASSES", "TRIALS", "PRIORITY", "SUBMITTED"];
    let json: Vec<_> = jobs.iter().map(show::job_json).collect();
    show::either(client.settings, &json, || show::table(&header, jobs.iter().map(row)))?;
    Ok(Exit::Done)
}

pub async fn print(client: &Client<'_>, job: &Job) -> Result<Exit, Error> {
    let matrix = crate::conformance::matrix(client, job).await?;
    show::either(client.settings, &show::job_json(job), || show::job(job) + &matrix)
        .map(|()| Exit::Done)
}

pub async fn status(client: &Client<'_>, name: &str) -> Result<Exit, Error> {
    print(client, &client.job(name).await?).await
}

pub async fn wait(
    client: &mut Client<'_>,
    name: &str,
    results: Option<PathBuf>,
) -> Result<Exit, Error> {
    let results = ResultsFile::prepare(results)?;
    let job = client.job(name).await?;
    if job.state == JobState::Paused {
        client.api().resume_job(job_name(&job.id)).await?;
    }
    follow::to_end(client, &job, results).await
}

pub async fn cancel(client: &Client<'_>, name: &str) -> Result<Exit, Error> {
    let job = Job::from_wire(client.api().cancel_job(job_name(name)).await?.into_inner())?;
    if job.state != JobState::Cancelled {
        show::note(&format!("job {} had already finished", job.id.short()));
    }
    print(client, &job).await
}

pub async fn retry(client: &mut Client<'_>, name: &str, follow: Follow) -> Result<Exit, Error> {
    let results = ResultsFile::prepare(follow.results)?;
    let old = client.job(name).await?;
    client.hosts().await?;
    let new = match old.state {
        JobState::Paused => client.api().resume_job(job_name(&old.id)).await?,
        _ => {
            client
                .api()
                .retry_job(RetryRequest { job: old.id.to_string(), id: String::new() })
                .await?
        }
    };
    follow::started(client, Job::from_wire(new.into_inner())?, follow.detach, results).await
}
