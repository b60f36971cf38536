//! A connection to a farm, named or embedded.

use std::time::Duration;

use farm_proto::v1::access_client::AccessClient;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::sweeps_client::SweepsClient;
use farm_proto::v1::{self as api, JobName};
use farm_proto::{CHUNK_BYTES, Connection, MAX_MESSAGE_BYTES};
use farm_workload::model::{Digest, Host, Job, JobDefinition, JobId, TrialResult};
use farm_workload::wire::Wire;
use tokio_stream::{Stream, StreamExt};

use crate::access::saved::Holder;
use crate::access::target::Target;
use crate::embedded::{self, Presence};
use crate::error::Error;
use crate::settings::Settings;

pub struct Client<'a> {
    pub settings: &'a Settings,
    channel: Connection,
    /// Keeps the embedded farm running.
    presence: Option<Presence>,
}

pub fn job_name(job: &str) -> JobName {
    JobName { job: job.into() }
}

impl<'a> Client<'a> {
    pub async fn connect(settings: &'a Settings) -> Result<Self, Error> {
        let Some(target) = Target::of(settings, Holder::User)? else {
            let (channel, presence) = embedded::join(settings).await?;
            return Ok(Self { settings, channel, presence: Some(presence) });
        };
        Ok(Self { settings, channel: target.greet().await?.0, presence: None })
    }

    pub fn is_embedded(&self) -> bool {
        self.presence.is_some()
    }

    pub fn api(&self) -> FarmClient<Connection> {
        FarmClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn access(&self) -> AccessClient<Connection> {
        AccessClient::new(self.channel.clone())
    }

    pub fn sweeps(&self) -> SweepsClient<Connection> {
        SweepsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// On the embedded farm, waits until its agent has looked at this host.
    pub async fn hosts(&self) -> Result<Vec<Host>, Error> {
        loop {
            let hosts: Vec<Host> = Wire::from_wire(
                self.api().list_hosts(api::ListHostsRequest {}).await?.into_inner().hosts,
            )?;
            if !self.is_embedded() {
                return Ok(hosts);
            }
            if hosts.iter().any(|host| host.connected) {
                return Ok(hosts.into_iter().filter(|host| host.connected).collect());
            }
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    }

    pub async fn job(&self, name: &str) -> Result<Job, Error> {
        Ok(Job::from_wire(self.api().get_job(job_name(name)).await?.into_inner())?)
    }

    pub async fn definition(&self, job: &JobId) -> Result<JobDefinition, Error> {
        Ok(JobDefinition::from_wire(self.api().get_definition(job_name(job)).await?.into_inner())?)
    }

    pub async fn results(
        &self,
        job: &JobId,
        logs: bool,
    ) -> Result<impl Stream<Item = Result<TrialResult, Error>> + use<>, Error> {
        if self.job(job).await?.pruned {
            crate::show::note("retention has removed this job's trials; its winners remain");
        }
        let request = api::ListResultsRequest { job: job.to_string(), after: 0, logs };
        let results = self.api().list_results(request).await?.into_inner();
        Ok(results.map(|result| Ok(TrialResult::from_wire(result?)?)))
    }

    pub async fn upload(&self, bytes: Vec<u8>) -> Result<(), Error> {
        let starts = (0..bytes.len()).step_by(CHUNK_BYTES);
        let chunk = move |start: usize| api::Chunk {
            data: bytes[start..bytes.len().min(start + CHUNK_BYTES)].to_vec(),
        };
        self.api().put_blob(tokio_stream::iter(starts.map(chunk))).await?;
        Ok(())
    }

    pub async fn download(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let mut chunks =
            self.api().get_blob(api::Blob { digest: digest.to_string() }).await?.into_inner();
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.message().await? {
            bytes.extend(chunk.data);
        }
        Ok(bytes)
    }
}
