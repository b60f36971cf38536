//! The groups of flags that `farm submit` takes, and what they mean to the client.

use std::path::PathBuf;

use farm_client::gather::{ConformanceOptions, JobOptions};
use farm_expr::Bindings;
use farm_model::{
    GemmKernel, GemmLayout, LibraryTuning, Precision, SearchOptions, Strategy, Xgemm,
};
use farm_spec::parse_milliseconds;

use crate::flags::Follow;
use crate::flags::values::{finite, matrix_size, one_of, precision, shape, values};

#[derive(clap::Args)]
pub struct Gemm {
    /// Farm's own kernel, or that of the CLBlast installed on each host
    #[arg(long, default_value = "builtin", value_parser = one_of::<GemmKernel>(), ignore_case = true)]
    kernel: GemmKernel,
    /// Rows of A and C [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shape")]
    m: Option<i64>,
    /// Columns of B and C [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shape")]
    n: Option<i64>,
    /// Columns of A and rows of B [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shape")]
    k: Option<i64>,
    /// half, single, double, complex-single or complex-double; or 16, 32, 64, 3232, 6464
    #[arg(long, default_value = "single", value_parser = precision)]
    precision: Precision,
    /// [default: 2]
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    alpha: Option<f64>,
    /// [default: 2]
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    beta: Option<f64>,
    #[command(flatten)]
    layout: Layout,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Layout (matrices are stored by rows, and distances count elements)")]
struct Layout {
    /// A is stored as K by M
    #[arg(long)]
    transpose_a: bool,
    /// B is stored as N by K
    #[arg(long)]
    transpose_b: bool,
    /// From one row of A to the next [default: a row's length]
    #[arg(long, value_name = "N", value_parser = matrix_size())]
    lda: Option<i64>,
    /// Likewise for B
    #[arg(long, value_name = "N", value_parser = matrix_size())]
    ldb: Option<i64>,
    /// Likewise for C
    #[arg(long, value_name = "N", value_parser = matrix_size())]
    ldc: Option<i64>,
    /// How many products one launch makes [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = matrix_size())]
    batch: Option<i64>,
    /// From one A of a batch to the next, or 0 for the same A in all [default: all of its rows]
    #[arg(long, value_name = "N", requires = "batch")]
    stride_a: Option<u32>,
    /// Likewise for B
    #[arg(long, value_name = "N", requires = "batch")]
    stride_b: Option<u32>,
    /// From one C to the next [default: all of its rows]
    #[arg(long, value_name = "N", requires = "batch")]
    stride_c: Option<u32>,
}

#[derive(clap::Args)]
pub struct Library {
    /// xaxpy, xdot, xgemv, xgemv_fast, xgemv_fast_rot, xger, copy, pad, transpose, padtranspose, xgemm,
    /// xgemm_direct, invert, xconvgemm, gemm_routine or trsv_routine. Repeat it for several [default: all]
    #[arg(long, value_delimiter = ',')]
    family: Vec<String>,
    /// half, single, double, complex-single or complex-double; or 16, 32, 64, 3232, 6464. Repeat it for
    /// several [default: all that each device has]
    #[arg(long, value_parser = precision, value_delimiter = ',')]
    precision: Vec<Precision>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Search")]
pub struct Search {
    /// `auto` searches a small space whole, and a large one guided by a model
    #[arg(long, default_value = "auto", value_parser = one_of::<Strategy>(), ignore_case = true)]
    strategy: Strategy,
    /// Search time for each device class [default: 60s, or none for a whole space; for
    /// tune-clblast, 90s for each precision]
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    budget: Option<u64>,
    /// How many configurations to run, for each class and shape
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    trials: Option<u64>,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Ignore earlier jobs' measurements and winners
    #[arg(long)]
    fresh: bool,
    /// A problem to tune for, as NAME=VALUE,... or MxNxK. Repeat it for several
    #[arg(long, value_parser = shape)]
    shape: Vec<Bindings>,
    /// Search only where this expression holds. Repeat it for several
    #[arg(long = "where", value_name = "EXPRESSION")]
    constraints: Vec<String>,
    /// Search nothing: time the starting configuration, with these values in place of its own
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = values, num_args = 0..=1, default_missing_value = "",
        conflicts_with_all = ["budget", "trials", "strategy"])]
    fixed: Option<Bindings>,
    /// Run the winner under Oclgrind's checks for races, uninitialised memory and stray accesses,
    /// and take the next finalist if it fails them
    #[arg(long)]
    sanitize: bool,
    /// Empty the device's caches before each timed run
    #[arg(long)]
    cold_caches: bool,
    /// What the winner has least of: time, energy, or one of the spec's [metrics]. With max: before it,
    /// what the winner has most of [default: time]
    #[arg(long, value_name = "METRIC")]
    objective: Option<String>,
    /// Measure each configuration's energy too, on devices that have a meter
    #[arg(long)]
    energy: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Job")]
pub struct Job {
    /// Which devices, such as `gpu`, `vendor=nvidia,host=node*` or `label=rack=a`. Keys: vendor,
    /// type, host, label, extension, name, platform, driver, build, class, id [default: all]
    #[arg(long, value_name = "SELECTOR")]
    on: Vec<String>,
    /// Run everything on each device, in place of sharing it among devices that are alike
    #[arg(long)]
    each_device: bool,
    /// Deadline for one kernel launch [default: the spec's, or 30s], or for one test of an
    /// installed suite [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    timeout: Option<u64>,
    /// Deadline for one compile [default: the spec's, or 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    compile_timeout: Option<u64>,
    /// Higher goes first; equals take turns
    #[arg(long, default_value_t = 0, allow_negative_numbers = true, value_name = "N")]
    priority: i32,
    /// Wait this long for a matching device, as for agents that are still starting
    #[arg(long, value_name = "TIME", value_parser = parse_milliseconds)]
    wait_for_devices: Option<u64>,
    /// Run on this build of a driver, and not on the installed ones. It is a folder or a tar archive
    /// with an .icd file. Repeat it for several
    #[arg(long, value_name = "BUILD")]
    driver: Vec<PathBuf>,
    /// In a conformance job, fail only on tests that do worse than on this driver
    #[arg(long, value_name = "installed|BUILD", requires = "driver")]
    against: Option<PathBuf>,
    /// Exit as `git bisect run` expects: 0 for good, 1 for bad, 125 if the build cannot be tested,
    /// and 255 on any other error
    #[arg(long, conflicts_with = "detach")]
    pub bisect: bool,
    #[command(flatten)]
    pub follow: Follow,
}

#[derive(clap::Args)]
pub struct Tests {
    /// A TOML suite, or a suite that is installed on the agents: `piglit`, `cts`, `clblast`, or a
    /// name from their config [default: the built-in suite]
    suite: Option<PathBuf>,
    /// Run only tests whose names match. Repeat it for several
    #[arg(long, value_name = "REGEX")]
    filter: Vec<String>,
    /// Known failures, as `name,Status` lines; or a folder of such files, skips and flakes for each
    /// device class, as `farm baseline` writes it
    #[arg(long, value_name = "FILE|DIR")]
    baseline: Vec<PathBuf>,
    /// Tests not to run, as one regular expression a line
    #[arg(long, value_name = "FILE")]
    skips: Vec<PathBuf>,
    /// Tests whose failures are tolerated, as one regular expression a line
    #[arg(long, value_name = "FILE")]
    flakes: Vec<PathBuf>,
    /// Run the skipped tests too, and report those that pass
    #[arg(long)]
    recheck_skips: bool,
}

impl Gemm {
    pub fn task(&self) -> Xgemm {
        let Self { kernel, precision, alpha, beta, .. } = *self;
        let Layout { transpose_a, transpose_b, lda, ldb, ldc, batch, stride_a, stride_b, stride_c } =
            self.layout;
        let [lda, ldb, ldc, batch] = [lda, ldb, ldc, batch].map(|size| size.map(i64::unsigned_abs));
        let [stride_a, stride_b, stride_c] =
            [stride_a, stride_b, stride_c].map(|size| size.map(u64::from));
        let layout = GemmLayout {
            transpose_a,
            transpose_b,
            lda,
            ldb,
            ldc,
            batch,
            stride_a,
            stride_b,
            stride_c,
        };
        Xgemm { kernel, precision, alpha, beta, layout }
    }

