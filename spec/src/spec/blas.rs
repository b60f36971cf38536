//! A spec's `reference.blas`: a routine that the host works out.

use farm_data::Buffer;
use farm_data::blas::{BlasCall, FILTER, Routine};
use farm_expr::Value;
use itertools::Itertools;
use strum::VariantArray;

use super::error::SpecError;
use super::file::BlasFile;
use super::formula::{Formula, Scope, complex, is_on};

pub struct BlasSpec {
    place: String,
    routine: Routine,
    sizes: Vec<Formula>,
    alpha: Vec<Formula>,
    beta: Vec<Formula>,
    by_rows: Option<Formula>,
    transposed: [Option<Formula>; 2],
}

impl BlasSpec {
    pub fn compile(file: &BlasFile, scope: &Scope, place: String) -> Result<Self, SpecError> {
        let written = &file.routine;
        let named = written.get_ref().trim().parse::<Routine>().ok();
        let routine = named.filter(|routine| routine.has_answer()).ok_or_else(|| {
            let known = Routine::VARIANTS.iter().filter(|routine| routine.has_answer()).join(", ");
            scope.error(written.span(), format!("unknown routine `{written}` (there are {known})"))
        })?;
        let parts = |scale: Option<_>| scale.map_or(Ok(Vec::new()), |scale| scope.parts(scale));
        let (alpha, beta) = (parts(file.alpha.as_ref())?, parts(file.beta.as_ref())?);
        let is_never_transposed =
            !matches!(routine, Routine::Gemv | Routine::Omatcopy | Routine::Gemm);
        let cause = if file.sizes.len() != routine.sizes().len() {
            format!("the sizes of {routine} are {}", routine.sizes().join(", "))
        } else if alpha.len().max(beta.len()) > 2 {
            "alpha and beta are numbers, or pairs of them".into()
        } else if file.transpose_a.is_some() && is_never_transposed
            || file.transpose_b.is_some() && routine != Routine::Gemm
        {
            format!("{routine} cannot transpose that operand")
        } else {
            let sizes = scope.formulas(&file.sizes)?;
            let by_rows = scope.optional(&file.by_rows)?;
            let transposed =
                [scope.optional(&file.transpose_a)?, scope.optional(&file.transpose_b)?];
            return Ok(Self { place, routine, sizes, alpha, beta, by_rows, transposed });
        };
        Err(SpecError::new(place, cause))
    }

    /// Resolves the call, and gives an output without a tolerance that of the routine.
    pub fn resolve(&self, values: &[Value], buffers: &mut [Buffer]) -> Result<BlasCall, SpecError> {
        let routine = self.routine;
        let call = BlasCall {
            routine,
            sizes: self.sizes.iter().map(|size| size.size(values)).collect::<Result<_, _>>()?,
            alpha: complex(&self.alpha, 1.0, values)?,
            beta: complex(&self.beta, 0.0, values)?,
            complex: self.alpha.len() == 2 || self.beta.len() == 2,
            by_rows: is_on(&self.by_rows, values)?,
            transposed: [is_on(&self.transposed[0], values)?, is_on(&self.transposed[1], values)?],
        };
        let has_room = routine != Routine::Convgemm || call.sizes[1].min(call.sizes[2]) >= FILTER;
        let fits = |operands: &Vec<usize>| {
            let output = &buffers[operands[operands.len() - 1]];
            let is_alike = |at: &usize| {
                buffers[*at].element == output.element && buffers[*at].reference_length.is_none()
            };
            output.element.is_real()
                && operands.iter().all(is_alike)
                && buffers.iter().all(|buffer| buffer.output == (buffer.name == output.name))
        };
        let operands = call.find_operands(buffers).filter(|operands| has_room && fits(operands));
        let Some(operands) = operands else {
            let lengths = routine.operands().iter().zip(call.lengths());
            let wanted = lengths.map(|(name, length)| format!("`{name}` of {length}")).join(", ");
            let cause = format!(
                "{routine} needs buffers of one real type, the last as the only output: {wanted}"
            );
            return Err(SpecError::new(&self.place, cause));
        };
        let output = &mut buffers[operands[operands.len() - 1]];
        output.tolerance = output.tolerance.or(Some(call.tolerance(output.element)));
        Ok(call)
    }
}
