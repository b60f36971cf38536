//! Jobs that tune a matrix multiplication.

use farm_expr::Bindings;
use farm_model::{GemmKernel, GemmLayout, GemmLibrary, Precision, SearchOptions, Task, Xgemm};
use farm_spec::SpecError;

use super::job::{JobOptions, PreparedJob};
use crate::error::Error;
use crate::values::{finite, matrix_size, one_of, precision};

#[derive(clap::Args)]
pub struct GemmOptions {
    /// Farm's own kernel, or that of the CLBlast installed on each host
    #[arg(long, default_value = "builtin", value_parser = one_of::<GemmKernel>(), ignore_case = true)]
    kernel: GemmKernel,
    /// Tune over many shapes and layouts, for `farm export --format library`. Shapes that you name are
    /// tuned too, and their winners are always kept
    #[arg(long, conflicts_with_all = ["kernel", "alpha", "beta", "Layout"])]
    all_shapes: bool,
    /// Rows of A and C [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shapes")]
    m: Option<i64>,
    /// Columns of B and C [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shapes")]
    n: Option<i64>,
    /// Columns of A and rows of B [default: 1024]
    #[arg(short, value_parser = matrix_size(), conflicts_with = "shapes")]
    k: Option<i64>,
    /// half, single, double, complex-single or complex-double; or 16, 32, 64, 3232, 6464. With
    /// --all-shapes, repeat it for several
    #[arg(long, default_value = "single", value_parser = precision)]
    precision: Vec<Precision>,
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

impl GemmOptions {
    pub fn prepare(self, mut search: SearchOptions, job: JobOptions) -> Result<PreparedJob, Error> {
        let Self { kernel, all_shapes, m, n, k, precision, alpha, beta, layout } = self;
        let sizes = [("M", m), ("N", n), ("K", k)].into_iter();
        let shape: Bindings =
            sizes.filter_map(|(name, size)| Some((name.to_owned(), size?.into()))).collect();
        search.shapes.extend((!shape.is_empty()).then_some(shape));
        if all_shapes {
            let task = GemmLibrary { precisions: precision, only_own_shapes: false };
            return PreparedJob::new(Task::GemmLibrary(task), Vec::new(), search, job);
        }
        let [precision] = precision[..] else {
            return Err(
                SpecError::new("--precision", "only a job with --all-shapes has several").into()
            );
        };
        let layout = GemmLayout {
            transpose_a: layout.transpose_a,
            transpose_b: layout.transpose_b,
            lda: layout.lda.map(i64::unsigned_abs),
            ldb: layout.ldb.map(i64::unsigned_abs),
            ldc: layout.ldc.map(i64::unsigned_abs),
            batch: layout.batch.map(i64::unsigned_abs),
            stride_a: layout.stride_a.map(u64::from),
            stride_b: layout.stride_b.map(u64::from),
            stride_c: layout.stride_c.map(u64::from),
        };
        let task = Xgemm { kernel, precision, alpha, beta, layout };
        PreparedJob::new(Task::Xgemm(task), Vec::new(), search, job)
    }
}