    /// The problem that -m, -n and -k give, if any of them is there.
    pub fn shape(&self) -> Option<Bindings> {
        let sizes = [("M", self.m), ("N", self.n), ("K", self.k)].into_iter();
        let shape: Bindings =
            sizes.filter_map(|(name, size)| Some((name.to_owned(), size?.into()))).collect();
        (!shape.is_empty()).then_some(shape)
    }
}

impl From<Library> for LibraryTuning {
    fn from(Library { family, precision }: Library) -> Self {
        Self { families: family, precisions: precision }
    }
}

impl From<Search> for SearchOptions {
    fn from(search: Search) -> Self {
        Self {
            strategy: search.strategy,
            budget_ms: search.budget,
            budget_trials: search.trials,
            seed: search.seed,
            fresh: search.fresh,
            shapes: search.shape,
            constraints: search.constraints,
            fixed: search.fixed,
            sanitize: search.sanitize,
            cold_caches: search.cold_caches,
            objective: search.objective.unwrap_or_default(),
            energy: search.energy,
            session: None,
        }
    }
}

impl Job {
    pub fn options(&self) -> JobOptions {
        JobOptions {
            selectors: self.on.clone(),
            each_device: self.each_device,
            priority: self.priority,
            timeout_ms: self.timeout,
            compile_timeout_ms: self.compile_timeout,
            drivers: self.driver.clone(),
            against: self.against.clone(),
            wait_for_devices_ms: self.wait_for_devices,
        }
    }
}

impl From<Tests> for ConformanceOptions {
    fn from(Tests { suite, filter, baseline, skips, flakes, recheck_skips }: Tests) -> Self {
        Self { suite, filters: filter, baselines: baseline, skips, flakes, recheck_skips }
    }
}
