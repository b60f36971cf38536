//! Turns an OpenCL call's error into a failure.

use farm_model::{Reason, Status};
use opencl3::error_codes::{ClError, error_text};

use super::panic_reply;
use crate::protocol::{Cause, Failure};

/// Names the OpenCL call and its error.
pub trait Called<T>: Sized {
    fn called(self, function: &str) -> Result<T, Failure> {
        self.called_with(function, "")
    }

    /// `particulars` follow the function's name, as in "of 64 bytes".
    fn called_with(self, function: &str, particulars: &str) -> Result<T, Failure>;
}

impl<T, E: Into<ClError>> Called<T> for Result<T, E> {
    fn called_with(self, function: &str, particulars: &str) -> Result<T, Failure> {
        self.map_err(|error| {
            let ClError(code) = error.into();
            let call = format!("{function} {particulars}");
            let words = format!("{}: {} ({code})", call.trim_end(), error_text(code));
            let detail = Reason::call_failed(function, code, words);
            panic_reply::record_error(&detail);
            Failure::new(Status::LaunchError, Cause::Ran, detail)
        })
    }
}

pub fn refused(failure: Failure) -> Failure {
    Failure { cause: Cause::Refused, ..failure }
}

pub fn wrong(detail: impl Into<Reason>) -> Failure {
    Failure::new(Status::Fail, Cause::Ran, detail)
}
