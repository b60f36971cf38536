//! Turns an OpenCL call's error into a failure.

use farm_model::{Reason, Status};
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
            let words = format!("{function}: {} ({code})", error_text(code));
            let detail = Reason::call_failed(code, words);
            panic_reply::record_error(&detail);
            Failure::new(Status::LaunchError, Cause::Ran, detail)
        })
    }
}

pub fn refused(failure: Failure) -> Failure {
    Failure { cause: Cause::Refused, ..failure }
}
