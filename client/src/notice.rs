//! What a user should hear of, though nothing has failed.

use std::fmt;
use std::path::PathBuf;

use farm_workload::text::TRIALS_REMOVED;

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Reconnecting,
    TrialsRemoved,
    IgnoredBaselineFile(PathBuf),
    EarlierTokenMoved(PathBuf),
}

/// Takes each notice as it arises.
pub type OnNotice = dyn Fn(Notice) + Send + Sync;

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reconnecting => write!(f, "lost the coordinator; trying again"),
            Self::TrialsRemoved => f.write_str(TRIALS_REMOVED),
            Self::IgnoredBaselineFile(path) => write!(
                f,
                "{} is ignored: its name does not end in -fails.txt, -skips.txt or -flakes.txt",
                path.display()
            ),
            Self::EarlierTokenMoved(path) => {
                write!(f, "the earlier token is now {}", path.display())
            }
        }
    }
}
