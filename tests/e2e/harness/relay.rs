//! A stand-in for the network between a real agent and a real coordinator. It loses every release,
//! so the agent never learns that a lease is over, and it notes the reports that it passes on.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use farm_proto::v1::agent_message::Kind as Up;
use farm_proto::v1::agents_client::AgentsClient;
use farm_proto::v1::agents_server::{Agents, AgentsServer};
use farm_proto::v1::coordinator_message::Kind as Down;
use farm_proto::v1::{AgentMessage, CoordinatorMessage, Report};
use tokio_stream::StreamExt;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, Service, http};
use tonic::server::NamedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status, Streaming};

use super::Cluster;

pub struct Relay {
    pub url: String,
    reports: Arc<Mutex<Vec<Report>>>,
}

impl Relay {
    /// It serves for as long as the test's runtime lives.
    pub fn start(farm: &Cluster) -> Self {
        let coordinator = Endpoint::from_shared(farm.url.clone()).unwrap().connect_lazy();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let reports = Arc::default();
        let agents =
            LossyAgents { coordinator: coordinator.clone(), reports: Arc::clone(&reports) };
        let server = Server::builder()
            .add_service(AgentsServer::new(agents))
            .add_service(Downloads(coordinator));
        tokio::spawn(server.serve_with_incoming(incoming));
        Self { url, reports }
    }

    pub fn reports(&self) -> Vec<Report> {
        self.reports.lock().unwrap().clone()
    }
}

struct LossyAgents {
    coordinator: Channel,
    reports: Arc<Mutex<Vec<Report>>>,
}

#[tonic::async_trait]
impl Agents for LossyAgents {
    type AttachStream = BoxStream<CoordinatorMessage>;

    async fn attach(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let reports = self.reports.clone();
        let up = request.into_inner().map_while(Result::ok).map(move |message| {
            if let Some(Up::Report(report)) = &message.kind {
                reports.lock().unwrap().push(report.clone());
            }
            message
        });
        let down = AgentsClient::new(self.coordinator.clone()).attach(up).await?.into_inner();
        let down = down.filter(|message| {
            !matches!(message, Ok(CoordinatorMessage { kind: Some(Down::Release(_)) }))
        });
        Ok(Response::new(Box::pin(down)))
    }
}

/// The service that agents fetch files from, passed on untouched.
#[derive(Clone)]
struct Downloads(Channel);

impl NamedService for Downloads {
    const NAME: &str = "farm.v1.Farm";
}

impl Service<http::Request<Body>> for Downloads {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Infallible>> {
        self.0.poll_ready(context).map_err(|error| panic!("{error}"))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let response = self.0.call(request);
        Box::pin(async { Ok(response.await.unwrap()) })
    }
}
