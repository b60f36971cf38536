//! The gRPC API, called as another program would call it.

use farm_proto::v1::agent_message::Kind as Up;
use farm_proto::v1::agents_client::AgentsClient;
use farm_proto::v1::coordinator_message::Kind as Down;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Streaming};

use crate::harness::{Cluster, PATIENCE, Sandbox, assert_contains};

/// The test's own end of an agent's stream, with one device that holds one lease.
struct Stream {
    up: mpsc::Sender<AgentMessage>,
    down: Streaming<CoordinatorMessage>,
}

impl Stream {
    async fn open(
        farm: &Cluster,
        name: &str,
        protocol: u32,
        held: Vec<Ticket>,
    ) -> Result<Self, tonic::Status> {
        let limits = Limits {
            max_work_group_size: 256,
            local_memory_bytes: 1 << 15,
            global_memory_bytes: 1 << 30,
            max_allocation_bytes: 1 << 30,
            ..Limits::default()
        };
        let info = Some(DeviceInfo { limits: Some(limits), ..DeviceInfo::default() });
        let device = Device {
            id: format!("{name}/d/0"),
            class: "c".into(),
            slots: 1,
            info,
            ..Device::default()
        };
        let host = Some(Host { name: name.into(), devices: vec![device], ..Host::default() });
        let (up, messages) = mpsc::channel(8);
        let hello = Up::Hello(Hello { protocol, instance: name.into(), host, held });
        up.send(AgentMessage { kind: Some(hello) }).await.unwrap();
        let mut agents = AgentsClient::connect(farm.url.clone()).await.unwrap();
        Ok(Self { up, down: agents.attach(ReceiverStream::new(messages)).await?.into_inner() })
    }

    async fn attach(farm: &Cluster, name: &str, held: Vec<Ticket>) -> Self {
        Self::open(farm, name, farm_proto::AGENT_PROTOCOL, held).await.unwrap()
    }

    async fn next(&mut self) -> Down {
        tokio::time::timeout(PATIENCE, self.down.message())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .kind
            .unwrap()
    }

    async fn lease(&mut self) -> Ticket {
        loop {
            if let Down::Lease(lease) = self.next().await {
                return lease.ticket.unwrap();
            }
        }
    }

    /// Reports, and waits for the acknowledgement.
    async fn report(&mut self, ticket: &Ticket, detail: &str) {
        let outcome = Some(Outcome {
            status: Status::Fail.into(),
            detail: detail.into(),
            ..Outcome::default()
        });
        let report = Up::Report(Report {
            lease: ticket.lease,
            disposition: Disposition::Done.into(),
            outcome,
        });
        self.up.send(AgentMessage { kind: Some(report) }).await.unwrap();
        while self.next().await != Down::Release(ticket.lease) {}
    }
}

fn cluster() -> Cluster {
    let sandbox = Sandbox::without_drivers();
    // These streams send no heartbeats.
    sandbox.write("config.toml", "server.agent_timeout = '10m'");
    Cluster::new(sandbox)
}

fn details(farm: &Cluster) -> Vec<String> {
    farm.results("last")
        .iter()
        .map(|result| result["detail"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_holders_first_report_counts() {
    let farm = cluster();
    let (mut holder, mut other) =
        (Stream::attach(&farm, "a", vec![]).await, Stream::attach(&farm, "b", vec![]).await);
    farm.detach("tune shift.toml --on host=a");
    let ticket = holder.lease().await;
    other.report(&ticket, "from another agent").await;
    holder.report(&ticket, "first").await;
    holder.report(&ticket, "doubled").await;
    assert_eq!(details(&farm), ["first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn late_result_from_an_expired_lease_is_ignored() {
    let farm = cluster();
    let mut slow = Stream::attach(&farm, "slow", vec![]).await;
    farm.detach("tune shift.toml");
    let expired = slow.lease().await;
    drop(slow);
    farm.wait_for_device("slow", "offline");
    let mut twin = Stream::attach(&farm, "twin", vec![]).await;
    let current = twin.lease().await;
    assert_eq!(current.trial, expired.trial);
    Stream::attach(&farm, "slow", vec![expired.clone()]).await.report(&expired, "late").await;
    twin.report(&current, "on time").await;
    assert_eq!(details(&farm), ["on time"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn result_made_while_the_coordinator_was_down_is_kept_but_an_altered_ticket_is_not() {
    let mut farm = cluster();
    let mut agent = Stream::attach(&farm, "a", vec![]).await;
    farm.detach("tune shift.toml");
    let ticket = agent.lease().await;
    farm.restart_coordinator();
    let altered = Ticket { lease: 1, ..ticket.clone() };
    let mut agent = Stream::attach(&farm, "a", vec![altered.clone(), ticket.clone()]).await;
    agent.report(&altered, "altered").await;
    agent.report(&ticket, "kept").await;
    farm.restart_coordinator();
    assert_eq!(details(&farm), ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn submit_sent_twice_makes_one_job() {
    let mut farm = cluster();
    let _agent = Stream::attach(&farm, "a", vec![]).await;
    let task = Some(Task { kind: Some(task::Kind::Xgemm(Xgemm::default())) });
    let id = uuid::Uuid::new_v4().to_string();
    let submit = SubmitRequest {
        id: id.clone(),
        request: Some(JobRequest { task, ..JobRequest::default() }),
    };
    let send = async |url: String| {
        FarmClient::connect(url)
            .await
            .unwrap()
            .submit(submit.clone())
            .await
            .unwrap()
            .into_inner()
            .id
    };
    assert_eq!(
        tokio::join!(send(farm.url.clone()), send(farm.url.clone())),
        (id.clone(), id.clone())
    );
    farm.restart_coordinator();
    assert_eq!(send(farm.url.clone()).await, id);
    assert_eq!(farm.json("jobs").as_array().unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_calls_are_refused_with_their_cause() {
    let farm = cluster();
    let mismatch = Stream::open(&farm, "a", 999, vec![]).await.err().unwrap();
    assert_contains(mismatch.message(), "install the same version of farm on both");
    let mut client = FarmClient::connect(farm.url.clone()).await.unwrap();
    assert_eq!(
        client.submit(SubmitRequest::default()).await.unwrap_err().code(),
        Code::InvalidArgument
    );
    assert_eq!(
        client.get_blob(Blob { digest: "../format".into() }).await.unwrap_err().code(),
        Code::NotFound
    );
}
