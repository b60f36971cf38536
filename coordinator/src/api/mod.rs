//! The gRPC services. They convert at the edge and leave decisions to the scheduler.

mod access;
mod agents;
mod blobs;
mod devices;
mod farm;
mod jobs;
mod sweeps;

use std::pin::Pin;

use farm_workload::wire::Wire;
use tokio_stream::Stream;
use tonic::Status;

use crate::Coordinator;
use crate::access::Caller;
use crate::admission::Refusal;
use crate::store::{Store, StoreError};

type Reply<T> = Result<tonic::Response<T>, Status>;
type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Full => Self::resource_exhausted(error.to_string()),
            _ => Self::internal(error.to_string()),
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Store(error) => error.into(),
            // A status travels in a header, and those are small.
            other => Self::invalid_argument(format!("{:.3000}", other.to_string())),
        }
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

impl Coordinator {
    /// Runs store work off the threads that serve connections.
    pub(crate) async fn with_store<T: Send + 'static, E: Into<Status>>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, E> + Send + 'static,
    ) -> Result<T, Status> {
        let store = self.store.clone();
        let done = tokio::task::spawn_blocking(move || work(&store).map_err(Into::into)).await;
        done.map_err(|error| Status::internal(error.to_string()))?
    }

    fn refuse_if_disk_is_full(&self) -> Result<(), Status> {
        if self.store.is_full() { Err(StoreError::Full.into()) } else { Ok(()) }
    }
}
