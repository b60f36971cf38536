//! What can go wrong between a user's files and a farm's answer.

use std::io;
use std::path::{Path, PathBuf};

use tonic::Code;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An address, a token or a setting is wrong, and no farm was asked.
    #[error("{0}")]
    Setting(String),
    #[error(transparent)]
    Spec(#[from] farm_spec::SpecError),
    #[error(transparent)]
    CannotRun(#[from] farm_spec::CannotRun),
    #[error(transparent)]
    Selector(#[from] farm_model::selector::SelectorError),
    #[error(transparent)]
    Report(#[from] farm_report::Error),
    #[error(transparent)]
    CannotReduce(#[from] farm_report::CannotReduce),
    /// The trial does not fail again, or C-Vise failed.
    #[error("{0}")]
    NotReduced(String),
    #[error("{path}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error("cannot use {path}: {source}")]
    TokenNotSaved { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),

    #[error("cannot reach {farm}: {cause}")]
    Unreachable { farm: String, cause: String },
    #[error(
        "the embedded farm does not answer. If it was stopped, `kill -CONT {0}` wakes it. \
         Otherwise end it with `kill -9 {0}`: no result is lost, and its jobs go on with the next command"
    )]
    Frozen(String),
    /// The connection broke during a call.
    #[error("{0}")]
    Disconnected(String),
    /// The token is not valid, or its role may not make the call.
    #[error("{0}")]
    AccessRefused(String),
    #[error("{0}")]
    NotFound(String),
    /// The coordinator found the request wrong, or wrong for now.
    #[error("{0}")]
    BadRequest(String),
    /// A driver that the job brings does not load, or fails its probe.
    #[error("{0}")]
    DriverUnusable(String),
    /// The session was ended, cancelled or paused, or has no device left.
    #[error("{0}")]
    SessionOver(String),
    /// The coordinator could not do what was rightly asked of it.
    #[error("{0}")]
    CoordinatorFailed(String),
    #[error(
        "the coordinator does not know this call; install the same version of farm on both \
         (this is {})",
        env!("CARGO_PKG_VERSION")
    )]
    UnknownCall,
    #[error("{0}; install the same version of farm here as on the coordinator")]
    UnknownAnswer(#[from] farm_model::wire::WireError),
}

/// What the command's exit codes and Python's exceptions tell apart.
pub enum ErrorKind {
    BadInput,
    Unreachable,
    AccessRefused,
    SessionOver,
    NoResult,
    Io,
    /// The coordinator failed, or is of another version.
    Coordinator,
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        let cause = farm_proto::root_cause(&status);
        match status.code() {
            Code::Unimplemented => Self::UnknownCall,
            Code::Unauthenticated | Code::PermissionDenied => Self::AccessRefused(cause),
            Code::Aborted => Self::DriverUnusable(cause),
            Code::NotFound => Self::NotFound(cause),
            Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
                Self::BadRequest(cause)
            }
            _ if farm_proto::is_disconnection(&status) => Self::Disconnected(cause),
            _ => Self::CoordinatorFailed(cause),
        }
    }
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        use Error::*;
        match self {
            Report(error) if error.is_bad_input() => ErrorKind::BadInput,
            Report(_) | NotReduced(_) => ErrorKind::NoResult,
            Setting(_)
            | CannotReduce(_)
            | Spec(_)
            | CannotRun(_)
            | Selector(_)
            | File { .. }
            | TokenNotSaved { .. }
            | NotFound(_)
            | BadRequest(_)
            | DriverUnusable(_) => ErrorKind::BadInput,
            Unreachable { .. } | Frozen(_) | Disconnected(_) => ErrorKind::Unreachable,
            AccessRefused(_) => ErrorKind::AccessRefused,
            SessionOver(_) => ErrorKind::SessionOver,
            Io(_) => ErrorKind::Io,
            CoordinatorFailed(_) | UnknownCall | UnknownAnswer(_) => ErrorKind::Coordinator,
        }
    }

    /// Whether the same call may work on a new connection.
    pub fn is_disconnection(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Disconnected(_))
    }

    /// Names the path in an I/O error.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }
}
