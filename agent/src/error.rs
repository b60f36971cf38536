//! Why an agent cannot run.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("cannot use {path}: {source}")]
    DataDir { path: PathBuf, source: std::io::Error },
    #[error("another agent is using {0}; give this one its own --name and --data-dir")]
    InUse(PathBuf),
    #[error("`{0}` cannot be an agent's name: use letters, digits, `-`, `_` and `.`")]
    Name(String),
    #[error("the coordinator refused this agent: {0}")]
    Refused(String),
}
