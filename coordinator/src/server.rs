//! Where the coordinator listens, and the gRPC services that it puts there.

use std::net::SocketAddr;
use std::time::Duration;

use farm_proto::v1::access_server::AccessServer;
use farm_proto::v1::agents_server::AgentsServer;
use farm_proto::v1::farm_server::FarmServer;
use farm_proto::v1::sweeps_server::SweepsServer;
use farm_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES};
use tokio_stream::Stream;
use tonic::service::Routes;
use tonic::transport::Server;

use crate::access::gate;
use crate::{Coordinator, CoordinatorError, Io, ListenError, Listener};

impl Coordinator {
    /// A listener for [`Self::serve`].
    pub fn listen(&self, address: SocketAddr) -> Result<Listener, ListenError> {
        self.listen_for("h2", address)
    }

    pub(crate) fn listen_for(
        &self,
        protocol: &str,
        address: SocketAddr,
    ) -> Result<Listener, ListenError> {
        Listener::bind(address, self.identity().map(|identity| identity.acceptor(protocol)))
    }

    /// What others call a listener.
    pub fn url_of(&self, listener: &Listener) -> String {
        let address = listener.address;
        match self.identity().map(|identity| identity.address.rsplit_once(':')) {
            None => format!("http://{address}"),
            Some(Some((host, _))) if !address.ip().is_loopback() => {
                format!("https://{host}:{}", address.port())
            }
            Some(_) => format!("https://{address}"),
        }
    }

    /// Serves connections until the store fails. Stopping it at any moment loses nothing.
    pub async fn serve(
        self,
        incoming: impl Stream<Item = std::io::Result<Io>>,
    ) -> Result<(), CoordinatorError> {
        let server = Server::builder()
            .http2_keepalive_interval(Some(Duration::from_secs(30)))
            .add_routes(self.routes().await?)
            .serve_with_incoming(incoming);
        tokio::select! {
            served = server => Ok(served?),
            never = self.run_sweeps() => match never {},
            never = self.apply_retention() => match never {},
            never = self.access.expire() => match never {},
            reason = self.engine.halted() => Err(CoordinatorError::Halted(reason)),
        }
    }

    async fn routes(&self) -> Result<Routes, tonic_reflection::server::Error> {
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<FarmServer<Self>>().await;
        reporter.set_serving::<AccessServer<Self>>().await;
        reporter.set_serving::<AgentsServer<Self>>().await;
        reporter.set_serving::<SweepsServer<Self>>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let limit = MAX_MESSAGE_BYTES;
        let routes = Routes::new(health)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .add_service(AccessServer::new(self.clone()))
            .add_service(FarmServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(AgentsServer::new(self.clone()).max_decoding_message_size(limit))
            .add_service(SweepsServer::new(self.clone()).max_decoding_message_size(limit));
        let gate = axum::middleware::from_fn_with_state(self.clone(), gate::calls);
        Ok(routes.into_axum_router().layer(gate).into())
    }
}
