//! Where a spec's right answers come from.

use toml::Spanned;

use super::args::Arg;
use super::call::CallSpec;
use super::error::SpecError;
use super::file::{GemmFile, Many, ReferenceFile, SpecFile};
use super::formula::{Formula, Scope};
use super::limits::{MAX_ARGUMENTS, at_most};
use super::source_text;
use crate::data::Buffer;
use crate::data::gemm::GemmProblem;
use crate::model::{Bundle, Digest};
use crate::source::Signatures;
use crate::value::Value;

pub enum ReferenceSpec {
    Kernel(CallSpec, Digest),
    Gemm(Box<GemmSpec>),
}

pub struct GemmSpec {
    place: String,
    sizes: [Formula; 3],
    alpha: Vec<Formula>,
    beta: Vec<Formula>,
    column_major: Option<Formula>,
}

impl ReferenceSpec {
    pub fn compile(
        written: &Spanned<ReferenceFile>,
        spec: &SpecFile,
        bundle: &Bundle,
        scope: &Scope,
        args: &[Arg],
    ) -> Result<Self, SpecError> {
        let (file, place) = (written.get_ref(), scope.document.place(written.span()));
        let kernel = match (&file.kernel, &file.gemm) {
            (Some(kernel), None) => kernel,
            (None, Some(gemm)) => {
                return Ok(Self::Gemm(GemmSpec::compile(gemm, scope, place)?.into()));
            }
            _ => return Err(SpecError::new(place, "a reference needs either `kernel` or `gemm`")),
        };
        let is_itself = *kernel == spec.kernel
            && file.source.as_ref().is_none_or(|source| *source == spec.source);
        if is_itself && args.iter().any(|arg| arg.size_reads(spec.parameters.len())) {
            let cause = "a buffer's size depends on a parameter, so each configuration would be its own reference; name another kernel";
            return Err(SpecError::new(place, cause));
        }
        let global = file.global.as_ref();
        let global =
            global.ok_or_else(|| SpecError::new(&place, "the reference needs `global`"))?;
        let position = |name: &Spanned<String>| {
            let found = args.iter().position(|arg| arg.name == *name.get_ref());
            found.ok_or_else(|| scope.document.error(name.span(), format!("no argument `{name}`")))
        };
        at_most(MAX_ARGUMENTS, "arguments", file.args.as_ref().map_or(0, Vec::len))
            .map_err(|cause| SpecError::new(&place, cause))?;
        let takes = match &file.args {
            Some(names) => names.iter().map(position).collect::<Result<_, _>>()?,
            None => (0..args.len()).collect(),
        };
        let call = CallSpec::compile(scope, kernel, global, file.local.as_ref(), takes)?;
        let source = source_text(bundle, file.source.as_ref().unwrap_or(&spec.source))?;
        call.check_against(&Signatures::read(source), args, scope.file.at(kernel.span()))?;
        Ok(Self::Kernel(call, Digest::of(source)))
    }
}

impl GemmSpec {
    fn compile(file: &GemmFile, scope: &Scope, place: String) -> Result<Self, SpecError> {
        let parts =
            |scale: &Spanned<Many<Value>>| scope.list(scale.span(), scale.get_ref().items());
        let (alpha, beta) = (parts(&file.alpha)?, parts(&file.beta)?);
        if !matches!((alpha.len(), beta.len()), (1, 1) | (2, 2)) {
            return Err(SpecError::new(place, "alpha and beta are both numbers, or both pairs"));
        }
        let sizes = [scope.formula(&file.m)?, scope.formula(&file.n)?, scope.formula(&file.k)?];
        Ok(Self { place, sizes, alpha, beta, column_major: scope.optional(&file.column_major)? })
    }

    pub fn resolve(&self, values: &[Value], buffers: &[Buffer]) -> Result<GemmProblem, SpecError> {
        let scale = |parts: &[Formula]| -> Result<_, SpecError> {
            Ok([
                parts[0].number(values)?,
                parts.get(1).map_or(Ok(0.0), |part| part.number(values))?,
            ])
        };
        let by_columns = self.column_major.as_ref().map(|formula| formula.value(values));
        let problem = GemmProblem {
            m: self.sizes[0].size(values)?,
            n: self.sizes[1].size(values)?,
            k: self.sizes[2].size(values)?,
            alpha: scale(&self.alpha)?,
            beta: scale(&self.beta)?,
            complex: self.alpha.len() == 2,
            column_major: by_columns.transpose()?.is_some_and(|value| value.is_true()),
        };
        let fits = |[a, b, c]: &[Buffer; 3]| {
            [a.length, b.length, c.length] == problem.lengths()
                && (a.element, b.element, a.output, b.output)
                    == (c.element, c.element, false, false)
                && c.element.is_real()
                && c.output
        };
        if !<&[Buffer; 3]>::try_from(buffers).is_ok_and(fits) {
            let cause = "a gemm reference needs three buffers of one real type: \
                         A (m by k), B (k by n) and the output C (m by n)";
            return Err(SpecError::new(&self.place, cause));
        }
        Ok(problem)
    }
}
