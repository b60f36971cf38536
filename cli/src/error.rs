//! Errors, and the exit codes that they map to.

use std::io;
use std::path::{Path, PathBuf};

use tonic::Code;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done = 0,
    /// It ran to its end without the wanted result.
    Unsuccessful = 1,
    BadInput = 2,
    Unreachable = 3,
    /// What a shell reports for Ctrl-C.
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    /// The command was right, but what it asks for is not there.
    #[error("{0}")]
    Lacking(String),
    #[error(transparent)]
    Spec(#[from] farm_workload::spec::SpecError),
    #[error(transparent)]
    CannotRun(#[from] farm_workload::spec::CannotRun),
    #[error(transparent)]
    Selector(#[from] farm_workload::selector::SelectorError),
    #[error("{path}: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error("cannot reach {farm}: {cause}")]
    Unreachable { farm: String, cause: String },
    #[error("{}", explain(.0))]
    Call(#[from] tonic::Status),
    #[error("{0}; install the same version of farm here as on the coordinator")]
    Wire(#[from] farm_workload::wire::WireError),
    #[error(transparent)]
    Agent(#[from] farm_agent::AgentError),
    #[error(transparent)]
    Coordinator(#[from] farm_coordinator::CoordinatorError),
    #[error(transparent)]
    Store(#[from] farm_coordinator::StoreError),
    #[error(transparent)]
    Identity(#[from] farm_coordinator::IdentityError),
    #[error(transparent)]
    Listen(#[from] farm_coordinator::ListenError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn explain(status: &tonic::Status) -> String {
    match status.code() {
        Code::Unimplemented => format!(
            "the coordinator does not know this call; install the same version of farm on both \
             (this is {})",
            env!("CARGO_PKG_VERSION")
        ),
        _ => farm_proto::root_cause(status),
    }
}

impl Error {
    pub fn exit(&self) -> Exit {
        use farm_coordinator::CoordinatorError::Halted;
        match self {
            _ if self.is_closed_pipe() => Exit::Done,
            Self::Lacking(_) | Self::Io(_) | Self::Coordinator(Halted(_)) => Exit::Unsuccessful,
            Self::Unreachable { .. }
            | Self::Wire(_)
            | Self::Agent(farm_agent::AgentError::Refused(_)) => Exit::Unreachable,
            Self::Call(status) => match status.code() {
                Code::InvalidArgument
                | Code::NotFound
                | Code::FailedPrecondition
                | Code::OutOfRange => Exit::BadInput,
                _ => Exit::Unreachable,
            },
            _ => Exit::BadInput,
        }
    }

    /// The reader of standard output has seen enough, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Whether the connection broke, so that the same call may work on a new one.
    pub fn is_disconnection(&self) -> bool {
        let is_transport = |status: &tonic::Status| {
            status.code() == Code::Unavailable || std::error::Error::source(status).is_some()
        };
        matches!(self, Self::Unreachable { .. })
            || matches!(self, Self::Call(status) if is_transport(status))
    }
}

/// Names the path in an I/O error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { path: path.to_owned(), source }
}
