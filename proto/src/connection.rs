//! A client's channel, with the token that goes with every call.

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

pub type Connection = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

/// A farm that is not secured needs no secret.
pub fn connection(channel: Channel, secret: Option<&str>) -> Connection {
    let mut header: Option<AsciiMetadataValue> =
        secret.and_then(|secret| format!("Bearer {secret}").parse().ok());
    // This keeps it out of HTTP/2's traces.
    header.iter_mut().for_each(|header| header.set_sensitive(true));
    InterceptedService::new(channel, Bearer(header))
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

/// The transport wraps what happened in several layers that only say "error".
pub fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |error| error.source());
    causes.last().map_or(status.message().into(), ToString::to_string)
}
