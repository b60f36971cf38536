//! Following a job or a night to its end, through restarts of the coordinator.

use std::time::Duration;

use farm_model::wire::Wire;
use farm_model::{Job, JobId, JobState, RunState, SweepRun};
use farm_proto::v1 as api;
use tonic::Streaming;

use crate::calls::{RenderedNight, job_name};
use crate::client::Client;
use crate::error::Error;

const POLL_NIGHT_EVERY: Duration = Duration::from_millis(300);

impl Client {
    /// Returns the job once it has stopped running. Dropping the future leaves the job as it is.
    pub async fn follow_job(
        &self,
        id: &JobId,
        mut on_progress: impl FnMut(&Job),
    ) -> Result<Job, Error> {
        let watch = || async {
            let mut states = self.farm_api().watch_job(job_name(id)).await?.into_inner();
            Ok((next_state(&mut states).await?, states))
        };
        let (mut job, mut states) = self.with_reconnect(watch).await?;
        while job.state == JobState::Running {
            on_progress(&job);
            match next_state(&mut states).await {
                Ok(next) => job = next,
                Err(error) => (job, states) = self.recover(error, watch).await?,
            }
        }
        Ok(job)
    }

    /// Returns the night once it has ended. `on_progress` gets its last state too.
    pub async fn follow_night(
        &self,
        name: &str,
        mut on_progress: impl FnMut(&SweepRun),
    ) -> Result<RenderedNight, Error> {
        loop {
            let night = self.with_reconnect(|| self.night(name)).await?;
            on_progress(&night.run);
            if night.run.state != RunState::Running {
                return Ok(night);
            }
            tokio::time::sleep(POLL_NIGHT_EVERY).await;
        }
    }
}

async fn next_state(states: &mut Streaming<api::Job>) -> Result<Job, Error> {
    let hung_up = || Error::Disconnected("the coordinator hung up".into());
    Ok(Job::from_wire(states.message().await?.ok_or_else(hung_up)?)?)
}
