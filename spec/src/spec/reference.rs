//! Where a spec's right answers come from.

use farm_data::gemm::{GemmProblem, Layout};
use farm_data::{Buffer, Fill, Role};
use farm_expr::Value;
use toml::Spanned;

use super::arguments::{Arguments, BufferSpec};
use super::blas::BlasSpec;
use super::error::SpecError;
use super::file::{GemmFile, ReferenceFile};
use super::formula::{Formula, Scope, complex, is_on};
use super::steps::{StepsSpec, Surroundings, launch_keys};

pub struct ReferenceSpec {
    pub answers: Answers,
    /// The reference runs with each configuration's own macros, and not the start's, since memory that is
    /// sized for one configuration may be too small for another.
    pub follows_configuration: bool,
    /// Buffers whose size is tuned, and which it has at the start's size.
    pub own_scratch: Vec<usize>,
}

pub enum Answers {
    Steps(Box<StepsSpec>),
    Gemm(Box<GemmSpec>),
    Blas(Box<BlasSpec>),
}

pub struct GemmSpec {
    place: String,
    sizes: [Formula; 3],
    alpha: Vec<Formula>,
    beta: Vec<Formula>,
    column_major: Option<Formula>,
    transposed: [Option<Formula>; 2],
    pitches: [Option<Formula>; 3],
    strides: [Option<Formula>; 3],
    batch: Option<Formula>,
}

impl ReferenceSpec {
    pub fn steps(&self) -> Option<&StepsSpec> {
        if let Answers::Steps(steps) = &self.answers { Some(steps) } else { None }
    }

    /// The first `parameters` names of `scope` are tuned.
    pub fn compile<'a>(
        written: &'a Spanned<ReferenceFile>,
        trial: &StepsSpec,
        (scope, parameters): (&Scope, usize),
        around: Surroundings<'a>,
    ) -> Result<Self, SpecError> {
        let file = written.get_ref();
        let place = scope.document.place(written.span());
        let args = around.args;
        let refuse = |cause| Err(SpecError::new(&place, cause));
        if !args.buffers.iter().any(|buffer| buffer.output) {
            return refuse("there is nothing to compare: mark an argument with output = true");
        }
        let is_launched = file.kernel.is_some() || file.steps.is_some();
        let answers = match (is_launched, &file.gemm, &file.blas) {
            (false, None, Some(blas)) => {
                Answers::Blas(BlasSpec::compile(blas, scope, place.clone())?.into())
            }
            (false, Some(gemm), None) => {
                Answers::Gemm(GemmSpec::compile(gemm, scope, place.clone())?.into())
            }
            (true, None, None) => {
                let around =
                    Surroundings { source: file.source.as_ref().or(around.source), ..around };
                let missing =
                    |what: &str| SpecError::new(&place, format!("the reference needs {what}"));
                let keys = launch_keys!(file, file.args.as_ref());
                Answers::Steps(StepsSpec::compile(keys, around, &missing)?.into())
            }
            _ => return refuse("a reference needs one of `kernel`, `steps`, `gemm` and `blas`"),
        };
        let has_steps = !trial.is_plain || file.steps.is_some();
        let (own_scratch, others): (Vec<_>, Vec<_>) = (0..args.buffers.len())
            .filter(|index| args.buffers[*index].size_reads(parameters))
            .partition(|index| {
                let buffer = &args.buffers[*index];
                (has_steps || buffer.scratch)
                    && buffer.is_plain_space()
                    && !args.has_views_of(*index)
            });
        let mut follows_configuration = !others.is_empty();
        if let Answers::Steps(steps) = &answers {
            let mut views =
                steps.memories.iter().filter_map(|memory| memory.checked_sub(args.buffers.len()));
            follows_configuration |= views.any(|view| args.views[view].reads_any_of(parameters));

            if follows_configuration && steps.kernels().any(|kernel| trial.times(kernel)) {
                return refuse(
                    "a buffer's size depends on a parameter, so each configuration would be its own reference; name another kernel",
                );
            }
        }
        Ok(Self { answers, follows_configuration, own_scratch })
    }
}

