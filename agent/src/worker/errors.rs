//! Turns an OpenCL call's error into a failure.

use farm_model::{Reason, ReasonKind, Status};
use opencl3::error_codes::{ClError, error_text};

use super::panic_reply;
use crate::protocol::{Cause, Failure};

/// Names the OpenCL call and its error.
pub trait Called<T> {
    fn called(self, function: &str) -> Result<T, Failure>;
}

impl<T, E: Into<ClError>> Called<T> for Result<T, E> {
    fn called(self, function: &str) -> Result<T, Failure> {
        self.map_err(|error| {
            let ClError(code) = error.into();
            let mut detail =
                Reason::quoting(ReasonKind::CallFailed, format!("{} ({code})", error_text(code)));
            detail.code = Some(code);
            detail.place_mut().call = Some(function.into());
            panic_reply::record_error(&detail);
            Failure::new(Status::LaunchError, Cause::Ran, detail)
        })
    }
}

pub fn refused(failure: Failure) -> Failure {
    Failure { cause: Cause::Refused, ..failure }
}
