//! The command line.

mod parse;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use farm_workload::model::{DeviceAction, GemmKernel, Precision, Status, Strategy};
use farm_workload::spec::parse_milliseconds;
use farm_workload::value::Bindings;

use self::parse::{finite, matrix_size, precision, shape, values};
pub use self::parse::{one_of, pair};
use crate::{access, backup, services};

/// An OpenCL device farm: tunes kernels and runs conformance tests on many devices, whatever their drivers do.
///
/// Exit codes: 0 done, 1 finished without a verified winner on every class or with an
/// unexpected test result, 2 bad usage or input,
/// 3 coordinator unreachable or access refused.
#[derive(Parser)]
#[command(name = "farm", version, max_term_width = 100)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The farm to use, or `embedded` [default: the one that you have joined, else an embedded farm
    /// on this host's devices]
    #[arg(
        long,
        global = true,
        env = "FARM_COORDINATOR",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub coordinator: Option<String>,
    /// [default: ~/.config/farm/config.toml, else /etc/farm/config.toml]
    #[arg(long, global = true, env = "FARM_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// [default: FARM_TOKEN holds the token, else the file that `farm join` wrote]
    #[arg(
        long,
        global = true,
        env = "FARM_TOKEN_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub token_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a job and follow it
    #[command(subcommand)]
    Submit(Box<Submit>),
    /// List every device
    Devices,
    /// Probe a device now, take it out of service, or put it back
    Device {
        #[arg(value_parser = one_of::<DeviceAction>(), ignore_case = true)]
        action: DeviceAction,
        /// A device's id or a unique prefix of it, or a host's name
        device: String,
    },
    /// List jobs, newest first
    Jobs {
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// Show a job's progress, or its winners, or its matrix of tests
    Status {
        #[arg(help = JOB)]
        job: String,
    },
    /// Follow a job to its end, resuming it if it was paused
    Wait {
        #[arg(help = JOB)]
        job: String,
        #[arg(long, value_name = "FILE", help = RESULTS)]
        results: Option<PathBuf>,
    },
    /// Stop a job for good. Its results stay
    Cancel {
        #[arg(help = JOB)]
        job: String,
    },
    /// Run a job again, keeping what passed
    Retry {
        #[arg(help = JOB)]
        job: String,
        #[command(flatten)]
        follow: Follow,
    },
    /// List a job's trials
    Results(Results),
    /// Show each attempt at a job's trials that failed or printed something
    Logs {
        #[arg(help = JOB)]
        job: String,
        /// Only the trial with this number, from `farm results`
        trial: Option<u64>,
    },
    /// Write a job's winners or results to files
    Export(Export),
    /// Write a conformance job's results as the new baseline
    Baseline(crate::conformance::BaselineArgs),
    /// Manage sets of jobs that run on a schedule
    #[command(subcommand)]
    Sweep(crate::sweep::Command),
    /// Show what changed between two jobs or two nights. Exits with 1 if something got worse
    Diff {
        /// Two jobs, or two nights as SWEEP/NUMBER. One alone is compared with the one before it
        #[arg(required = true, num_args = 1..=2, value_name = "JOB|NIGHT")]
        jobs: Vec<String>,
    },
    /// Follow a test or a kernel through past jobs, to the first bad one
    History {
        /// A test's name, a tuning job's such as `sgemm`, or that of a job in a sweep
        name: String,
        /// Only this sweep's nights
        #[arg(long)]
        sweep: Option<String>,
    },
    /// Show the best known parameters for a kernel on each device class
    Best {
        /// A tuning job's name
        #[arg(default_value = "sgemm")]
        kernel: String,
        #[arg(long, value_name = "SELECTOR")]
        on: Vec<String>,
    },
    /// Open the dashboard. For the embedded farm, serve it until Ctrl-C
    Dashboard {
        /// For the embedded farm [default: any free port]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Write a folder that reproduces one trial, or run such a folder
    Repro(Repro),
    /// Explain this host's OpenCL set-up, and what is wrong with it
    Doctor,
    /// Secure this host's coordinator: make its certificate and the first tokens
    Init(access::init::Args),
    /// Join a farm with a token, as a user or as an agent
    Join {
        /// [default: read from standard input, which keeps it out of the shell's history]
        token: Option<String>,
    },
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(access::tokens::Command),
    /// Save all of a farm to one file, while its jobs go on
    Backup {
        /// It holds the coordinator's private key
        file: PathBuf,
    },
    /// Make a data directory from a backup
    Restore(backup::Restore),
    /// Run the coordinator, which schedules jobs and keeps results
    Coordinator(services::coordinator::Args),
    /// Offer this host's devices to a coordinator
    Agent(services::agent::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    #[command(hide = true)]
    Embedded,
    #[command(hide = true)]
    Worker {
        #[arg(long)]
        replay: Option<PathBuf>,
    },
}

const JOB: &str = "A unique prefix of the job's id, or `last`";
const RESULTS: &str = "Write one JSON line for each trial to this file";

#[derive(Subcommand)]
pub enum Submit {
    /// Tune matrix multiplication: C = alpha * A * B + beta * C
    TuneXgemm {
        #[command(flatten)]
        gemm: Gemm,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        common: Common,
    },
    /// Tune your own kernel
    Tune {
        /// A TOML spec, or a T1 problem file ending in .json
        spec: PathBuf,
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        common: Common,
    },
    /// Run a test suite, and compare its results with a baseline
    Conformance {
        #[command(flatten)]
        tests: crate::conformance::Args,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Gemm {
    /// Farm's own kernel, or that of the CLBlast installed on each host
    #[arg(long, default_value = "builtin", value_parser = one_of::<GemmKernel>(), ignore_case = true)]
    pub kernel: GemmKernel,
    /// Rows of A and C [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shape")]
    pub m: Option<i64>,
    /// Columns of B and C [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shape")]
    pub n: Option<i64>,
    /// Columns of A and rows of B [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shape")]
    pub k: Option<i64>,
    /// half, single, double, complex-single or complex-double; or 16, 32, 64, 3232, 6464
    #[arg(long, default_value = "single", value_parser = precision)]
    pub precision: Precision,
    /// [default: 2]
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    pub alpha: Option<f64>,
    /// [default: 2]
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    pub beta: Option<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Search")]
pub struct Search {
    /// `auto` searches a small space whole, and a large one guided by a model
    #[arg(long, default_value = "auto", value_parser = one_of::<Strategy>(), ignore_case = true)]
    pub strategy: Strategy,
    /// Search time for each device class [default: 60s, or none for a whole space]
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    pub budget: Option<u64>,
    /// How many configurations to run, for each class and shape
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    pub trials: Option<u64>,
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Ignore earlier jobs' measurements and winners
    #[arg(long)]
    pub fresh: bool,
    /// A problem to tune for, as NAME=VALUE,... or MxNxK. Repeat it for several
    #[arg(long, value_parser = shape)]
    pub shape: Vec<Bindings>,
    /// Search only where this expression holds. Repeat it for several
    #[arg(long = "where", value_name = "EXPRESSION")]
    pub constraints: Vec<String>,
    /// Search nothing: time the starting configuration, with these values in place of its own
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = values, num_args = 0..=1, default_missing_value = "",
        conflicts_with_all = ["budget", "trials", "strategy"])]
    pub fixed: Option<Bindings>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Job")]
pub struct Common {
    /// Which devices, such as `gpu`, `vendor=nvidia,host=node*` or `label=rack=a`. Keys: vendor,
    /// type, host, label, extension, name, platform, driver, class, id [default: all]
    #[arg(long, value_name = "SELECTOR")]
    pub on: Vec<String>,
    /// Deadline for one kernel launch [default: the spec's, or 30s], or for one test of an
    /// installed suite [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    pub timeout: Option<u64>,
    /// Deadline for one compile [default: the spec's, or 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    pub compile_timeout: Option<u64>,
    /// Higher goes first; equals take turns
    #[arg(long, default_value_t = 0, allow_negative_numbers = true, value_name = "N")]
    pub priority: i32,
    #[command(flatten)]
    pub follow: Follow,
}

#[derive(clap::Args)]
pub struct Follow {
    /// Print the job's id and return at once
    #[arg(long, conflicts_with = "results")]
    pub detach: bool,
    #[arg(long, value_name = "FILE", help = RESULTS)]
    pub results: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Results {
    #[arg(help = JOB)]
    pub job: String,
    /// Only trials with this status. Repeat it for several
    #[arg(long, value_parser = one_of::<Status>(), ignore_case = true)]
    pub status: Vec<Status>,
    /// Also the finals, and the checks of winners
    #[arg(long)]
    pub all: bool,
}

#[derive(clap::Args)]
pub struct Export {
    #[arg(help = JOB)]
    pub job: String,
    #[arg(long, value_enum, default_value_t = Format::Cl, ignore_case = true)]
    pub format: Format,
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Each winner as a .cl file that compiles as it is, with its launch sizes
    Cl,
    /// JSON for CLBlast's database.py
    Clblast,
    /// C code that applies each winner to an installed CLBlast
    ClblastOverride,
    /// All trials, in the autotuning community's T4 format
    T4,
    /// All trials, as a table
    Csv,
    /// A conformance job's tests, as JUnit XML
    Junit,
    /// A conformance job's tests, as deqp-runner's results.csv and failures.csv
    Deqp,
}

#[derive(clap::Args)]
pub struct Repro {
    #[arg(help = JOB, required_unless_present = "run", requires = "trial")]
    pub job: Option<String>,
    /// The trial's number, from `farm results`
    pub trial: Option<u64>,
    /// [default: repro-JOB-TRIAL]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Run this folder's trial on this host
    #[arg(long, value_name = "DIR", conflicts_with_all = ["job", "out"])]
    pub run: Option<PathBuf>,
    /// Run it on this device, not on one like the original
    #[arg(long, value_name = "SELECTOR", requires = "run")]
    pub on: Vec<String>,
    /// Run it under a debugger
    #[arg(long, value_name = "COMMAND", requires = "run", num_args = 0..=1, default_missing_value = "gdb --args")]
    pub debugger: Option<String>,
}