/// Says what is asked of each buffer that is no output. A spec without right answers asks nothing.
pub fn assign_roles(args: &Arguments, reference: Option<&ReferenceSpec>, buffers: &mut [Buffer]) {
    if reference.is_none() && !args.buffers.iter().any(BufferSpec::has_expected) {
        return;
    }
    let steps = reference.and_then(ReferenceSpec::steps);
    for (index, (buffer, written)) in buffers.iter_mut().zip(&args.buffers).enumerate() {
        // Zeros that the reference is not given are a counter, or the like.
        let holds_zeros_for_reference = buffer.fill != Fill::Poison
            && !args.lacks_fill(index)
            && steps.is_some_and(|steps| steps.memories.contains(&index));
        let is_input = buffer.reference_length.is_none()
            && (buffer.fill.has_contents() || holds_zeros_for_reference);
        if !written.output && !written.scratch {
            buffer.role = if is_input { Role::Input } else { Role::Blank };
        }
    }
}

impl GemmSpec {
    fn compile(file: &GemmFile, scope: &Scope, place: String) -> Result<Self, SpecError> {
        let (alpha, beta) = (scope.parts(&file.alpha)?, scope.parts(&file.beta)?);
        if !matches!((alpha.len(), beta.len()), (1, 1) | (2, 2)) {
            return Err(SpecError::new(place, "alpha and beta are both numbers, or both pairs"));
        }
        let sizes = [scope.formula(&file.m)?, scope.formula(&file.n)?, scope.formula(&file.k)?];
        let three = |[a, b, c]: [_; 3]| -> Result<_, SpecError> {
            Ok([scope.optional(a)?, scope.optional(b)?, scope.optional(c)?])
        };
        Ok(Self {
            place,
            sizes,
            alpha,
            beta,
            column_major: scope.optional(&file.column_major)?,
            transposed: [scope.optional(&file.transpose_a)?, scope.optional(&file.transpose_b)?],
            pitches: three([&file.lda, &file.ldb, &file.ldc])?,
            strides: three([&file.stride_a, &file.stride_b, &file.stride_c])?,
            batch: scope.optional(&file.batch)?,
        })
    }

    fn layout(&self, problem: &GemmProblem, values: &[Value]) -> Result<Option<Layout>, SpecError> {
        let mut formulas = self.pitches.iter().chain(&self.strides).chain([&self.batch]);
        let [a, b] = [is_on(&self.transposed[0], values)?, is_on(&self.transposed[1], values)?];
        if !a && !b && formulas.all(Option::is_none) {
            return Ok(None);
        }
        let count = |formula: &Option<Formula>, default| {
            formula.as_ref().map_or(Ok(default), |formula| Ok(formula.number(values)? as usize))
        };
        let transposed = [a != problem.column_major, b, problem.column_major];
        let batch = self.batch.as_ref().map_or(Ok(1), |batch| batch.size(values))?;
        let mut layout = Layout { transposed, pitches: [0; 3], strides: [0; 3], batch };
        for (at, (rows, columns)) in problem.stored_extents(transposed).into_iter().enumerate() {
            layout.pitches[at] = count(&self.pitches[at], columns)?;
            let whole = rows.saturating_mul(layout.pitches[at]);
            layout.strides[at] = count(&self.strides[at], whole)?;
            if layout.pitches[at] < columns || at == 2 && layout.strides[at] < whole {
                let cause =
                    "a leading dimension is less than its row, or the Cs of a batch overlap";
                return Err(SpecError::new(&self.place, cause));
            }
        }
        Ok(Some(layout))
    }

    pub fn resolve(&self, values: &[Value], buffers: &[Buffer]) -> Result<GemmProblem, SpecError> {
        let mut problem = GemmProblem {
            layout: None,
            m: self.sizes[0].size(values)?,
            n: self.sizes[1].size(values)?,
            k: self.sizes[2].size(values)?,
            alpha: complex(&self.alpha, 1.0, values)?,
            beta: complex(&self.beta, 0.0, values)?,
            complex: self.alpha.len() == 2,
            column_major: is_on(&self.column_major, values)?,
        };
        problem.layout = self.layout(&problem, values)?;
        let fits = |[a, b, c]: &[Buffer; 3]| {
            [a.length, b.length, c.length] == problem.lengths()
                && (a.element, b.element, a.output, b.output)
                    == (c.element, c.element, false, false)
                && c.element.is_real()
                && c.output
                && a.reference_length.or(b.reference_length).is_none()
        };
        let is_scratch = |rest: &[Buffer]| rest.iter().all(|buffer| !buffer.output);
        if !buffers.split_first_chunk().is_some_and(|(three, rest)| fits(three) && is_scratch(rest))
        {
            let cause = "a gemm reference needs its first three buffers to be of one real type: \
                         A (m by k), B (k by n) and the only output, C (m by n)";
            return Err(SpecError::new(&self.place, cause));
        }
        Ok(problem)
    }
}
