//! What a user should hear of, though nothing has failed.

use std::fmt;
use std::path::PathBuf;

use farm_model::text::TRIALS_REMOVED;

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Reconnecting,
    WaitingForEmbedded(Option<u32>),
    StartedOtherwise {
        pid: u32,
        differences: Vec<&'static str>,
    },
    TrialsRemoved,
    /// What has been shown of a kernel that is being reduced.
    Checked(String),
    Reducing {
        bytes: usize,
        tried: u64,
    },
    SentDriverFiles {
        sent: usize,
        all: usize,
    },
    IgnoredBaselineFile(PathBuf),
    EarlierTokenMoved(PathBuf),
}

/// Takes each notice as it arises.
pub type OnNotice = dyn Fn(Notice) + Send + Sync;

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reconnecting => write!(f, "lost the coordinator; trying again"),
            Self::WaitingForEmbedded(pid) => {
                let process = pid.map_or(String::new(), |pid| format!(" (process {pid})"));
                write!(
                    f,
                    "waiting for the embedded farm{process}; it may be checking a large store, or have been stopped"
                )
            }
            Self::StartedOtherwise { pid, differences } => write!(
                f,
                "the embedded farm is already running with another {}, so this command's is ignored. \
                 Wait until its jobs and commands have ended, or run `kill {pid}`: its jobs go on with the next command. \
                 For a second farm, set FARM_DATA_DIR",
                differences.join(" and ")
            ),
            Self::SentDriverFiles { sent, all } => {
                write!(f, "sent the {sent} of {all} driver files that the farm lacked")
            }
            Self::Checked(finding) => f.write_str(finding),
            Self::Reducing { bytes, tried } => {
                write!(f, "{bytes} bytes are left, after {tried} tries")
            }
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
