//! What a capture's plan has found so far, and which of its winners are to replace the originals.

use farm_model::{CaptureReport, KernelReport, ShapeReport, TuningReport};

use super::{Part, Program};
use crate::plan::Plan;
use crate::tune::TunePlan;

/// A smaller gain may not hold in the program, whose caches are in another state.
const LEAST_GAIN: f64 = 1.03;
/// About what standing in for a launch costs the host.
const LEAST_SAVING_MS: f64 = 0.0005;

impl Program {
    pub(super) fn fill_in(&self, parts: &[Part], report: &mut TuningReport) {
        let mut kernels = Vec::new();
        for (part, share) in parts.iter().zip(self.shares(parts)) {
            let mut kernel = KernelReport {
                test: part.subject.kernel.test.clone(),
                launches: part.subject.kernel.launches,
                share,
                shapes: part.shapes.clone().map(|shape| shape as u32).collect(),
                note: part.obstacle().unwrap_or_default(),
                ..KernelReport::default()
            };
            if let Some(search) = &part.search {
                kernel.ruled_out = search.spec().notes_on_rewrites();
                for (index, shape) in
                    kernel.shapes.iter().zip(&mut report.shapes[part.shapes.clone()])
                {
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
            }
            kernels.push(kernel);
        }
        report.self_reference = true;
        report.capture = Some(CaptureReport { kernels });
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
}

impl Part {
    /// Why none of its configurations may be used, once that is known.
    pub(super) fn obstacle(&self) -> Option<String> {
        self.subject.kernel.obstacle.clone().or_else(|| Some(self.failure()?.to_string()))
    }
}
