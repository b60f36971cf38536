//! The gRPC services. They convert at the edge and leave decisions to the scheduler.

mod access;
mod agents;
mod blobs;
mod export;
mod farm;
mod gate;
mod results;
mod sweeps;

use std::pin::Pin;

use farm_model::wire::Wire;
use farm_proto::v1::access_server::AccessServer;
use farm_proto::v1::agents_server::AgentsServer;
use farm_proto::v1::farm_server::FarmServer;
use farm_proto::v1::sweeps_server::SweepsServer;
use farm_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES};
use tokio_stream::Stream;
use tonic::Status;
use tonic::service::Routes;

use crate::access::Caller;
use crate::error::RequestError;
use crate::state::FarmState;
use crate::store::StoreError;

type Reply<T> = Result<tonic::Response<T>, Status>;
type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// All of the services, behind the gate.
pub async fn routes(farm: &FarmState) -> Result<Routes, tonic_reflection::server::Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<FarmServer<FarmState>>().await;
    reporter.set_serving::<AccessServer<FarmState>>().await;
    reporter.set_serving::<AgentsServer<FarmState>>().await;
    reporter.set_serving::<SweepsServer<FarmState>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };

    let limit = MAX_MESSAGE_BYTES;
    let routes = Routes::new(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(AccessServer::new(farm.clone()))
        .add_service(FarmServer::new(farm.clone()).max_decoding_message_size(limit))
        .add_service(AgentsServer::new(farm.clone()).max_decoding_message_size(limit))
        .add_service(SweepsServer::new(farm.clone()).max_decoding_message_size(limit));
    let gate = axum::middleware::from_fn_with_state(farm.access.clone(), gate::calls);
    Ok(routes.into_axum_router().layer(gate).into())
}

impl From<RequestError> for Status {
    fn from(error: RequestError) -> Self {
        use tonic::Code;
        let code = match error {
            RequestError::Invalid(_) => Code::InvalidArgument,
            RequestError::DriverUnusable(_) => Code::Aborted,
            RequestError::NotFound(_) => Code::NotFound,
            RequestError::WrongState(_) => Code::FailedPrecondition,
            RequestError::LimitReached(_) | RequestError::Store(StoreError::Full) => {
                Code::ResourceExhausted
            }
            RequestError::Unauthenticated(_) | RequestError::TokenLapsed(_) => {
                Code::Unauthenticated
            }
            RequestError::Forbidden(_) => Code::PermissionDenied,
            RequestError::TimedOut(_) => Code::DeadlineExceeded,
            RequestError::Stopping => Code::Unavailable,
            RequestError::Internal(_) | RequestError::Store(_) => Code::Internal,
        };
        // A status travels in a header, and those are small.
        Self::new(code, format!("{:.3000}", error.to_string()))
    }
}

/// The gate has put it there.
fn caller<T>(request: &tonic::Request<T>) -> Result<Caller, Status> {
    request.extensions().get().cloned().ok_or_else(|| Status::internal("the call passed no gate"))
}

fn reply<W>(answer: impl Wire<W>) -> Reply<W> {
    Ok(tonic::Response::new(answer.to_wire()))
}

fn parse<W, T: Wire<W>>(wire: W) -> Result<T, Status> {
    T::from_wire(wire).map_err(|error| Status::invalid_argument(error.to_string()))
}
