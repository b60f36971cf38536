//! How a trial or an attempt ended, in a word.

use super::api_enum;

// `NotRun` comes first so that a missing status can never be read as a pass.
api_enum!(Status { NotRun, Pass, Fail, BuildError, LaunchError, Crash, Timeout, Skip, Flake });

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Fail | Self::BuildError | Self::LaunchError | Self::Crash | Self::Timeout
        )
    }

    /// Whether it shows a fault in a configuration's code, and not just a problem that is too large
    /// for it, or that it cannot be launched on.
    pub fn shows_wrong_code(self) -> bool {
        matches!(self, Self::Fail | Self::Flake | Self::Crash)
    }
}
