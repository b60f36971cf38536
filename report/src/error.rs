//! Why files cannot be made from a job.

use farm_model::{JobId, JobState, Status};
use farm_spec::{CannotRun, SpecError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The format is for another kind of job.
    #[error("{0}")]
    WrongFormat(String),
    #[error("job {short} has no trial {number}; see `farm results {short} --all`", short = job.short())]
    NoSuchTrial { job: JobId, number: u64 },
    #[error("trial {number} is a step of fuzzing; `farm status {}` names the trial of each finding", job.short())]
    NoFinding { job: JobId, number: u64 },
    #[error("job {} has no findings to export", .0.short())]
    NoFindings(JobId),
    #[error("job {} ({state}) has no winner to export", job.short())]
    NoWinner { job: JobId, state: JobState },
    #[error("retention has removed the trials of job {}", .0.short())]
    Pruned(JobId),
    #[error("the job does not hold its kernel's source")]
    NoSource,
    #[error(transparent)]
    Spec(#[from] SpecError),
    #[error(transparent)]
    CannotRun(#[from] CannotRun),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error(transparent)]
    Xml(#[from] quick_junit::SerializeError),
}

impl Error {
    /// Otherwise the request was right, but what it asks for is not there.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::WrongFormat(_)
                | Self::NoFinding { .. }
                | Self::NoSuchTrial { .. }
                | Self::Spec(_)
                | Self::CannotRun(_)
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CannotReduce {
    #[error("trial {trial} is no failure on a device: its status is {status}")]
    NoFailure { trial: u64, status: Status },
    #[error("trial {trial} is no failure on a device: Oclgrind found that fault in the kernel")]
    FoundByOclgrind { trial: u64 },
    #[error(
        "only a launch of OpenCL C can be reduced; this trial is host code, a program or SPIR-V"
    )]
    NotOpenClC,
    #[error("the kernel is past the limit of 1 MiB for reducing")]
    TooLarge,
}
