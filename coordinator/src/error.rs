//! Why a request was not carried out. The gRPC services and the dashboard each give it a code.

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// The request itself is wrong, and would be at any time.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// A driver that the job brings does not load, or fails its probe.
    #[error("{0}")]
    DriverUnusable(String),
    /// What it names is not in a state that allows it.
    #[error("{0}")]
    WrongState(String),
    #[error("{0}")]
    LimitReached(String),
    #[error("{0}")]
    Unauthenticated(String),
    /// It has expired, or was revoked.
    #[error("{0}, and run `farm join`")]
    TokenLapsed(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    TimedOut(String),
    #[error("the coordinator is stopping")]
    Stopping,
    #[error("{0}")]
    Internal(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<tokio::task::JoinError> for RequestError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.to_string())
    }
}

/// Returns from the function with a [`RequestError`] of this kind, and a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::RequestError::$kind(format!($($message)+)))
    };
}
pub(crate) use refuse;
