//! What a capture's plan has found so far, and which of its winners are to replace the originals.

use farm_model::{
    CaptureReport, ClassDetails, ClassReport, KernelReport, ShapeReport, TuningReport,
};

use super::{CapturePlan, Part};
use crate::plan::Plan;
use crate::tune::TunePlan;

/// A smaller gain may not hold in the program, whose caches are in another state.
const LEAST_GAIN: f64 = 1.03;
/// About what standing in for a launch costs the host.
const LEAST_SAVING_MS: f64 = 0.0005;

impl CapturePlan {
    pub(super) fn fill_in(&self, report: &mut ClassReport) {
        let mut whole = TuningReport {
            budget_ms: self.budget_ms,
            self_reference: true,
            ..TuningReport::default()
        };
        let mut kernels = Vec::new();
        report.total = Some(report.reused);
        for (part, share) in self.parts.iter().zip(self.shares()) {
            let mut own = ClassReport::default();
            part.search.iter().for_each(|search| search.describe(&mut own));
            let mut kernel = KernelReport {
                test: part.kernel.test.clone(),
                launches: part.kernel.launches,
                share,
                shapes: part.shapes.clone().map(|shape| shape as u32).collect(),
                note: part.obstacle().unwrap_or_default(),
                ..KernelReport::default()
            };
            if let (Some(search), ClassDetails::Tuning(mut found)) = (&part.search, own.details) {
                report.total = report.total.zip(own.total).map(|(sum, own)| sum + own);
                kernel.ruled_out = search.spec().notes_on_rewrites();
                for (index, shape) in kernel.shapes.iter().zip(&mut found.shapes) {
                    // Under `--fixed` the original is not timed.
                    shape.start.take_if(|start| start.parameters != *search.spec().start());
                    shape.winner.take_if(|_| !kernel.note.is_empty());
                    kernel.replacing.extend(self.is_worth_using(search, shape).then_some(index));
                }
                if kernel.note.is_empty()
                    && kernel.replacing.is_empty()
                    && search.ending().is_some()
                {
                    kernel.note = "no rewrite that was tried is clearly faster".into();
                }
                whole.cold_caches = found.cold_caches;
                whole.shapes.append(&mut found.shapes);
                whole.failures.append(&mut found.failures);
                whole.evidence.append(&mut found.evidence);
            }
            kernels.push(kernel);
        }
        whole.capture = Some(CaptureReport { kernels });
        report.details = ClassDetails::Tuning(whole);
        report.note = match self.ending() {
            None if self.is_searching() => "searching",
            None => "timing and checking the finalists",
            Some(_) => "",
        }
        .into();
    }

    fn is_worth_using(&self, search: &TunePlan, shape: &ShapeReport) -> bool {
        let Some(winner) =
            shape.winner.as_ref().filter(|own| own.parameters != *search.spec().start())
        else {
            return false;
        };
        let is_faster = shape.start.iter().any(|start| {
            let (before, after) = (start.timing.median_ms, winner.timing.median_ms);
            before >= LEAST_GAIN * after
                && before - after >= LEAST_SAVING_MS
                && !winner.timing.ties_with(&start.timing)
        });
        is_faster || self.is_fixed
    }

    /// A kernel that keeps its source is no failure, as long as any has come to a verdict.
    pub(super) fn why_unsuccessful(&self) -> Option<String> {
        let mut causes = Vec::new();
        for part in &self.parts {
            causes.push(format!("{}: {}", part.kernel.test, part.obstacle()?));
        }
        Some(format!(
            "no kernel could be tuned. {}",
            causes.first().map_or("--shape names none", |cause| cause)
        ))
    }
}

impl Part {
    /// Why none of its configurations may be used, once that is known.
    fn obstacle(&self) -> Option<String> {
        let of_search = || Some(self.search.as_ref()?.ending()?.err()?.to_string());
        self.kernel.obstacle.clone().or_else(of_search)
    }
}
