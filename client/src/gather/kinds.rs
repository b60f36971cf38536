//! The kinds of job that can be submitted, each with its options.

use std::path::PathBuf;

use clap::Subcommand;

use super::capture::CaptureOptions;
use super::conformance::{ConformanceOptions, conformance};
use super::fuzz::FuzzOptions;
use super::gemm::GemmOptions;
use super::job::{JobOptions, PreparedJob};
use super::library::LibraryOptions;
use super::search::Search;
use super::tuning::tuning;
use crate::error::Error;
use crate::notice::OnNotice;

#[derive(Subcommand)]
pub enum Submission {
    /// Tune matrix multiplication: C = alpha * A * B + beta * C
    TuneXgemm {
        #[command(flatten)]
        gemm: GemmOptions,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        job: JobOptions,
    },
    /// Tune every kernel and threshold of the CLBlast that is installed on each host
    TuneClblast {
        #[command(flatten)]
        library: LibraryOptions,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        job: JobOptions,
    },
    /// Tune your own kernel, or those of a captured program
    Tune {
        /// A TOML spec, a T1 problem file ending in .json, or a folder that `farm capture` has written
        spec: PathBuf,
        #[command(flatten)]
        capture: CaptureOptions,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        job: JobOptions,
    },
    /// Run a test suite, and compare its results with a baseline
    Conformance {
        #[command(flatten)]
        tests: ConformanceOptions,
        #[command(flatten)]
        job: JobOptions,
    },
    /// Look for compilers' bugs with generated kernels, and shrink each to a few lines
    Fuzz {
        #[command(flatten)]
        fuzz: FuzzOptions,
        #[command(flatten)]
        job: JobOptions,
    },
}

impl Submission {
    /// Has a subcommand for each kind of job, whose arguments describe that kind's options.
    pub fn parser() -> clap::Command {
        Self::augment_subcommands(clap::Command::new("submit").no_binary_name(true))
    }

    pub fn prepare(self, on_notice: &OnNotice) -> Result<PreparedJob, Error> {
        match self {
            Self::TuneXgemm { gemm, search, job } => gemm.prepare(search.into(), job),
            Self::TuneClblast { library, search, job } => library.prepare(search.into(), job),
            Self::Tune { spec, capture, search, job } => tuning(&spec, capture, search.into(), job),
            Self::Conformance { tests, job } => conformance(tests, job, on_notice),
            Self::Fuzz { fuzz, job } => fuzz.prepare(job),
        }
    }
}
