//! What other records say of a job: its id, its state and its kind.

use super::{api_enum, id_type};

id_type!(JobId);

impl JobId {
    /// Enough of the id to name the job in commands.
    pub fn short(&self) -> &str {
        self.get(..8).unwrap_or(self)
    }
}

api_enum!(JobState { Running, Paused, Succeeded, Failed, Cancelled });

impl JobState {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    Tuning,
    Conformance,
    Fuzzing,
}
