//! A spec's `reference.blas`: a routine that the host works out.

use farm_expr::Value;
use toml::Spanned;

use super::error::SpecError;
use super::file::BlasFile;
use super::formula::{Formula, Scope};
use super::written::Many;
use crate::data::Buffer;
use crate::data::blas::{BlasCall, FILTER, Routine};

pub struct BlasSpec {
    place: String,
    routine: Routine,
    sizes: Vec<Formula>,
    scales: [Vec<Formula>; 2],
    /// Whether matrices are stored by rows, and whether A and B are transposed.
    switches: [Option<Formula>; 3],
}

impl BlasSpec {
    pub fn compile(file: &BlasFile, scope: &Scope, place: String) -> Result<Self, SpecError> {
        let routine: Routine = scope.word(&file.routine, "routine")?;
        let parts = |scale: &Option<Spanned<Many<Value>>>| match scale {
            Some(scale) => scope.list(scale.span(), scale.get_ref().items()),
            None => Ok(Vec::new()),
        };
        let scales = [parts(&file.alpha)?, parts(&file.beta)?];
        let is_never_transposed =
            !matches!(routine, Routine::Gemv | Routine::Omatcopy | Routine::Gemm);
        let cause = if file.sizes.len() != routine.sizes().len() {
            format!("the sizes of {routine} are {}", routine.sizes().join(", "))
        } else if scales.iter().any(|parts| parts.len() > 2) {
            "alpha and beta are numbers, or pairs of them".into()
        } else if file.transpose_a.is_some() && is_never_transposed
            || file.transpose_b.is_some() && routine != Routine::Gemm
        {
            format!("{routine} cannot transpose that operand")
        } else {
            let sizes =
                file.sizes.iter().map(|size| scope.formula(size)).collect::<Result<_, _>>()?;
            let switches = [
                scope.optional(&file.by_rows)?,
                scope.optional(&file.transpose_a)?,
                scope.optional(&file.transpose_b)?,
            ];
            return Ok(Self { place, routine, sizes, scales, switches });
        };
        Err(SpecError::new(place, cause))
    }

    /// Resolves the call, and gives an output without a tolerance that of the routine.
    pub fn resolve(&self, values: &[Value], buffers: &mut [Buffer]) -> Result<BlasCall, SpecError> {
        let scale = |at: usize, default: f64| -> Result<_, SpecError> {
            let part = |part, default| {
                self.scales[at]
                    .get(part)
                    .map_or(Ok(default), |scale: &Formula| scale.number(values))
            };
            Ok([part(0, default)?, part(1, 0.0)?])
        };
        let is_on = |at: usize| {
            self.switches[at]
                .as_ref()
                .map_or(Ok(false), |formula| formula.value(values).map(|value| value.is_true()))
        };
        let call = BlasCall {
            routine: self.routine,
            sizes: self.sizes.iter().map(|size| size.size(values)).collect::<Result<_, _>>()?,
            alpha: scale(0, 1.0)?,
            beta: scale(1, 0.0)?,
            complex: self.scales.iter().any(|parts| parts.len() == 2),
            by_rows: is_on(0)?,
            transposed: [is_on(1)?, is_on(2)?],
        };
        let has_room =
            call.routine != Routine::Convgemm || call.sizes[1].min(call.sizes[2]) >= FILTER;
        let fits = |operands: &Vec<usize>| {
            let output = &buffers[operands[operands.len() - 1]];
            let is_alike = |at: &usize| {
                buffers[*at].element == output.element && buffers[*at].reference_length.is_none()
            };
            output.element.is_real()
                && operands.iter().all(is_alike)
                && buffers.iter().all(|buffer| buffer.output == (buffer.name == output.name))
        };
        let Some(operands) =
            call.find_operands(buffers).filter(|operands| has_room && fits(operands))
        else {
            let lengths = self.routine.operands().iter().zip(call.lengths());
            let wanted: Vec<_> =
                lengths.map(|(name, length)| format!("`{name}` of {length}")).collect();
            let cause = format!(
                "{} needs buffers of one real type, the last as the only output: {}",
                self.routine,
                wanted.join(", ")
            );
            return Err(SpecError::new(&self.place, cause));
        };
        let output = &mut buffers[operands[operands.len() - 1]];
        output.tolerance = output.tolerance.or(Some(call.tolerance(output.element)));
        Ok(call)
    }
}
