//! An agent's stream, driven by a test.

use farm_proto::v1::agent_message::Kind as Up;
use farm_proto::v1::agents_client::AgentsClient;
use farm_proto::v1::coordinator_message::Kind as Down;
use farm_proto::v1::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::{Cluster, PATIENCE};

/// The test's own end of an agent's stream, with one device that holds one lease.
pub struct Stream {
    pub up: mpsc::Sender<AgentMessage>,
    pub down: Streaming<CoordinatorMessage>,
}

impl Stream {
    pub async fn open(
        farm: &Cluster,
        name: &str,
        protocol: u32,
        held: Vec<Ticket>,
    ) -> Result<Self, tonic::Status> {
        let limits = Limits {
            compute_units: 1,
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
        let token = std::fs::read_to_string(farm.path("agent.token")).ok();
        let mut agents = AgentsClient::new(farm.connection(token.as_deref()));
        Ok(Self { up, down: agents.attach(ReceiverStream::new(messages)).await?.into_inner() })
    }

    pub async fn attach(farm: &Cluster, name: &str, held: Vec<Ticket>) -> Self {
        Self::open(farm, name, farm_proto::AGENT_PROTOCOL, held).await.unwrap()
    }

    pub async fn next(&mut self) -> Down {
        tokio::time::timeout(PATIENCE, self.down.message())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .kind
            .unwrap()
    }

    pub async fn lease(&mut self) -> Ticket {
        loop {
            if let Down::Lease(lease) = self.next().await {
                return lease.ticket.unwrap();
            }
        }
    }

    /// Reports, and waits for the acknowledgement.
    pub async fn report(&mut self, ticket: &Ticket, detail: &str) {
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
