//! The API's calls, taking and returning the farm's own types.

mod access;
mod devices;
mod files;
mod jobs;
mod sweeps;

use farm_model::wire::Wire;
use farm_proto::v1::JobName;

pub use self::access::NewToken;
pub use self::sweeps::RenderedNight;
use crate::error::Error;

pub(crate) fn job_name(job: &str) -> JobName {
    JobName { job: job.into() }
}

pub(crate) fn decode<W, T: Wire<W>>(answer: tonic::Response<W>) -> Result<T, Error> {
    Ok(T::from_wire(answer.into_inner())?)
}
