//! Errors, and the exit codes that they map to.

use std::io::{self, Write};
use std::path::Path;

use farm_model::Credential;
use farm_model::text::plain;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done = 0,
    /// The command ran to its end without the wanted result.
    Unsuccessful = 1,
    BadInput = 2,
    Unreachable = 3,
    /// With `--bisect`: what `git bisect run` takes for "skip", and for "stop".
    Untestable = 125,
    StopBisecting = 255,
    /// What a shell reports for Ctrl-C.
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    /// The command was right, but what it asks for is not there.
    #[error("{0}")]
    NoResult(String),
    #[error(transparent)]
    Client(#[from] farm_client::Error),
    #[error(transparent)]
    Report(#[from] farm_report::Error),
    #[error(transparent)]
    Spec(#[from] farm_spec::SpecError),
    #[error(transparent)]
    Selector(#[from] farm_model::selector::SelectorError),
    #[error(transparent)]
    Agent(#[from] farm_agent::AgentError),
    #[error(transparent)]
    Coordinator(#[from] farm_coordinator::CoordinatorError),
    #[error(transparent)]
    Request(#[from] farm_coordinator::RequestError),
    #[error(transparent)]
    Store(#[from] farm_coordinator::StoreError),
    #[error(transparent)]
    Identity(#[from] farm_coordinator::IdentityError),
    #[error(transparent)]
    Listen(#[from] farm_coordinator::ListenError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn exit(&self) -> Exit {
        use farm_coordinator::CoordinatorError::Halted;
        match self {
            _ if self.is_closed_pipe() => Exit::Done,
            Self::Client(error) => client_exit(error),
            Self::NoResult(_) | Self::Io(_) | Self::Coordinator(Halted(_)) => Exit::Unsuccessful,
            Self::Report(error) if !error.is_bad_input() => Exit::Unsuccessful,
            Self::Agent(farm_agent::AgentError::Refused(_)) => Exit::Unreachable,
            _ => Exit::BadInput,
        }
    }

    /// The reader of standard output has seen enough, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }
}

fn client_exit(error: &farm_client::Error) -> Exit {
    use farm_client::ErrorKind::*;
    match error.kind() {
        Io | SessionOver | NoResult => Exit::Unsuccessful,
        BadInput => Exit::BadInput,
        Unreachable | AccessRefused | Coordinator => Exit::Unreachable,
    }
}

/// Names the path in an I/O error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| farm_client::Error::at(path)(source).into()
}

pub fn complain(error: &impl ToString) {
    let message = Credential::redact(&plain(&error.to_string()));
    drop(writeln!(std::io::stderr(), "farm: {message}"));
}
