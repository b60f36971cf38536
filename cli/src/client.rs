//! A connection to a farm, named or embedded.

use std::time::Duration;

use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::sweeps_client::SweepsClient;
use farm_proto::v1::{self as api, JobName};
use farm_proto::{CHUNK_BYTES, MAX_MESSAGE_BYTES};
use farm_workload::model::{Digest, Host, Job, JobDefinition, JobId, TrialResult};
use farm_workload::wire::Wire;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::{Channel, Endpoint};

use crate::embedded::{self, Presence};
use crate::error::Error;
use crate::settings::Settings;

const DEFAULT_PORT: u16 = 7411;
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub struct Client<'a> {
    pub settings: &'a Settings,
    channel: Channel,
    /// Keeps the embedded farm running.
    presence: Option<Presence>,
}

/// Accepts `host`, `host:port` and `http://host:port`.
pub fn endpoint(url: &str) -> Result<Endpoint, Error> {
    let wrong =
        |cause: &str| Error::Usage(format!("`{url}` is not a coordinator's address: {cause}"));
    let address = url.trim().trim_start_matches("http://").trim_end_matches('/');
    if address.contains("://") {
        return Err(wrong("only http:// is spoken"));
    }
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let port = if has_port { String::new() } else { format!(":{DEFAULT_PORT}") };
    let endpoint = Endpoint::from_shared(format!("http://{address}{port}"));
    let endpoint = endpoint.ok().filter(|endpoint| endpoint.uri().port().is_some());
    // Without pings, a connection that a partition has cut would look healthy for hours.
    Ok(endpoint
        .ok_or_else(|| wrong("expected HOST:PORT"))?
        .connect_timeout(ANSWER_WITHIN)
        .http2_keep_alive_interval(ANSWER_WITHIN / 2)
        .keep_alive_timeout(ANSWER_WITHIN)
        .http2_adaptive_window(true))
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

pub fn job_name(job: &str) -> JobName {
    JobName { job: job.into() }
}

impl<'a> Client<'a> {
    pub async fn connect(settings: &'a Settings) -> Result<Self, Error> {
        let Some(url) = &settings.coordinator else {
            let (channel, presence) = embedded::join(settings).await?;
            return Ok(Self { settings, channel, presence: Some(presence) });
        };
        let unreachable =
            |cause| Error::Unreachable { farm: format!("the coordinator at {url}"), cause };
        let channel =
            endpoint(url)?.connect().await.map_err(|error| unreachable(root_cause(&error)))?;
        let client = Self { settings, channel, presence: None };
        // Something else may be listening there, or a coordinator that is frozen.
        match client.api().list_jobs(api::ListJobsRequest { limit: 1, before: Some(0) }).await {
            Ok(_) => Ok(client),
            Err(status) => Err(unreachable(root_cause(&status))),
        }
    }

    pub fn is_embedded(&self) -> bool {
        self.presence.is_some()
    }

    pub fn api(&self) -> FarmClient<Channel> {
        FarmClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn sweeps(&self) -> SweepsClient<Channel> {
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
