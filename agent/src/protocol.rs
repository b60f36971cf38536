//! What an agent and its workers say to each other, as length-prefixed MessagePack on a socket.

use std::path::PathBuf;

use farm_workload::launch::{Call, Data, Program};
use farm_workload::model::{DeviceInfo, Digest, Precision, Status};
use farm_workload::suite::TestCase;
use farm_workload::timing::Sample;
use farm_workload::value::Bindings;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub const MAX_FRAME_BYTES: usize = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "only one exists at a time")]
pub enum Request {
    /// The devices of the one driver that this process was given. `library` explains its absence.
    List {
        library: String,
    },
    /// The digest of a CLBlast library, if it loads.
    FindClblast(PathBuf),
    /// Opens the device, after confirming that it still is the one that was listed.
    Open(Box<Listed>),
    /// Builds and runs a kernel that is known to be good.
    Probe,
    /// Only builds it, which leaves the device to whoever is timing on it.
    ProbeCompiler,
    /// Builds a program and answers with its binary.
    Compile(Code),
    /// Writes the inputs and right answers into `fixture`. Blobs are in `blobs`.
    MakeFixture {
        data: Data,
        fixture: PathBuf,
        blobs: PathBuf,
    },
    /// Builds a kernel, runs it once and checks the result. It stays loaded.
    Load {
        call: Call,
        code: Code,
        data: Data,
        fixture: PathBuf,
    },
    /// Times the loaded kernels, interleaved.
    Time(Schedule),
    Unload,
    /// Runs a conformance test. Answers with a differential test's output, else with no bytes.
    Test {
        case: TestCase,
        blobs: PathBuf,
    },
    CaptureClblast {
        library: PathBuf,
        precision: Precision,
    },
    /// Calls CLBlast's GEMM with these parameters, and checks the result.
    CallClblast {
        library: PathBuf,
        precision: Precision,
        parameters: Bindings,
        data: Data,
        fixture: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Code {
    Source { file: PathBuf, program: Program },
    Binary(ByteBuf),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub min_rounds: usize,
    pub max_rounds: usize,
    /// Past the minimum, rounds go on until this much time is spent.
    pub budget_ms: f64,
    /// Stop early if every run so far was slower than this.
    pub cutoff_ms: f64,
    /// Check the result of every timed run, not only the last.
    pub check_each: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Tells the device from its driver's others.
    pub tag: String,
    /// The PCI address or UUID, by which two drivers' views of one card are matched.
    pub hardware: Option<String>,
    pub info: DeviceInfo,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Phase(Phase),
    /// Which of the loaded kernels is about to run.
    Candidate(u32),
    Done(Result<Answer, Failure>),
}

/// What a worker is doing. Each phase has its own deadline, which starts when it is announced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    #[strum(to_string = "driver start-up")]
    Startup,
    Compile,
    Transfer,
    Run,
    #[strum(to_string = "host reference")]
    Reference,
    Teardown,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Devices(Vec<Listed>),
    NoLoader,
    Digest(Digest),
    Bytes(ByteBuf),
    Outputs(Vec<Vec<u8>>),
    /// For each kernel, its runs.
    Samples(Vec<Vec<Sample>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: Status,
    pub cause: Cause,
    pub detail: String,
    pub log: String,
}

/// What a failure says about the worker that it happened in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// The driver declined before any of the trial's code ran, so the worker is as it was.
    Refused,
    /// The kernel ran and went wrong.
    Ran,
    /// The worker's own copy of the inputs was damaged, perhaps by an earlier kernel.
    Damaged,
    /// The worker is dead, or must be killed.
    Fatal,
    /// It was killed from outside, as by an operator or the kernel's OOM killer.
    Killed,
    /// The host is at fault, as when its scratch disk is full.
    Host,
    /// The device is not the one that was listed.
    Changed,
}

impl Failure {
    pub fn new(status: Status, cause: Cause, detail: impl Into<String>) -> Self {
        Self { status, cause, detail: detail.into(), log: String::new() }
    }

    pub fn of_host(what: &str, error: impl std::fmt::Display) -> Self {
        Self::new(Status::NotRun, Cause::Host, format!("{what}: {error}"))
    }
}
